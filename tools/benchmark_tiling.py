"""Test leaves one by one, and the same leaves pasted off-grid into 12 MP sheets that are tiled.

python tools/benchmark_tiling.py DATA MODEL [--split test]
"""

import argparse
import csv
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import detect

SHEET = (4000, 3000)
MAX_GAP = 24


def write_sheets(leaves: detect.Dataset, folder: Path) -> None:
    rng = np.random.default_rng(0)
    cell = np.max([photo.size for photo in leaves.photos], axis=0) + MAX_GAP
    columns, lines = SHEET // cell
    order = rng.permutation(len(leaves))
    with open(folder / "labels.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "class", "xmin", "ymin", "xmax", "ymax"])
        for start in range(0, len(order), columns * lines):
            sheet, name = Image.new("RGB", SHEET, (150, 145, 150)), f"sheet-{start}.png"
            for slot, index in enumerate(order[start : start + columns * lines]):
                photo = leaves.photos[index]
                on_grid = cell * (slot % columns, slot // columns)
                corner = (on_grid + rng.integers(MAX_GAP, size=2)).tolist()
                sheet.paste(Image.fromarray(detect.read_photo(photo.path)[0]), tuple(corner))
                boxes = zip(photo.boxes.labels, photo.boxes.shifted(*corner).xyxy, strict=True)
                writer.writerows([name, label, *box] for label, box in boxes)
            sheet.save(folder / name, compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("model")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    leaves = detect.load_dataset(options.data).split(options.split)
    tile = round(np.median([math.sqrt(math.prod(photo.size)) for photo in leaves.photos]))
    with tempfile.TemporaryDirectory() as folder:
        write_sheets(leaves, Path(folder))
        flags = ["--model", options.model, "--tile", str(tile), "--json"]
        command = [sys.executable, "-m", "detect", "evaluate", folder, *flags]
        started = time.perf_counter()
        tiled = json.loads(subprocess.check_output(command))
        seconds = time.perf_counter() - started
    units_a_gigabyte = 1e9 if sys.platform == "darwin" else 1e6
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / units_a_gigabyte
    single = detect.evaluate(leaves, options.model, split="all", keep_copies=True)
    print(
        f"AP50 without COCO's cap: one by one {single.uncapped_ap50:.3f}, "
        f"tiled {tiled['uncapped_ap50']:.3f}"
    )
    print(f"{tiled['photos']} sheets in {seconds:.1f} s, at a peak of {peak:.2f} GB")


if __name__ == "__main__":
    main()
