"""Things that people photograph beside leaves, none of which is a leaf."""

import cv2
import numpy as np
from numpy.random import Generator

from tools.recipes import backgrounds
from tools.recipes import pixels as px
from tools.recipes.materials import Cutout, Materials

_STATIONERY = [
    (250, 235, 110), (150, 220, 110), (90, 170, 80), (245, 160, 190), (245, 245, 240),
    (250, 170, 70), (120, 190, 235), (205, 170, 100), (50, 120, 60), (175, 178, 180),
]  # fmt: skip
_SKINS = [(225, 175, 150), (200, 145, 120), (160, 110, 85), (105, 70, 55), (110, 150, 220)]
_INK = (25, 25, 35)


def any_prop(rng: Generator, materials: Materials) -> Cutout:
    shares = {_ruler: 3, _note: 3, _disc: 2, _marker: 1.3, _colour_chart: 0.4, hand: 1, _scrap: 2}
    prop = px.weighted(rng, shares | {lump: 3})(rng, materials)
    return Cutout(px.lit(prop.pixels, 1 + px.noise(rng, prop.mask.shape, 120) * 0.04), prop.mask)


def hand(rng: Generator, materials: Materials) -> Cutout:
    """A palm with its fingers, or one finger."""
    mask = np.zeros((200, 260), np.uint8)
    fingers = px.pick(rng, [1, 2, 4, 4])
    if fingers == 4:
        cv2.ellipse(mask, (85, 100), (65, 55), 0, 0, 360, 1, -1)
        cv2.line(mask, (0, 100), (60, 100), 1, 70)
        cv2.line(mask, (70, 130), (130, 182), 1, 29)
    spread = rng.uniform(26, 42)
    for finger in np.arange(fingers) - (fingers - 1) / 2:
        tip = (int(rng.uniform(205, 243)), int(100 + finger * spread))
        cv2.line(mask, (110, int(100 + finger * 27)), tip, 1, 25)
    roundness = np.minimum(cv2.distanceTransform(mask, cv2.DIST_L2, 3) / 11, 1) ** 0.5
    shading = 0.6 + 0.4 * roundness + px.relief(rng, mask.shape, 50) * 0.03
    skin = px.lit(px.flat(mask.shape, px.varied(rng, px.pick(rng, _SKINS), 0.04)), shading)
    at = px.window_of(mask)
    return Cutout(skin[at], mask[at])


def support(rng: Generator, materials: Materials) -> Cutout:
    """What a leaf is laid on."""
    return px.weighted(rng, {_disc: 3, _note: 1, _scrap: 1, lump: 1})(rng, materials)


def lump(rng: Generator, materials: Materials) -> Cutout:
    """A rounded thing of any other stuff, such as a fruit, an animal, a cushion or a cloud."""
    shape = (int(rng.integers(90, 181)), 180)
    rows, columns = np.indices(shape, np.float32)
    radii = np.hypot(2 * rows / shape[0] - 1, 2 * columns / shape[1] - 1)
    wobble = px.noise(rng, shape, px.log_uniform(rng, 20, 200)) * px.pick(rng, [0, 0.04, 0.12])
    mask = px.solid(px.as_mask(radii + wobble < 0.9))
    kinds = {backgrounds.clutter: 3, backgrounds.cloth: 1, backgrounds.wood: 1, _rind: 5}
    surface = px.weighted(rng, kinds)(rng, materials, shape)
    x, y = rng.uniform(0.25, 0.75, 2) * shape[::-1]
    from_light = np.hypot(columns - x, rows - y) / shape[1]
    shaded = px.lit(surface, 1.2 - from_light * rng.uniform(0.3, 1.3))
    gloss = np.exp(-np.square(from_light / rng.uniform(0.03, 0.12))) * px.pick(rng, [0, 0, 120])
    return Cutout(px.brightened(shaded, gloss), mask)


def _rind(rng: Generator, materials: Materials, shape: px.Shape) -> px.Image:
    colours = [(220, 120, 30), (190, 40, 30), (235, 235, 240), (130, 130, 135), *_SKINS]
    rough = px.noise(rng, shape, px.log_uniform(rng, 3, 40), px.pick(rng, [1, 1, 6]))
    rind = px.flat(shape, px.varied(rng, px.pick(rng, colours)))
    return px.lit(rind, 1 + rough * rng.uniform(0, 0.12))


def _ruler(rng: Generator, materials: Materials) -> Cutout:
    pixels = px.flat((int(rng.integers(24, 70)), 400), px.varied(rng, px.pick(rng, _STATIONERY)))
    pitch, ink = int(rng.integers(3, 12)), px.pick(rng, [_INK, _INK, _INK, (240, 240, 240)])
    if rng.random() < 0.9:
        for tick, x in enumerate(range(6, 396, pitch)):
            cv2.line(pixels, (x, 0), (x, 8 if tick % 5 else 15), ink)
            if tick % 10 == 0:
                cv2.putText(pixels, str(tick // 10), (x - 4, 28), 0, 0.4, ink)
    return _whole(pixels)


def _note(rng: Generator, materials: Materials) -> Cutout:
    height = int(rng.integers(50, 141))
    pixels = px.flat((height, 140), px.varied(rng, px.pick(rng, _STATIONERY)))
    for line in range(rng.integers(0, 4)):
        text = "".join(rng.choice(list("ABCPTlotrep 0123456789-"), rng.integers(2, 9)))
        font, weight = int(rng.integers(8)), int(rng.integers(1, 3))
        cv2.putText(pixels, text, (8, 32 + 34 * line), font, 0.8, _INK, weight, cv2.LINE_AA)
    return _whole(pixels)


def _disc(rng: Generator, materials: Materials) -> Cutout:
    """A coin, a lid or a dish."""
    metals = [(180, 115, 70), (185, 185, 190), (200, 170, 85), (230, 230, 225)]
    colour = px.varied(rng, px.pick(rng, [*metals, backgrounds.any_colour(rng)]))
    pixels = px.flat((140, 140), colour)
    for radius in (66, int(rng.integers(40, 64))):
        cv2.circle(pixels, (70, 70), radius, (colour * rng.uniform(0.6, 1.3)).tolist(), 3)
    pixels = px.lit(pixels, 1 + px.relief(rng, (140, 140), 25) * px.pick(rng, [0, 0.05, 0.15]))
    return Cutout(pixels, cv2.circle(np.zeros((140, 140), np.uint8), (70, 70), 68, 1, -1))


def _marker(rng: Generator, materials: Materials) -> Cutout:
    bits = rng.integers(0, 2, (px.pick(rng, [4, 5, 6, 17]),) * 2, np.uint8)
    framed = np.pad(np.pad(bits, 1), 1, constant_values=1) * 220 + 20
    grey = cv2.resize(framed, (140, 140), interpolation=cv2.INTER_NEAREST)
    return _whole(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))


def _colour_chart(rng: Generator, materials: Materials) -> Cutout:
    pixels = rng.integers(20, 240, (4, 6, 3), np.uint8).repeat(24, axis=0).repeat(24, axis=1)
    pixels[np.arange(96) % 24 < 4] = pixels[:, np.arange(144) % 24 < 4] = 25
    return _whole(pixels)


def _scrap(rng: Generator, materials: Materials) -> Cutout:
    """A stone or a shred of some background, so that a pasted edge alone says nothing."""
    shape = (int(rng.integers(60, 160)), 160)
    mask = np.zeros(shape, np.uint8)
    corners = rng.uniform(0, shape[::-1], (px.pick(rng, [5, 8, 25]), 2)).astype(np.float32)
    px.fill(mask, cv2.convexHull(corners)[:, 0])
    mask[shape[0] // 2 - 9 : shape[0] // 2 + 9, 70:90] = 1
    kinds = [backgrounds.ground, backgrounds.wood, backgrounds.cloth, backgrounds.paper]
    return Cutout(px.pick(rng, kinds)(rng, materials, shape), mask)


def _whole(pixels: px.Image) -> Cutout:
    return Cutout(pixels, np.ones(pixels.shape[:2], np.uint8))
