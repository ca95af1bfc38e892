"""Write the training data of the model `leaves`, as photos of the area of 256 x 256 pixels.

python -m tools.recipes.leaves PACK OUT
"""

import math
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

import detect
from detect.data.synthetic import synthetic_leaf
from tools.recipes import backgrounds, disease, props
from tools.recipes import pixels as px
from tools.recipes.drawn_leaves import GREENS
from tools.recipes.materials import Cutout, Materials
from tools.recipes.pack import Source
from tools.recipes.scene import Layer, Scene
from tools.recipes.writing import Labelled, Recipe, boxes_of, outline_of, run_command, write_dataset

SIDE = 256
_SHAPES = {(256, 256): 4, (222, 296): 3, (215, 304): 2, (181, 362): 1}
_REAL_SHARES = {
    "strawberry-leaves": 4.5, "rose-leaves": 3, "six-crops": 3, "coffee-lesions": 0.6,
    "rice-lesions": 0.6,
}  # fmt: skip
_CUTOUT_SHARES = {
    "six-crops": 4, "coffee-lesions": 2.2, "strawberry-leaves": 1, "rose-leaves": 1,
    "rice-lesions": 0.3, "drawn": 2.2, "grass": 1.3,
}  # fmt: skip
_GRASSLAND = {backgrounds.lawn: 2.5, backgrounds.park: 5}


def make_dataset(pack: Path, out: Path, count: int = 30_000, seed: int = 0) -> detect.Dataset:
    recipe = Recipe("leaf", compose=compose, validate=_validate, composed_val_photos=60)
    return write_dataset(recipe, pack, out, count, seed)


def compose(rng: Generator, materials: Materials) -> Labelled:
    shares = {
        _real: 32, _altered: 8, _single: 21, _sheet: 16, _canopy: 5, _close_up: 8, _leafless: 13,
        _synthetic: 2,
    }  # fmt: skip
    kind = px.weighted(rng, shares)
    scene = kind(rng, materials, px.weighted(rng, _SHAPES))
    masks = (px.as_mask(scene.leaves == number) for number in range(1, scene.leaves.max() + 1))
    outlines = [outline_of(mask) for mask in masks if cv2.countNonZero(mask) >= 40]
    pixels = scene.pixels if kind in (_real, _synthetic) else scene.photographed()
    return pixels, boxes_of(outlines, "leaf")


def _validate(source: Source) -> Labelled | None:
    if not source.leaves:
        return None
    return source.pixels(), boxes_of([detect.Outline([ring]) for ring in source.leaves], "leaf")


def _real(rng: Generator, materials: Materials, shape: px.Shape, zoom: float = 1) -> Scene:
    photos = materials.photos[px.weighted(rng, _REAL_SHARES)]
    while not (photo := px.pick(rng, photos)).leaves.any():
        pass
    if zoom == 1:
        aspect = math.sqrt(photo.leaves.shape[0] / photo.leaves.shape[1])
        shape = (round(SIDE * aspect), round(SIDE / aspect))
    return Scene.of_photo(rng, photo, photo.pixels, shape, zoom)


def _altered(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """A real photo, nearer, and with other colours and diseases."""
    scene = _real(rng, materials, shape, zoom=px.log_uniform(rng, 1.01, 1.7))
    leaf = px.as_mask(scene.leaves > 0)
    if leaf.any():
        changed = _varied_tissue(rng, materials, scene.pixels, leaf)
        scene.pixels = px.blend(scene.pixels, changed, px.blurred(leaf.astype(np.float32), 0.7))
    if rng.random() < 0.2:
        _add_props(scene, materials, 1)
    return scene


def _single(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """One leaf, mostly filling the frame."""
    on_card = rng.random() < 0.25
    kinds = backgrounds.INDOORS | backgrounds.OUTDOORS | _GRASSLAND
    background = backgrounds.grey_card if on_card else px.weighted(rng, kinds)
    scene = Scene(rng, background(rng, materials, shape))
    is_near = on_card or rng.random() < 0.5
    if not on_card and rng.random() < 0.25:
        hand = props.hand(rng, materials)
        scene.paste(scene.layer(hand, scene.anywhere(0.3), rng.uniform(200, 420), _angle(rng)))
    length = SIDE * (rng.uniform(0.8, 1.15) if is_near else px.log_uniform(rng, 0.18, 0.9))
    centre = scene.anywhere(0.46 if is_near else 0.3)
    if not on_card and rng.random() < 0.2:
        under = centre + rng.normal(0, 0.08, 2) * length
        support = props.support(rng, materials)
        scene.paste(scene.layer(support, under, length * rng.uniform(0.7, 1.3), _angle(rng)))
    _add_leaf(scene, materials, px.weighted(rng, _CUTOUT_SHARES), centre, length, _angle(rng))
    if not on_card:
        _add_props(scene, materials, px.pick(rng, [0, 0, 1, 2]))
    return scene


def _sheet(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """Leaves laid out in rows or at random, some touching, beside rulers and labels."""
    kinds = backgrounds.INDOORS | {backgrounds.paper: 9, backgrounds.foliage: 0.7}
    scene = Scene(rng, px.weighted(rng, kinds)(rng, materials, shape))
    scene.shadow_strength *= px.pick(rng, [0, 0.5, 1])
    rows, columns = px.pick(rng, [(1, 2), (1, 3), (2, 2), (2, 3), (2, 4), (2, 4), (3, 4), (1, 5)])
    cell = np.array([shape[1] / columns, shape[0] / rows])
    source, colours = px.weighted(rng, _CUTOUT_SHARES), px.pick(rng, [None, GREENS, []])
    disorder, crowding = px.pick(rng, [0.1, 0.3, 3]), rng.uniform(0.7, 1.6)
    max_overlap = px.pick(rng, [0.01, 0.04, 0.08, 0.25])
    for place in np.ndindex(columns, rows):
        for _ in range(3):
            centre = (np.add(place, 0.5) + rng.normal(0, 0.05 + min(disorder, 1) * 0.1, 2)) * cell
            angle = math.pi / 2 * (cell[1] > cell[0]) + rng.normal(0, disorder)
            length = cell.max() * crowding * rng.uniform(0.7, 1.1)
            layer = scene.layer(_cutout(rng, materials, source), centre, length, angle)
            if layer and scene.covers(layer) <= max_overlap:
                _paste_leaf(scene, materials, layer, colours)
                break
    _add_props(scene, materials, rng.integers(0, 4))
    return scene


def _canopy(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """Overlapping leaves of one plant, or the leaflets of a compound leaf."""
    scene = Scene(rng, px.weighted(rng, backgrounds.OUTDOORS)(rng, materials, shape))
    scene.add_stems(rng.integers(0, 4))
    source, colours = px.weighted(rng, _CUTOUT_SHARES), [px.pick(rng, GREENS)]
    typical = SIDE * px.log_uniform(rng, 0.3, 0.8) * (2 if source == "grass" else 1)
    hub, heading, is_compound = scene.anywhere(0.35), _angle(rng), rng.random() < 0.35
    for number in range(rng.integers(3, 6) if is_compound else rng.integers(2, 9)):
        length, angle, centre = typical * rng.uniform(0.7, 1.2), _angle(rng), scene.anywhere(0.1)
        if is_compound:
            angle = heading + number * 1.25 + rng.normal(0, 0.15)
            centre = hub + px.turning(angle)[:, 0] * length * 0.5
        layer = scene.layer(_cutout(rng, materials, source), centre, length, angle)
        if layer and scene.covers(layer) < 0.35:
            _paste_leaf(scene, materials, layer, colours if rng.random() < 0.85 else None)
    return scene


def _close_up(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """A leaf that overflows the frame."""
    scene = Scene(rng, px.weighted(rng, backgrounds.OUTDOORS)(rng, materials, shape))
    source = px.weighted(rng, _CUTOUT_SHARES | {"grass": 7})
    length = SIDE * (rng.uniform(1.6, 4.5) if source == "grass" else rng.uniform(1.1, 2))
    if rng.random() < 0.35:
        _add_leaf(scene, materials, source, scene.anywhere(), length * 0.7, _angle(rng))
    _add_leaf(scene, materials, source, scene.anywhere(0.38), length, _angle(rng))
    if rng.random() < 0.25:
        edge = np.array([0, rng.uniform(0, shape[0])])
        scene.paste(scene.layer(props.hand(rng, materials), edge, 170, rng.normal(0, 0.4)))
    return scene


def _leafless(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    scene = Scene(rng, px.weighted(rng, backgrounds.LEAFLESS | _GRASSLAND)(rng, materials, shape))
    _add_props(scene, materials, px.pick(rng, [0, 1, 1, 2, 3]), max_length=1.1)
    return scene


def _synthetic(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    pixels, _ = synthetic_leaf(rng, px.pick(rng, [96, 128, SIDE]), int(rng.integers(0, 8)))
    scene = Scene(rng, cv2.resize(pixels, (SIDE, SIDE)))
    smooth = px.blurred(scene.pixels, 1).astype(int)
    coloured = px.as_mask(smooth[..., :2].max(axis=2) - smooth[..., 2] > 42)
    scene.leaves = px.solid(px.grown(px.grown(coloured, 4), -4))
    return scene


def _angle(rng: Generator) -> float:
    return rng.uniform(0, 2 * math.pi)


def _cutout(rng: Generator, materials: Materials, source: str) -> Cutout:
    return px.pick(rng, materials.leaves[source])


def _add_leaf(
    scene: Scene, materials: Materials, source: str, centre: np.ndarray, length: float, angle: float
) -> None:
    if layer := scene.layer(_cutout(scene.rng, materials, source), centre, length, angle):
        _paste_leaf(scene, materials, layer)


def _paste_leaf(
    scene: Scene, materials: Materials, layer: Layer, colours: list | None = None
) -> None:
    layer.pixels = _varied_tissue(scene.rng, materials, layer.pixels, layer.mask, colours)
    if scene.rng.random() < 0.12:
        scene.pierce(layer)
    scene.paste(layer, is_leaf=True)


def _varied_tissue(
    rng: Generator,
    materials: Materials,
    pixels: px.Image,
    leaf: px.Mask,
    colours: list | None = None,
) -> px.Image:
    """In one of `colours`: by default any, and if there are none, as it is."""
    unusual = [disease.PURPLES, disease.YELLOWS, disease.DEAD]
    if colours is None:
        colours = px.pick(rng, [[], [], [], GREENS, GREENS, GREENS, GREENS, *unusual])
    if is_flat := rng.random() < 0.16:  # as a scanner shows a smooth leaf: its shape must do
        plain = px.flat(leaf.shape, px.mean_colour(pixels, leaf))
        pixels = px.blend(pixels, plain, np.full(leaf.shape, rng.uniform(0.8, 1), np.float32))
        colours = px.pick(rng, [GREENS, disease.PURPLES, *unusual])
    if colours:
        pixels = disease.recoloured(rng, pixels, leaf, colours)
    if rng.random() < (0.4 if is_flat else 0.17):  # one half, or a band across it
        rows, columns = np.indices(leaf.shape, np.float32, sparse=True)
        x, y = px.turning(_angle(rng))[:, 0]
        along = (columns / leaf.shape[1] - 0.5) * x + (rows / leaf.shape[0] - 0.5) * y
        along = along + px.noise(rng, leaf.shape, 50) * rng.uniform(0, 0.06) + rng.normal(0, 0.1)
        inside = along if rng.random() < 0.6 else rng.uniform(0.05, 0.2) - np.abs(along)
        other = disease.recoloured(rng, pixels, leaf, px.pick(rng, unusual))
        pixels = px.blend(pixels, other, (inside * px.log_uniform(rng, 6, 200)).clip(0, 1))
    if not is_flat:
        pixels = disease.weathered(rng, pixels, leaf)
    return disease.infected(rng, materials, pixels, leaf)[0] if rng.random() < 0.4 else pixels


def _add_props(scene: Scene, materials: Materials, count: int, max_length: float = 0.45) -> None:
    for _ in range(count):
        rng, prop = scene.rng, props.any_prop(scene.rng, materials)
        is_long = prop.mask.shape[1] > 4 * prop.mask.shape[0]
        length = SIDE * (rng.uniform(0.4, 1.2) if is_long else px.log_uniform(rng, 0.1, max_length))
        for _ in range(4):
            angle = px.pick(rng, [0, math.pi / 2, _angle(rng)])
            layer = scene.layer(prop, scene.anywhere(0.05), length, angle)
            if layer and scene.covers(layer) < 0.06:
                scene.paste(layer)
                break


if __name__ == "__main__":
    run_command(make_dataset, __doc__)
