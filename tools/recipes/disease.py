"""Changes to a leaf's tissue: its colour, the light on it, and lesions, drawn or transplanted."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from tools.recipes import pixels as px
from tools.recipes.drawn_leaves import GREENS
from tools.recipes.materials import Materials
from tools.recipes.pixels import Image, Mask

YELLOWS = [(190, 180, 65), (165, 170, 70), (205, 190, 90)]
PURPLES = [(85, 40, 80), (110, 45, 60), (60, 40, 60), (140, 55, 45), (115, 65, 130)]
DEAD = [(150, 110, 65), (105, 75, 45), (185, 155, 105), (75, 55, 40)]
_BLACK, _DARK, _BROWN, _TAN = (38, 34, 30), (70, 52, 38), (115, 82, 52), (175, 145, 100)
_STRAW, _GREY, _OLIVE = (205, 188, 145), (128, 120, 105), (78, 78, 58)
_RUST, _YELLOW, _WHITE = (175, 100, 40), (200, 185, 70), (215, 215, 205)
# A lesion's rim, body and centre.
_PALETTES = {
    (_DARK, _DARK, _BLACK): 2.5,
    (_DARK, _BROWN, _BROWN): 3,
    (_DARK, _BROWN, _TAN): 2,
    (_BROWN, _TAN, _TAN): 2.5,
    (_DARK, _TAN, _STRAW): 1.2,
    (_TAN, _STRAW, _STRAW): 1.2,
    (_OLIVE, _GREY, _GREY): 1.5,
    (_OLIVE, _OLIVE, _DARK): 1.5,
    (_GREY, _DARK, _BROWN): 1,
    (_YELLOW, _RUST, _BROWN): 1.2,
    (_RUST, _RUST, _DARK): 0.8,
    ((85, 40, 50), (110, 60, 55), _WHITE): 0.6,
    (_YELLOW, _YELLOW, _TAN): 1.4,
    (_WHITE, _WHITE, _WHITE): 0.4,
}


@dataclass(frozen=True)
class _Habit:
    """How a disease lies on a leaf. Radii are shares of the leaf's size."""

    radius: tuple[float, float]
    count: tuple[float, float]
    elongation: tuple[float, float] = (1, 1.5)
    at_edge: float = 0.12
    cover: float = 0.22  # of the leaf, at most


_SPECKS = _Habit(radius=(0.011, 0.024), count=(5, 50))
_SPOTS = _Habit(radius=(0.022, 0.07), count=(2.5, 22))
_BLIGHT = _Habit(radius=(0.1, 0.42), count=(1, 3), elongation=(1, 2), at_edge=0.6)
_CROWDED = _Habit(radius=(0.014, 0.06), count=(25, 110), elongation=(1, 1.8), cover=0.4)
_DIEBACK = _Habit(radius=(0.35, 0.7), count=(1, 1.2), elongation=(1, 1.6), at_edge=1)
_SCORCH = _Habit(radius=(0.03, 0.09), count=(2, 10), elongation=(1, 2.5), at_edge=1)
_STREAKS = _Habit(radius=(0.008, 0.05), count=(1.5, 22), elongation=(2.5, 9))


def recoloured(rng: Generator, pixels: Image, leaf: Mask, colours: list) -> Image:
    """With the leaf's mean colour moved to one of `colours`."""
    target, mean = px.varied(rng, px.pick(rng, colours)), px.mean_colour(pixels, leaf)
    # Each channel follows brightness, so that a weak channel's noise isn't amplified.
    luma = np.array([0.35, 0.55, 0.1])
    brightness = luma / (luma @ mean)
    chroma = np.eye(3) - np.outer(mean, brightness)
    return cv2.transform(pixels, np.outer(target, brightness) + chroma * rng.uniform(0.6, 1))


def weathered(rng: Generator, pixels: Image, leaf: Mask) -> Image:
    """With what is no disease: creases, gloss, hairs and uneven green."""
    shape = leaf.shape
    if rng.random() < 0.3:
        other = recoloured(rng, pixels, leaf, GREENS)
        pixels = px.blend(pixels, other, (px.noise(rng, shape, 200) * 0.3 + 0.3).clip(0, 1))
    if rng.random() < 0.45:
        creases = px.relief(rng, shape, px.log_uniform(rng, 12, 120)) * rng.uniform(0.03, 0.16)
        pixels = px.lit(pixels, 1 + creases + px.grain(rng, shape) * rng.uniform(0, 0.1))
    if rng.random() < 0.25:
        gloss = (px.noise(rng, shape, 90) - 0.3).clip(0, 1.5) * rng.uniform(8, 40)
        pixels = px.brightened(pixels, gloss * (1 + px.grain(rng, shape) * rng.uniform(0.2, 1)))
    return pixels


def infected(
    rng: Generator, materials: Materials, pixels: Image, leaf: Mask, axis: float | None = None
) -> tuple[Image, Mask]:
    """The photo with lesions on `leaf`, and their mask. A grass leaf gives its `axis` angle."""
    lesions = np.zeros_like(leaf)
    if np.count_nonzero(leaf[::3, ::3]) < 45:
        return pixels, lesions
    habits = {_SPECKS: 2, _SPOTS: 3.5, _BLIGHT: 3.8, _SCORCH: 0.8, _STREAKS: 0.3, None: 2.6}
    habits |= {_CROWDED: 2, _DIEBACK: 1.2}
    if axis is not None:
        habits[_STREAKS] = 10
    for _ in range(1 + (rng.random() < 0.45)):
        if habit := px.weighted(rng, habits):
            pixels, added = _drawn(rng, materials, pixels, leaf, habit, axis)
        else:
            pixels, added = _transplanted(rng, materials, pixels, leaf)
        lesions |= added & leaf
    if lesions.any() and rng.random() < 0.2:
        pixels = _yellowed(rng, pixels, leaf, lesions)
    return pixels, lesions


def _yellowed(rng: Generator, pixels: Image, leaf: Mask, lesions: Mask) -> Image:
    """With the broad chlorosis of a sick leaf, which nobody labels."""
    nearness = px.blurred(lesions.astype(np.float32), rng.uniform(15, 40))
    share = nearness / nearness.max() * rng.uniform(0.5, 1.4) + px.noise(rng, leaf.shape, 50) * 0.1
    yellow = recoloured(rng, pixels, leaf, YELLOWS)
    return px.blend(pixels, yellow, share.clip(0, 0.9) * leaf * (1 - px.grown(lesions, -1) * 0.8))


def _places(rng: Generator, leaf: Mask, count: int, at_edge: float) -> np.ndarray:
    coarse = np.ascontiguousarray(leaf[::3, ::3])
    inner = cv2.findNonZero(coarse).reshape(-1, 2)
    rim = cv2.findNonZero(coarse - px.grown(coarse, -1))
    rim = inner if rim is None else rim.reshape(-1, 2)
    return (
        np.array([px.pick(rng, rim if rng.random() < at_edge else inner) for _ in range(count)]) * 3
    )


def _depth(
    rng: Generator, leaf: Mask, habit: _Habit, axis: float | None
) -> tuple[np.ndarray, float]:
    """A field that is 1 at lesions' centres and 0 at their edges, and their typical radius."""
    size = max(math.sqrt(cv2.countNonZero(leaf)), 0.6 * max(leaf.shape))
    typical = max(px.log_uniform(rng, *habit.radius) * size, 2.2)
    elongation = rng.uniform(*habit.elongation)
    most = habit.cover * cv2.countNonZero(leaf) / (math.pi * typical**2 * elongation)
    count = max(round(min(px.log_uniform(rng, *habit.count), most)), 1)
    is_angular = rng.random() < {_STREAKS: 0.45, _BLIGHT: 0.05, _DIEBACK: 0.05}.get(habit, 0.15)
    shared_angle = rng.uniform(0, math.pi) if axis is None else axis
    depth, spread = np.full(leaf.shape, -2, np.float32), rng.uniform(0.25, 0.55)
    for x, y in _places(rng, leaf, count, habit.at_edge):
        radius = max(typical * math.exp(rng.normal(0, spread)), 1.8)
        length = radius * max(elongation * rng.uniform(0.6, 1.3), 1)
        angle = shared_angle if habit is _STREAKS else rng.uniform(0, math.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        reach_x = int(2.6 * (length * abs(cos) + radius * abs(sin)))
        reach_y = int(2.6 * (length * abs(sin) + radius * abs(cos)))
        top, left = max(y - reach_y, 0), max(x - reach_x, 0)
        window = depth[top : y + reach_y, left : x + reach_x]
        down = np.arange(top - y, top - y + window.shape[0], dtype=np.float32)[:, None]
        right = np.arange(left - x, left - x + window.shape[1], dtype=np.float32)
        along, across = (right * cos + down * sin) / length, (down * cos - right * sin) / radius
        distance = (
            np.maximum(abs(along), abs(across)) if is_angular else cv2.magnitude(along, across)
        )
        np.maximum(window, 1 - distance, out=window)
    raggedness = rng.uniform(0.06, 0.3)
    cell = max(typical * rng.uniform(0.7, 1.6), 4)
    depth += px.noise(rng, leaf.shape, cell) * raggedness
    if typical > 15:  # a large lesion's front is frayed too
        depth += px.noise(rng, leaf.shape, rng.uniform(6, 20)) * rng.uniform(0, 3) / typical
    return depth, typical


def _drawn(
    rng: Generator,
    materials: Materials,
    pixels: Image,
    leaf: Mask,
    habit: _Habit,
    axis: float | None,
) -> tuple[Image, Mask]:
    shape, host = leaf.shape, px.mean_colour(pixels, leaf)
    depth, radius = _depth(rng, leaf, habit, axis)
    palette = px.weighted(rng, _PALETTES)
    is_pale = palette[1] in (_YELLOW, _WHITE)
    exposure = (host[1] / 125) ** 0.6 * px.varied(rng, (1, 1, 1), 0.055)
    rim, body, centre = (px.varied(rng, colour, 0.035) * exposure for colour in palette)
    if np.abs(body - host).sum() < 45:  # else nobody could see it
        rim, body, centre = (colour * (0.8, 0.6, 0.6) for colour in (rim, body, centre))
    halo_width = (
        0 if is_pale or rng.random() < 0.45 else rng.uniform(0.3, 1.2) * min(9 / radius, 1) ** 0.6
    )
    halo_strength = rng.uniform(0.35, 1) if halo_width else 0
    halo = px.varied(rng, px.pick(rng, [*YELLOWS, *YELLOWS, (150, 170, 125)])) * exposure
    softness = (
        rng.uniform(0.25, 0.6) if is_pale else max(px.log_uniform(rng, 0.02, 0.25), 0.7 / radius)
    )

    # Colour and opacity are looked up by depth.
    levels = np.linspace(-1.5, 1.5, 256)
    stops = [-softness, softness / 2, softness / 2 + rng.uniform(0.1, 0.35), rng.uniform(0.7, 1)]
    colours = np.array([halo if halo_width else rim, rim, body, centre])
    ramp = np.column_stack([np.interp(levels, stops, channel) for channel in colours.T])
    if radius > 7 and rng.random() < 0.3:  # the rings of a target spot
        rings = np.sin(levels * radius * rng.uniform(0.8, 1.8)) * rng.uniform(0.06, 0.2)
        ramp *= 1 + (rings * (levels > 0))[:, None]
    is_faint = is_pale or rng.random() < 0.15  # a young lesion
    opacity = np.interp(
        levels,
        [-softness - halo_width - 0.01, -softness - halo_width / 3, softness],
        [0, halo_strength, rng.uniform(0.5, 0.9) if is_faint else rng.uniform(0.85, 1)],
    )
    index = cv2.convertScaleAbs(np.maximum(depth, -1.5), alpha=85, beta=127.5)
    table = ramp.clip(0, 255).astype(np.uint8)[None]
    tissue = cv2.LUT(cv2.cvtColor(index, cv2.COLOR_GRAY2RGB), table)

    dead = (depth * 5 + 0.5).clip(0, 1)
    necrosis = px.tiled(rng, px.pick(rng, materials.necrosis), shape, rng.uniform(0.6, 2.2))
    texture = necrosis * rng.uniform(0.04, 0.18)
    if radius > 7:
        texture += px.relief(rng, shape, rng.uniform(15, 80)) * rng.uniform(0.02, 0.2)
        stain = px.flat(shape, px.pick(rng, [_DARK, _BROWN, _TAN, _GREY]) * exposure)
        patches = px.noise(rng, shape, radius).clip(0, 1) * rng.uniform(0, 0.8)
        tissue = px.blend(tissue, stain, patches * dead)
    veins = (pixels[..., 1] / np.float32(host[1])).clip(0.3, 1.6) ** rng.uniform(0.6, 1.2)
    tissue = px.lit(tissue, veins * (1 + texture * dead))
    painted = px.blend(pixels, tissue, cv2.LUT(index, opacity.astype(np.float32)) * leaf)
    # People include a clear halo in part, and draw around a small spot rather than on its edge.
    margin = 0.5 * halo_width * halo_strength + min(0.8 / radius, 0.3)
    return painted, px.as_mask(depth > -margin)


def _transplanted(
    rng: Generator, materials: Materials, pixels: Image, leaf: Mask
) -> tuple[Image, Mask]:
    donors = px.pick(rng, list(materials.lesions.values()))
    size = math.sqrt(cv2.countNonZero(leaf))
    typical = size * px.log_uniform(rng, 0.05, 0.4)
    count = round(rng.uniform(1, np.clip(0.2 * (size / typical) ** 2, 1.5, 16)))
    pixels, lesions = pixels.copy(), np.zeros_like(leaf)
    tint = px.varied(rng, (1, 1, 1))
    for x, y in _places(rng, leaf, count, 0.1):
        donor = max(
            (px.pick(rng, donors) for _ in range(1 + int(typical / 15))), key=lambda d: d.mask.size
        )
        extent = max(donor.mask.shape) - 16
        scale = float(np.clip(typical * rng.uniform(0.6, 1.4) / extent, 7 / extent, 2.5))
        reach = int(max(donor.mask.shape) * scale * 0.75) + 2
        top, left = max(y - reach, 0), max(x - reach, 0)
        at = np.s_[top : y + reach, left : x + reach]
        linear = px.turning(rng.uniform(0, 2 * math.pi)) * scale * (1, rng.uniform(0.7, 1.2))
        shift = (x - left, y - top) - linear @ donor.mask.shape[::-1] / 2
        matrix, window = np.column_stack([linear, shift]), leaf[at].shape[::-1]
        patch = cv2.warpAffine(donor.pixels, matrix, window, borderMode=cv2.BORDER_REPLICATE)
        core = cv2.warpAffine(donor.mask.astype(np.float32), matrix, window)
        around, host = (
            px.mean_colour(donor.pixels, 1 - donor.mask),
            px.mean_colour(pixels[at], leaf[at]),
        )
        exposure = float(np.clip(host[1] / around[1], 0.5, 2))
        dead = px.tinted(patch, tint * exposure**0.7)
        living = cv2.add(px.tinted(patch, np.full(3, exposure)), (*(host - around * exposure), 0))
        patch = px.blend(living, dead, px.blurred(core, 0.5 + scale) * 0.85)
        alpha = np.minimum(px.blurred(core, 0.5 + 1.5 * scale) * 2.5, 1)
        pixels[at] = px.blend(pixels[at], patch, alpha * leaf[at])
        lesions[at] |= px.as_mask(alpha > 0.8) | px.as_mask(core > 0.5)
    return pixels, lesions
