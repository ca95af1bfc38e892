"""What lies behind leaves, and what fills photos that show none."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from tools.recipes import pixels as px
from tools.recipes.drawn_leaves import GREENS
from tools.recipes.materials import Materials
from tools.recipes.pixels import Image, Shape

Background = Callable[[Generator, Materials, Shape], Image]
_EARTHS = [(120, 90, 65), (70, 55, 45), (165, 135, 100), (150, 95, 65), (125, 120, 115)]


def any_colour(rng: Generator) -> np.ndarray:
    colour = rng.uniform(15, 250, 3)
    return colour + (colour.mean() - colour) * rng.uniform(0, 0.8)


def paper(rng: Generator, materials: Materials, shape: Shape) -> Image:
    colours = [(245, 245, 245), (225, 222, 220), (200, 200, 205), (25, 25, 28), any_colour(rng)]
    sheet = px.flat(shape, px.varied(rng, px.pick(rng, colours), 0.02))
    return px.lit(sheet, 1 + px.blurred(px.noise(rng, shape, 250), 9) * rng.uniform(0, 0.08))


def grey_card(rng: Generator, materials: Materials, shape: Shape) -> Image:
    colour = px.varied(rng, px.pick(rng, [(150, 142, 152), (135, 125, 125), (130, 130, 150)]), 0.04)
    rough = px.grain(rng, shape) * px.log_uniform(rng, 0.015, 0.2)
    uneven = px.noise(rng, shape, 250) * 0.07 + px.noise(rng, shape, 8, 4) * rng.uniform(0, 0.03)
    return px.lit(px.flat(shape, colour), 1 + rough + uneven)


def ground(rng: Generator, materials: Materials, shape: Shape) -> Image:
    first, second = (_filled(rng, px.pick(rng, materials.grounds), shape) for _ in range(2))
    if rng.random() < 0.5:
        return first
    return px.blend(first, second, (px.noise(rng, shape, 150) * 3).clip(0, 1))


def soil(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """Also plaster, stone and lawn."""
    colour = px.pick(rng, [*_EARTHS, any_colour(rng), px.pick(rng, GREENS)])
    lumps = px.relief(rng, shape, px.log_uniform(rng, 4, 40)) * rng.uniform(0.05, 0.35)
    stains = px.noise(rng, shape, px.log_uniform(rng, 8, 100)) * rng.uniform(0.05, 0.25)
    return px.lit(px.flat(shape, px.varied(rng, colour)), np.exp(lumps + stains))


def foliage(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """Vegetation that is too far off or too blurred for any leaf of it to count."""
    first, second = (_filled(rng, px.pick(rng, materials.foliage), shape) for _ in range(2))
    mixed = px.blend(first, second, (px.noise(rng, shape, 90) * 3 + 0.5).clip(0, 1))
    return px.tinted(px.blurred(mixed, rng.uniform(1.2, 5)), np.full(3, rng.uniform(0.5, 1.1)))


def wood(rng: Generator, materials: Materials, shape: Shape) -> Image:
    rings = np.sin(px.noise(rng, shape, 60, 8) * rng.uniform(2, 9)) * rng.uniform(0.03, 0.15)
    fibres = px.noise(rng, shape, 4, 25) * rng.uniform(0.03, 0.14)
    joints = np.arange(shape[0])[:, None] % rng.integers(40, 300) < 2
    colour = px.varied(rng, px.pick(rng, [(185, 140, 90), (115, 75, 45), (205, 180, 140)]))
    return px.lit(px.flat(shape, colour), 1 + rings + fibres - 0.5 * joints)


def cloth(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """Also graph paper and cutting mats."""
    pitch = int(px.log_uniform(rng, 3, 50))
    motif = px.flat((pitch, pitch), any_colour(rng))
    thread = max(int(pitch * px.pick(rng, [0.05, 0.1, 0.5])), 1)
    motif[:thread] = colour = any_colour(rng)
    if rng.random() < 0.7:
        motif[:, :thread] = colour
    folds = px.relief(rng, shape, 150) * rng.uniform(0, 0.12)
    return px.lit(px.tiled(rng, motif, shape, 1), 1 + folds + px.grain(rng, shape) * 0.04)


def bricks(rng: Generator, materials: Materials, shape: Shape) -> Image:
    wall = px.flat(shape, px.varied(rng, (180, 175, 165), 0.1))
    colour = px.pick(rng, [(150, 75, 55), any_colour(rng)])
    course = int(rng.integers(14, 70))
    length = course * int(rng.integers(1, 4))
    for row, top in enumerate(range(0, shape[0], course)):
        for left in range(-(row % 2) * length // 2, shape[1], length):
            corner = (left + length - 3, top + course - 3)
            cv2.rectangle(wall, (left, top), corner, px.varied(rng, colour, 0.04).tolist(), -1)
    return px.lit(wall, 1 + px.noise(rng, shape, 12) * 0.08)


def landscape(rng: Generator, materials: Materials, shape: Shape) -> Image:
    sky = px.flat(shape, px.varied(rng, (140, 180, 230)))
    view = px.blend(sky, px.flat(shape, (240,) * 3), px.noise(rng, shape, 50, 3).clip(0, 1))
    rows = np.arange(shape[0])[:, None]
    for level in np.sort(rng.uniform(0.15, 0.85, rng.integers(1, 4))):
        ridge = px.noise(rng, (2, shape[1]), px.log_uniform(rng, 30, 300))[0] * rng.uniform(0, 20)
        land = _distant(rng, materials, shape)
        view = px.blend(view, land, rows > level * shape[0] + ridge)
    for _ in range(rng.integers(0, 4)):
        x, y, radius = (rng.uniform((0, 0.3, 0.04), (1, 0.7, 0.2)) * shape[0]).astype(int).tolist()
        cv2.line(view, (x, y), (x, y + 2 * radius), (60, 45, 35), radius // 6 + 1)
        crown = px.blurred(cv2.circle(np.zeros(shape, np.float32), (x, y), radius, 1, -1), 4)
        ragged = crown * (1 + px.noise(rng, shape, 9) * 0.4) > 0.5
        view = px.blend(view, _distant(rng, materials, shape), ragged)
    return view


def lawn(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """Also meadow and moss: green all over, with no leaf large enough to count."""
    greens = [*GREENS, (70, 100, 30), (110, 125, 55), (45, 80, 45), (75, 110, 85)]
    colour = px.varied(rng, px.pick(rng, greens), 0.1)
    dry = px.varied(rng, px.pick(rng, [(150, 145, 80), colour * 0.6, *_EARTHS[:2]]))
    wear = px.noise(rng, shape, px.log_uniform(rng, 10, 120), px.pick(rng, [1, 3, 8]))
    turf = px.blend(px.flat(shape, colour), px.flat(shape, dry), (wear * 0.3).clip(0, 1))
    if rng.random() < 0.4:
        length = px.log_uniform(rng, 3, 22)
        for shade in np.linspace(0.5, 1.5, 6):
            roots = rng.uniform(0, shape[::-1], (int(9000 / length), 2))
            tips = roots + rng.normal((0, -length / 2), length / 2, roots.shape)
            blades = np.stack([roots, tips], axis=1).astype(np.int32)
            cv2.polylines(turf, blades, False, px.varied(rng, colour * shade).tolist(), 1)
    tufts = px.noise(rng, shape, px.log_uniform(rng, 3, 12), px.pick(rng, [1, 1, 3]))
    rough = (tufts + px.grain(rng, shape) * rng.uniform(0, 1)) * px.log_uniform(rng, 0.04, 0.35)
    turf = px.lit(turf, np.exp(rough + px.noise(rng, shape, 80) * rng.uniform(0.03, 0.2)))
    for _ in range(px.pick(rng, [0, 0, 6, 30])):  # daisies, litter and sheep are no lesions
        centre, radius = rng.integers(shape[::-1]).tolist(), int(rng.integers(1, 4))
        litter = px.pick(rng, [(235, 235, 225), (190, 140, 50), *_EARTHS])
        cv2.circle(turf, centre, radius, litter, -1, cv2.LINE_AA)
    return px.blurred(turf, rng.uniform(0.3, 1))


def park(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """A lawn with an edge, whose shape alone might pass for a leaf's."""
    beyond = px.weighted(rng, {landscape: 4, soil: 2, grey_card: 1.5, ground: 1.5, clutter: 2})
    rows, columns = np.indices(shape, np.float32) / max(shape)
    if rng.random() < 0.6:
        tilt = rng.normal(0, 0.15) if rng.random() < 0.7 else rng.uniform(-2, 2)
        depth = rows - rng.uniform(0.25, 0.6) + tilt * (columns - 0.5)
    else:
        x, y = rng.uniform(0.1, 0.8, 2)
        depth = rng.uniform(0.2, 0.5) - np.hypot((columns - x) * rng.uniform(0.5, 1.8), rows - y)
    depth += px.noise(rng, shape, px.log_uniform(rng, 15, 200)) * px.log_uniform(rng, 0.002, 0.04)
    green = px.pick(rng, [lawn, lawn, lawn, _distant])(rng, materials, shape)
    return px.blend(beyond(rng, materials, shape), green, (depth * 200).clip(0, 1))


def clutter(rng: Generator, materials: Materials, shape: Shape) -> Image:
    """Overlapping shapes of all sizes, with the statistics of photos (Lee et al. 2001)."""
    canvas = px.flat(shape, any_colour(rng))
    palette = [any_colour(rng) for _ in range(4)]
    for radius in np.sort(np.exp(rng.uniform(1, 4.6, 45)))[::-1]:
        centre, colour = rng.uniform(0, shape[::-1]), px.varied(rng, px.pick(rng, palette)).tolist()
        outline = (centre.tolist(), (radius * rng.uniform(0.1, 2, 2)).tolist(), rng.uniform(0, 180))
        if rng.random() < 0.4:
            cv2.ellipse(canvas, outline, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillPoly(canvas, [cv2.boxPoints(outline).astype(np.int32)], colour, cv2.LINE_AA)
    textured = cv2.addWeighted(canvas, 0.75, ground(rng, materials, shape), 0.25, 0)
    return px.lit(px.blurred(textured, rng.uniform(0.4, 3)), 1 + px.noise(rng, shape, 70) * 0.15)


INDOORS: dict[Background, float] = {
    paper: 5,
    grey_card: 2,
    wood: 1.2,
    cloth: 1.5,
    ground: 2,
    soil: 1,
}
OUTDOORS: dict[Background, float] = {foliage: 6, ground: 2.5, soil: 1, landscape: 0.5, clutter: 0.7}
LEAFLESS: dict[Background, float] = {**INDOORS, paper: 3, landscape: 3, clutter: 3, bricks: 1.2}


def _distant(rng: Generator, materials: Materials, shape: Shape) -> Image:
    if rng.random() < 0.4:
        colour = px.varied(rng, px.pick(rng, [*GREENS, *_EARTHS[:3]]))
        return px.lit(px.flat(shape, colour), 1 + px.noise(rng, shape, 10, 3) * rng.uniform(0, 0.2))
    side = int(rng.integers(16, 48))
    tile = cv2.resize(px.pick(rng, materials.foliage), (side, side), interpolation=cv2.INTER_AREA)
    y, x = np.indices(shape, np.float32)
    x, y = (axis + px.noise(rng, shape, 50) * 12 for axis in (x, y))  # hides the repeats
    growth = cv2.remap(tile, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
    return px.lit(growth, np.exp(px.noise(rng, shape, 25) * 0.25))


def _filled(rng: Generator, texture: Image, shape: Shape) -> Image:
    return px.tiled(rng, texture, shape, max(shape) / len(texture) * rng.uniform(0.4, 1.2))
