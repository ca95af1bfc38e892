"""How good a model's outlines are, and how much memory many of them take.

    python tools/benchmark_outlines.py iou MODEL DATA [--split val]
    python tools/benchmark_outlines.py area MODEL DATA [--split test] [--mask-class 1=leaf ...]
    python tools/benchmark_outlines.py memory MODEL [--outlines 2000] [--size 8000 6000]

`iou` gives the true lesions' boxes to the mask head, the colour rule and the inscribed ellipse.
`area` is Lin's concordance of `measure`'s percent of leaf area with that of the labels' own pixels;
DATA needs outlined leaves.
`memory` is the peak of whole processes (Linux only) on a photo of drawn spots: one that outlines
their known boxes and draws them, and the commands, which outline what the model itself finds there.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark_commands import cost
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

import detect
from detect.core import geometry
from detect.core.geometry import Size
from detect.core.run_lengths import union_area
from detect.measuring.agreement import agreement
from detect.measuring.lesions import outlined_by_colour


def iou(options: argparse.Namespace) -> None:
    model, data, rows = outline_model(options.model), labelled_photos(options), []
    for photo in data.photos:
        truth = photo.boxes[photo.boxes.outlined & ~photo.boxes.crowd].without_classes(data.organs)
        pixels, bare = detect.read_photo(photo.path)[0], truth.replace(outlines=None)
        candidates = {
            "mask head": model.outline(pixels, bare).outlines,
            "colour rule": outlined_by_colour(pixels, bare).outlines,
            "inscribed ellipse": [inscribed_ellipse(box) for box in bare.xyxy],
        }
        for row, true_outline in enumerate(truth.outlines):
            overlaps = {
                means: outline_iou(outlines[row], true_outline, photo.size)
                for means, outlines in candidates.items()
            }
            rows.append(overlaps | {"side": max(geometry.extents(truth.xyxy[row]))})
    table = pd.DataFrame(rows)
    sizes = pd.cut(table.pop("side"), [0, 16, 64, np.inf]).rename("long side, px")
    print(f"Mean IoU of {len(table):,} lesions on {len(data):,} photos, given their boxes:")
    print(table.mean().round(3).to_string())
    print(table.groupby(sizes, observed=True).mean().round(3).to_string())


def inscribed_ellipse(box: np.ndarray) -> detect.Outline:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    shares = (np.stack([np.cos(angles), np.sin(angles)], axis=1) + 1) / 2
    return detect.Outline([box[:2] + shares * geometry.extents(box)])


def outline_iou(found: detect.Outline | None, truth: detect.Outline, size: Size) -> float:
    return float(coco_mask.iou([found.rle(size)], [truth.rle(size)], [0])[0, 0]) if found else 0.0


def area(options: argparse.Namespace) -> None:
    data = labelled_photos(options)
    model, ours, theirs = detect.load_model(options.model, device="cpu"), [], []
    for photo in data.photos:
        outlined = photo.boxes[photo.boxes.outlined]
        if not len(outlined.of_classes(data.organs)):
            continue
        lesion_area, leaf_area = (
            union_area(outline.rle(photo.size) for outline in part.outlines)
            for part in (outlined.without_classes(data.organs), outlined)
        )
        theirs.append(100 * lesion_area / leaf_area)
        ours.append(detect.measure(model, photo.path, draw=False).table()["percent_leaf_area"][0])
    if not theirs:
        sys.exit(f"{options.data} has no outlined leaves; name their value with --mask-class")
    percents = np.array(ours, float)
    result = agreement("percent_leaf_area", "labels", np.nan_to_num(percents), np.array(theirs))
    print(
        f"Percent of leaf area on {len(theirs)} photos: concordance {result.concordance:.3f}, "
        f"bias {result.bias:+.2f} points; {np.isnan(percents).sum()} got no figure, and count as 0"
    )


def memory(options: argparse.Namespace) -> None:
    # A child's peak starts from its parent's, so this process holds neither photo nor model.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        photo = Path(folder, "spots.jpg")
        boxes = pool.submit(draw_spots, photo, tuple(options.size), options.outlines).result()
        outlining = pool.submit(outline_spots, options.model, photo, boxes, options.tile)
        count, megabytes = outlining.result()
        print(f"Model.outline, drawn: {count:,} outlines, {megabytes:,.0f} MB")
        for verb, flags, table in (
            ("predict", ["--masks"], "detections.csv"),
            ("measure", [], "lesions.csv"),
        ):
            out = Path(folder, verb)
            taken = cost(verb, options.model, photo, "--tile", options.tile, *flags, "--out", out)
            count = len(pd.read_csv(out / table).dropna(subset="class")) if out.exists() else 0
            print(f"lesion {' '.join([verb, *flags])}: {count:,} outlines, {taken}")


def draw_spots(path: Path, size: Size, count: int) -> np.ndarray:
    """A green leaf that overfills the photo, with brown spots on a jittered grid; their boxes."""
    rng = np.random.default_rng(0)
    shades = rng.integers(-12, 13, (24, 32, 1)) + (70, 125, 50)
    image = Image.fromarray(shades.astype(np.uint8)).resize(size)
    columns = math.ceil(math.sqrt(count * size[0] / size[1]))
    cell = np.divide(size, (columns, math.ceil(count / columns)))
    places = np.stack(np.divmod(np.arange(count), columns)[::-1], axis=1)
    corners = (places + rng.uniform(0.1, 0.4, (count, 2))) * cell
    boxes = np.hstack([corners, corners + rng.uniform(0.3, 0.5, (count, 2)) * cell])
    for box in boxes.tolist():
        ImageDraw.Draw(image).ellipse(box, (105, 65, 30), outline=(190, 170, 50), width=4)
    image.save(path, quality=92)
    return boxes


def outline_spots(name: str, photo: Path, boxes: np.ndarray, tile: int) -> tuple[int, float]:
    """How many outlines there were, and this process's peak in MB."""
    model = outline_model(name)
    spots = detect.Detections(boxes, [model.classes[-1]] * len(boxes), np.ones(len(boxes)))
    found = model.outline(detect.read_photo(photo)[0], spots, tile=tile)
    model.prediction(photo, found).draw()
    return int(found.outlined.sum()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def outline_model(name: str) -> detect.Model:
    model = detect.load_model(name, device="cpu")
    if not (isinstance(model, detect.Model) and model.info.has_outlines):
        sys.exit(f"{name} has no mask head")
    return model


def labelled_photos(options: argparse.Namespace) -> detect.Dataset:
    mask_classes = dict(pair.split("=", 1) for pair in options.mask_class)
    data = detect.load_dataset(options.data, mask_classes=mask_classes).split(options.split)
    if not data.has_outlines:
        sys.exit(f"{options.data} has no outlines")
    return data


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    verbs = parser.add_subparsers(required=True)
    for run, split in ((iou, "val"), (area, "test"), (memory, None)):
        verb = verbs.add_parser(run.__name__)
        verb.set_defaults(run=run)
        verb.add_argument("model")
        if split:
            verb.add_argument("data", type=Path)
            verb.add_argument("--split", default=split)
            verb.add_argument("--mask-class", action="append", default=[], metavar="VALUE=CLASS")
    verb = verbs.choices["memory"]
    verb.add_argument("--outlines", type=int, default=2000)
    verb.add_argument("--size", type=int, nargs=2, default=[8000, 6000])
    verb.add_argument("--tile", type=int, default=640)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
