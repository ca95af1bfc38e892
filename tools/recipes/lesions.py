"""Write the training data of the model `lesions`, as photos of the area of 320 x 320 pixels.

python -m tools.recipes.lesions PACK OUT
"""

import math
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

import detect
from detect.core import geometry
from tools.recipes import backgrounds, disease, props
from tools.recipes import pixels as px
from tools.recipes.drawn_leaves import GREENS
from tools.recipes.materials import Materials, real_photo
from tools.recipes.pack import Source
from tools.recipes.scene import Scene
from tools.recipes.writing import Labelled, Recipe, boxes_of, outline_of, run_command, write_dataset

SIDE = 320
_SHAPES = {(320, 320): 3, (277, 370): 2}
_REAL_SHARES = {
    "coffee-lesions": 3, "six-crops": 2.5, "strawberry-leaves": 2, "rice-lesions": 2.5,
    "rose-leaves": 1.2, "soy-rust": 0.4,
}  # fmt: skip
_HOST_SHARES = {"six-crops": 3, "strawberry-leaves": 3, "rose-leaves": 2, "coffee-lesions": 0.7}
_CUTOUT_SHARES = _HOST_SHARES | {"coffee-lesions": 1.5, "drawn": 5, "grass": 2}
_SPOTTED_SHARES = {
    "coffee-lesions": 3,
    "six-crops": 2,
    "strawberry-leaves": 1.2,
    "rose-leaves": 0.2,
}
_HEALTHY_SHARE = 0.12
_MIN_AREA = 14  # smaller specks stay unlabelled, as people leave them
_SHARE_LABELLED = (4, 11), (0.4, 1)  # by the side of a spot
_INSET = 0.7  # pixels


def make_dataset(pack: Path, out: Path, count: int = 30_000, seed: int = 0) -> detect.Dataset:
    recipe = Recipe("lesion", compose=compose, validate=_validate, composed_val_photos=100)
    return write_dataset(recipe, pack, out, count, seed)


def compose(rng: Generator, materials: Materials) -> Labelled:
    shares = {_real: 22, _inoculated: 20, _on_card: 26, _outdoors: 29, _leafless: 3}
    scene = px.weighted(rng, shares)(rng, materials, px.weighted(rng, _SHAPES))
    return scene.photographed(), as_people_label(rng, _labels(scene.lesions))


def as_people_label(rng: Generator, boxes: detect.Boxes) -> detect.Boxes:
    """A little tighter than the painted lesions, and without some of the smallest."""
    outlines = []
    for box, outline in zip(boxes.xyxy, boxes.outlines, strict=True):
        sides, middle = geometry.extents(box), geometry.centres(box)
        if rng.random() < np.interp(math.sqrt(sides.prod()), *_SHARE_LABELLED):
            scale = np.maximum(1 - 2 * _INSET / sides, 0.7)
            outlines.append(outline.transformed(np.diag(scale), middle * (1 - scale)))
    return boxes_of(outlines, "lesion")


def _validate(source: Source) -> Labelled | None:
    if source.dataset != "coffee-lesions" and not source.name.startswith("healthy"):
        return None
    photo = real_photo(source)
    return photo.pixels, _labels(photo.lesions)


def _labels(lesions: px.Mask) -> detect.Boxes:
    """Lesions that touch are one."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(lesions)
    outlines = [
        outline_of(px.as_mask(parts[top : top + height, left : left + width] == number), left, top)
        for number, (left, top, width, height, area) in enumerate(stats.tolist())
        if number and area >= _MIN_AREA
    ]
    return boxes_of(outlines, "lesion")


def _real(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    photos = materials.photos[px.weighted(rng, _REAL_SHARES)]
    while (photo := px.pick(rng, photos)).lesions is None:
        pass
    zoom = px.log_uniform(rng, 1, 1.05 if photo.dataset == "soy-rust" else 2)
    if photo.dataset == "coffee-lesions" and rng.random() < 0.3:
        shape, zoom = (226, 452), 1
    return Scene.of_photo(rng, photo, photo.tidied, shape, zoom)


def _inoculated(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    """A real photo whose leaves are healed, and then given other lesions."""
    photos = materials.photos[px.weighted(rng, _HOST_SHARES)]
    while (photo := px.pick(rng, photos)).healthy is None:
        pass
    scene = Scene.of_photo(rng, photo, photo.healthy, shape, px.log_uniform(rng, 1, 1.4))
    leaf = px.as_mask(scene.leaves > 0)
    if leaf.any() and rng.random() < 0.5:
        scene.pixels = disease.weathered(rng, scene.pixels, leaf)
    if rng.random() > _HEALTHY_SHARE:
        scene.pixels, scene.lesions = disease.infected(rng, materials, scene.pixels, leaf)
    return scene


def _on_card(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    background = px.weighted(rng, backgrounds.INDOORS | {backgrounds.grey_card: 20})
    scene = Scene(rng, background(rng, materials, shape))
    if rng.random() < 0.12:
        prop = props.any_prop(rng, materials)
        scene.paste(scene.layer(prop, scene.anywhere(), rng.uniform(50, 250), rng.uniform(0, 7)))
    source = px.weighted(rng, _CUTOUT_SHARES | {"grass": 0.7})
    length = SIDE * rng.uniform(0.85, 1.3)
    is_diseased = rng.random() > _HEALTHY_SHARE
    _add_leaf(scene, materials, source, scene.anywhere(0.45), length, is_diseased=is_diseased)
    return scene


def _outdoors(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    if rng.random() < 0.25:
        background = px.tiled(
            rng, px.pick(rng, materials.healthy_foliage), shape, rng.uniform(1, 2)
        )
    else:
        background = px.weighted(rng, backgrounds.OUTDOORS)(rng, materials, shape)
    scene = Scene(rng, background)
    source = px.weighted(rng, _CUTOUT_SHARES | {"grass": 4})
    is_diseased, length = rng.random() > _HEALTHY_SHARE, SIDE * px.log_uniform(rng, 0.7, 1.6)
    for _ in range(rng.integers(0, 4)):
        also_diseased = is_diseased and rng.random() < 0.3
        _add_leaf(
            scene, materials, source, scene.anywhere(), length * 0.7, is_diseased=also_diseased
        )
    if not scene.lesions.any():
        scene.add_stems(rng.integers(0, 4))
        if rng.random() < 0.2:
            hand = props.hand(rng, materials)
            scene.paste(scene.layer(hand, scene.anywhere(0.1), SIDE * 1.2, rng.uniform(0, 7)))
        scene.pixels = px.blurred(scene.pixels, px.log_uniform(rng, 0.4, 3))
    _add_leaf(scene, materials, source, scene.anywhere(0.35), length, is_diseased=is_diseased)
    return scene


def _leafless(rng: Generator, materials: Materials, shape: px.Shape) -> Scene:
    scene = Scene(rng, px.weighted(rng, backgrounds.LEAFLESS)(rng, materials, shape))
    prop = props.any_prop(rng, materials)
    scene.paste(scene.layer(prop, scene.anywhere(), rng.uniform(40, 300), rng.uniform(0, 7)))
    return scene


def _add_leaf(
    scene: Scene,
    materials: Materials,
    source: str,
    centre: np.ndarray,
    length: float,
    *,
    is_diseased: bool,
) -> None:
    rng, is_grass = scene.rng, source == "grass"
    has_real_lesions = is_diseased and not is_grass and rng.random() < 0.2
    if has_real_lesions:
        cutout = px.pick(rng, materials.spotted_leaves[px.weighted(rng, _SPOTTED_SHARES)])
    else:
        cutout = px.pick(rng, materials.healthy_leaves[source])
    angle = rng.uniform(0, 2 * math.pi)
    layer = scene.layer(cutout, centre, length * (rng.uniform(1.5, 4) if is_grass else 1), angle)
    if layer is None:
        return
    if has_real_lesions:
        shift = px.varied(rng, px.pick(rng, GREENS)) - px.mean_colour(layer.pixels, layer.mask)
        layer.pixels = cv2.add(layer.pixels, (*(shift * rng.uniform(0, 0.8)), 0))
    elif rng.random() < 0.7:
        colours = px.weighted(rng, {"green": 14, "yellow": 1.2 * is_diseased + 0.3, "purple": 0.3})
        palette = {"green": GREENS, "yellow": disease.YELLOWS, "purple": disease.PURPLES}[colours]
        layer.pixels = disease.recoloured(rng, layer.pixels, layer.mask, palette)
    layer.pixels = disease.weathered(rng, layer.pixels, layer.mask)
    if is_diseased and not has_real_lesions:
        axis = angle if is_grass else None
        layer.pixels, layer.lesions = disease.infected(
            rng, materials, layer.pixels, layer.mask, axis
        )
    if rng.random() < 0.08:
        scene.pierce(layer)
    scene.paste(layer, is_leaf=True)


if __name__ == "__main__":
    run_command(make_dataset, __doc__)
