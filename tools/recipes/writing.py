"""Write a recipe's photos with every core, and gather them as a `Dataset`."""

import argparse
import multiprocessing
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

import detect
from detect.core.machine import usable_cores
from tools.recipes import drawn_leaves
from tools.recipes import pixels as px
from tools.recipes.materials import Materials, materials_from
from tools.recipes.pack import Source, read_pack

Labelled = tuple[px.Image, detect.Boxes]
_DRAWN_LEAVES = 600
_FILE = "dataset.pickle"


@dataclass(frozen=True)
class Recipe:
    """`compose` makes a photo; `validate` labels a real val photo, or passes it over with None."""

    label: str
    compose: Callable[[Generator, Materials], Labelled]
    validate: Callable[[Source], Labelled | None]
    composed_val_photos: int


_job: tuple[Recipe, Materials, Path, int]  # inherited by forked workers, and too large to send


def write_dataset(recipe: Recipe, pack: Path, out: Path, count: int, seed: int) -> detect.Dataset:
    """`count` training photos and the val photos, in `out`."""
    global _job
    cv2.setNumThreads(0)  # its thread pool doesn't survive a fork
    out = out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    sources = read_pack(pack)
    materials = materials_from([source for source in sources if source.split == "train"])
    _job = (recipe, materials, out, seed)
    # The threads that made the materials take a lock of OpenCV's as they end, after being joined.
    # A fork at that moment would inherit it locked.
    time.sleep(2)
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(usable_cores(), context) as pool:
        drawn = list(pool.map(_drawn_leaf, range(_DRAWN_LEAVES), chunksize=10))
    for leaves in (materials.leaves, materials.healthy_leaves):
        leaves["grass"] = drawn[::4]
        leaves["drawn"] = [leaf for number, leaf in enumerate(drawn) if number % 4]
    with ProcessPoolExecutor(usable_cores(), context) as pool:
        photos = list(pool.map(_composed, range(count + recipe.composed_val_photos), chunksize=50))
    photos[count:] = [replace(photo, split="val") for photo in photos[count:]]
    for source in sources:
        if source.split == "val" and (labelled := recipe.validate(source)):
            photos.append(
                _written(out / f"{source.dataset}-{source.name}.jpg", labelled, "val", 95)
            )
    return detect.Dataset(root=out, classes=(recipe.label,), photos=tuple(photos))


def run_command(make_dataset: Callable[..., detect.Dataset], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pack", type=Path, help="the folder that tools.recipes.pack wrote")
    parser.add_argument("out", type=Path, help="gets the photos, and dataset.pickle")
    parser.add_argument("--count", type=int, default=30_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    dataset = make_dataset(**vars(arguments))
    (arguments.out / _FILE).write_bytes(pickle.dumps(dataset))
    print(dataset.summary())


def read_dataset(folder: Path) -> detect.Dataset:
    """What a recipe's command wrote."""
    return pickle.loads((folder / _FILE).read_bytes())


def outline_of(mask: px.Mask, left: int = 0, top: int = 0) -> detect.Outline | None:
    """The outer edges of a mask's parts, without the pixels' steps."""
    x, y, width, height = cv2.boundingRect(mask)
    if min(width, height) < 3:
        return None
    doubled = mask[y : y + height, x : x + width].repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(contour) for contour in contours]
    rings = [
        (cv2.approxPolyDP(contour, 1.3, True)[:, 0] + 1) // 2 + (left + x, top + y)
        for contour, area in zip(contours, areas, strict=True)
        if area >= 0.04 * max(areas)
    ]
    rings = [ring for ring in rings if len(ring) >= 3]
    return detect.Outline(rings) if rings else None


def boxes_of(outlines: Sequence[detect.Outline | None], label: str) -> detect.Boxes:
    kept = [outline for outline in outlines if outline]
    return detect.Boxes([outline.bounds for outline in kept], [label] * len(kept), outlines=kept)


def _drawn_leaf(number: int) -> drawn_leaves.Cutout:
    _, materials, _, seed = _job
    rng = np.random.default_rng([seed, number, 1])
    if number % 4 == 0:
        return drawn_leaves.grass_leaf(rng)
    donors = px.pick(rng, list(materials.healthy_leaves.values()))
    return drawn_leaves.broad_leaf(rng, px.pick(rng, donors))


def _composed(number: int) -> detect.Photo:
    recipe, materials, out, seed = _job
    rng = np.random.default_rng([seed, number])
    labelled = recipe.compose(rng, materials)
    return _written(out / f"{number:06}.jpg", labelled, "train", int(rng.integers(60, 97)))


def _written(path: Path, labelled: Labelled, split: str, quality: int) -> detect.Photo:
    pixels, boxes = labelled
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes())
    return detect.Photo(path.name, path, size=pixels.shape[1::-1], boxes=boxes, split=split)
