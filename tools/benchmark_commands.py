"""Time and peak memory of each command, from a cold start. Linux only.

    python tools/benchmark_commands.py sizes MODEL DATA [--photos 100]
    python tools/benchmark_commands.py large [--photos 10000]

`sizes` runs each on so many photos of DATA, and on ten times as many; DATA's photos recur if it has
fewer. Its last column is the same work as calls in one Python process.
`large` trains on photos of 12 MP with spots of 20 px: 50 synthetic ones, linked over and over.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import detect


def cost(*arguments: object) -> str:
    started = time.perf_counter()
    command = [sys.executable, "-m", "detect", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    failure = f" (exit {os.waitstatus_to_exitcode(status)})" if status else ""
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e3:,.0f} MB{failure}"


def sizes(options: argparse.Namespace, folder: Path) -> None:
    source, model, rows, warm = detect.load_dataset(options.data), options.model, {}, {}
    for count in (options.photos, 10 * options.photos):
        recurring = itertools.islice(itertools.cycle(source.photos), count)
        photos = (replace(photo, split=None) for photo in recurring)
        data = detect.convert(source.with_photos(photos), folder / str(count), "voc").path
        commands = {
            "check --out": ["check", data, "--out"],
            "split": ["split", data, "--out"],
            "convert": ["convert", data, "--to", "coco"],
            "train --steps 20": ["train", data, "--config", "lite", "--steps", 20, "--out"],
            "predict": ["predict", model, data, "--out"],
            "measure": ["measure", model, data, "--out"],
            "evaluate": ["evaluate", data, "--model", model, "--split", "all"],
            "compare, 2 models": ["compare", data, model, model, "--split", "all", "--out"],
        }
        calls = {
            "check --out": partial(detect.check, data),
            "split": partial(detect.split, data),
            "convert": partial(detect.convert, data, to="coco"),
            "train --steps 20": partial(detect.train, data, "lite", steps=20),
            "predict": partial(detect.predict, model, data),
            "measure": partial(detect.measure, model, data),
            "evaluate": lambda out, data=data: detect.evaluate(data, model, split="all"),
            "compare, 2 models": partial(detect.compare, data, [model, model], split="all"),
        }
        for number, (name, arguments) in enumerate(commands.items()):
            out = [folder / f"out-{count}-{number}"] * (name != "evaluate")
            rows.setdefault(name, []).append(cost(*arguments, *out))
            warm.setdefault(name, []).append(
                partial(calls[name], out=folder / f"python-{count}-{number}")
            )
    rows["explain, 1 photo"] = [
        cost("explain", model, source.photos[0].path, "--out", folder / "maps")
    ]
    rows["export"] = [cost("export", model, "--out", folder / "model.onnx")]
    for name, both in warm.items():  # last, since a child's peak memory starts from its parent's
        seconds = (timeit.timeit(call, "gc.enable()", number=1) for call in both)
        rows[name].append(", ".join(f"{value:.1f}" for value in seconds) + " s")
    for name, cells in rows.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


def large(options: argparse.Namespace, folder: Path) -> None:
    rng, spots = np.random.default_rng(0), []
    for number in range(50):
        colours = rng.integers(40, 200, (24, 32, 3), dtype=np.uint8)
        image = Image.fromarray(colours).resize((4000, 3000))
        spots.append([(x, y, x + 20, y + 20) for x, y in rng.integers(0, 2900, (30, 2)).tolist()])
        for box in spots[-1]:
            ImageDraw.Draw(image).ellipse(box, "brown")
        image.save(folder / f".{number}.jpg")
    rows = ["filename,split,class,xmin,ymin,xmax,ymax"]
    for number in range(options.photos):
        original, split = (number, "val") if number < 10 else (10 + number % 40, "train")
        os.link(folder / f".{original}.jpg", folder / f"{number}.jpg")
        rows += (f"{number}.jpg,{split},spot,{','.join(map(str, box))}" for box in spots[original])
    (folder / "labels.csv").write_text("\n".join(rows))
    taken = cost("train", folder, "--config", "lite", "--steps", 150, "--out", folder / "run")
    print("train --config lite --steps 150:", taken)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    verbs = parser.add_subparsers(required=True)
    for run, photos in ((sizes, 100), (large, 10_000)):
        verb = verbs.add_parser(run.__name__)
        verb.set_defaults(run=run)
        verb.add_argument("--photos", type=int, default=photos)
    verbs.choices["sizes"].add_argument("model")
    verbs.choices["sizes"].add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.run(options, Path(folder))


if __name__ == "__main__":
    main()
