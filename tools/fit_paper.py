"""Whether `paper` can learn at all: fit it to a handful of photos, and score it on those.

    python tools/fit_paper.py DATA --out DIR [--photos 4] [--side 96] [--enlarge 1]
        [--steps 500] [--adamw RATE]

Its network is unchanged, and so is its optimiser unless `--adamw` is given. To fit a CPU, it gets
the middle of each photo, in batches of two and without augmentation. `--enlarge` shows the network
that piece several times as large.
"""

import argparse
import logging
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import detect
from detect.core import geometry

LEAST_BOXES = 2


def middles(data: detect.Dataset, count: int, side: int, folder: Path) -> detect.Dataset:
    """The central squares of `count` training photos that show a few lesions there."""
    folder.mkdir(parents=True, exist_ok=True)
    photos = data.split("train").photos
    pieces = []
    for photo in random.Random(0).sample(photos, len(photos)):
        left, top = (np.subtract(photo.size, side) // 2).tolist()
        boxes = photo.boxes.shifted(-left, -top)
        visible = geometry.area(geometry.clipped(boxes.xyxy, (side, side)))
        boxes = boxes[visible > geometry.area(boxes.xyxy) / 2].clipped((side, side))
        if len(boxes) >= LEAST_BOXES:
            path = folder / f"{len(pieces)}.png"
            pixels = detect.read_photo(photo.path)[0]
            Image.fromarray(pixels[top : top + side, left : left + side]).save(path)
            pieces.append(replace(photo, name=path.name, path=path, size=(side, side), boxes=boxes))
        if len(pieces) == count:
            break
    return data.with_photos(pieces)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=4)
    parser.add_argument("--side", type=int, default=96, help="at the network; a multiple of 32")
    parser.add_argument("--enlarge", type=int, default=1)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--adamw", type=float, metavar="RATE", help="in place of its SGD")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("detect").setLevel("INFO")
    data = detect.load_dataset(options.data)
    side = options.side // options.enlarge
    pieces = middles(data, options.photos, side, options.out / "photos")
    config = detect.load_config("paper").changed(
        input_size=options.side, crop_size=options.side, batch_size=2, augmentation="none"
    )
    if options.adamw:
        config = config.changed(optimizer="adamw", learning_rate=options.adamw)
    model = detect.train(pieces, config, steps=options.steps, out=options.out / "run")
    boxes, ap50 = (
        sum(len(photo.boxes) for photo in pieces.photos),
        model.info.training["train_ap50"],
    )
    print(f"AP50 {ap50:.3f} on the {boxes} boxes of the {len(pieces)} photos that it was fitted to")


if __name__ == "__main__":
    main()
