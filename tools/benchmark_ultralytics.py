"""Us and Ultralytics in turn, on one machine, on the same photos and all cores, both scored by our harness.

    python tools/benchmark_ultralytics.py accuracy DATA --out DIR [--minutes 2.5 10] [--peer-minutes 10]
    python tools/benchmark_ultralytics.py speed MODEL PHOTOS [--also MODEL]

`accuracy` writes our runs, results.csv, and a plot of AP against training time and latency.
`speed` times folder in, CSV out, on PHOTOS and on 12 MP JPEGs made from them.
Ultralytics (AGPL) is an optional extra: pip install ".[yolo]".
Give --peer-model yolo26n.pt for its COCO weights, which it then downloads; a .yaml name starts from random ones.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import detect

ROUNDS = 3  # of taking turns, since a machine's speed drifts
PEER_RECIPES = {
    "defaults": {},
    "tuned": {
        "batch": 8,
        "nbs": 8,
        "warmup_epochs": 0.5,
        "mosaic": 0,
        "flipud": 0.5,
        "scale": 0.25,
        "hsv_s": 0.2,
    },
}


def ask_peer(folder: Path, verb: str, **arguments: Any) -> dict[str, Any]:
    request = folder / "request.json"
    request.write_text(json.dumps({"verb": verb, **arguments}, default=str))
    worker = Path(__file__).with_name("ultralytics_worker.py")
    subprocess.run([sys.executable, worker, request], check=True, stdout=sys.stderr)
    return json.loads(request.read_text())


def our_seconds(model: detect.Model, photos: Path, out: Path) -> float:
    """Folder in, CSV out, after a pass that warms the model up, as the peer's first photo does."""
    few = out / "few"
    few.mkdir(parents=True, exist_ok=True)
    first = next(photos.iterdir())
    for number in range(2):
        (few / f"{number}{first.suffix}").write_bytes(first.read_bytes())
    detect.predict(model, few, out, draw=False)
    started = time.perf_counter()
    detect.predict(model, photos, out, draw=False)
    return time.perf_counter() - started


def accuracy(options: argparse.Namespace, folder: Path) -> None:
    data = detect.load_dataset(detect.convert(options.data, folder / "data", "yolo").path)
    photos, found, rows = folder / "data/images/test", folder / "found.csv", []

    def record(
        name: str, train_seconds: float, predict_seconds: float, scores: detect.Evaluation
    ) -> None:
        latency = 1000 * predict_seconds / scores.photos
        rows.append(
            {
                "model": name,
                "minutes": train_seconds / 60,
                "ms": latency,
                "ap50": scores.ap50,
                "ap": scores.ap,
            }
        )
        options.out.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_csv(options.out / "results.csv", index=False)

    for config in options.configs:
        for minutes in options.minutes:
            started = time.perf_counter()
            model = detect.train(
                data,
                config,
                minutes=minutes,
                out=options.out / f"{config}-{minutes:g}",
                device="cpu",
            )
            took = time.perf_counter() - started
            record(
                config,
                took,
                our_seconds(model, photos, folder / "out"),
                detect.evaluate(data, model),
            )
    weights = "random weights" if options.peer_model.endswith(".yaml") else "pretrained"
    for recipe in options.peer_recipes:
        for minutes in options.peer_minutes:
            size = options.peer_size
            trained = ask_peer(
                folder,
                "train",
                model=options.peer_model,
                data=folder / "data/data.yaml",
                minutes=minutes,
                size=size,
                recipe=PEER_RECIPES[recipe],
            )
            exported = ask_peer(folder, "export", model=trained["weights"], size=size, batch=1)
            timed = ask_peer(
                folder,
                "predict",
                **exported,
                source=photos,
                out=found,
                size=size,
                batch=1,
                min_score=0.001,
            )
            name = f"{Path(options.peer_model).stem} ({recipe}, {weights})"
            record(
                name, trained["seconds"], timed["seconds"], detect.evaluate(data, detections=found)
            )
    print(pd.DataFrame(rows).round(3).to_string(index=False))
    plot(pd.DataFrame(rows), options.out / "results.png")


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for axis, (column, label) in zip(
        axes, {"minutes": "Training, minutes", "ms": "ms a photo"}.items(), strict=True
    ):
        for name, own in results.groupby("model", sort=False):
            axis.plot(own[column], own["ap50"], "o-", label=name)
        axis.set(xlabel=label, xlim=(0, 1.1 * results[column].max()), ylim=(0, 1))
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("Test AP50")
    axes[0].legend()
    figure.savefig(path, dpi=120)


def speed(options: argparse.Namespace, folder: Path) -> None:
    large = folder / "12mp"
    large.mkdir()
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(options.photos.iterdir())[:8]):
        pixels = np.asarray(Image.fromarray(detect.read_photo(path)[0]).resize((4000, 3000)))
        grain = rng.integers(
            -6, 7, (3000, 4000, 1), dtype=np.int16
        )  # brings the file to a phone's 3 to 4 MB
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(
            large / f"{number}.jpg", quality=92
        )
        for copy in range(5):
            (large / f"{number}-{copy}.jpg").write_bytes((large / f"{number}.jpg").read_bytes())
    print(
        f"12 MP files: {statistics.mean(path.stat().st_size for path in large.iterdir()) / 1e6:.1f} MB each"
    )

    for photos, size in ((options.photos, 320), (large, 640)):
        count, seconds = len(list(photos.iterdir())), defaultdict(list)
        exports = {}
        for batch in (1, 8):  # each export has the same name
            exported = ask_peer(folder, "export", model=options.peer_model, size=size, batch=batch)[
                "model"
            ]
            exports[batch] = shutil.move(
                folder / exported, folder / f"{size}-{batch}_openvino_model"
            )
        for _ in range(ROUNDS):
            for batch, exported in exports.items():
                settings = {
                    "out": folder / "found.csv",
                    "size": size,
                    "batch": batch,
                    "min_score": 0.25,
                }
                seconds[batch].append(
                    ask_peer(folder, "predict", model=exported, source=photos, **settings)[
                        "seconds"
                    ]
                )
            for name in (options.model, *options.also):
                seconds[name].append(
                    our_seconds(detect.load_model(name, device="cpu"), photos, folder / "out")
                )
        rates = {name: count / statistics.median(own) for name, own in seconds.items()}
        for name, own in seconds.items():
            label = f"the peer at {size} px, batch {name}" if name in exports else name
            rate = f"{rates[name]:.1f} photos/s ({count / max(own):.0f} to {count / min(own):.0f})"
            print(
                f"{photos.name}: {label} {rate}, {rates[name] / max(rates[1], rates[8]):.2f} times the peer's best"
            )

    photo = next(options.photos.iterdir())
    for name in (options.model, *options.also):
        command = [sys.executable, "-m", "detect", "predict", name, photo, "--out", folder / "cold"]
        model, cold, warm = detect.load_model(name, device="cpu"), [], []
        for _ in range(3):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            cold.append(time.perf_counter() - started)
        for _ in range(30):
            started = time.perf_counter()
            model.predict(photo)
            warm.append(1000 * (time.perf_counter() - started))
        print(
            f"one photo: {name} {statistics.median(cold):.2f} s cold, {statistics.median(warm):.1f} ms warm"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer-model", default="yolo26n.yaml")
    verbs = parser.add_subparsers(required=True)
    verb = verbs.add_parser("accuracy")
    verb.set_defaults(run=accuracy)
    verb.add_argument("data", type=Path, help="with train, val and test splits")
    verb.add_argument("--out", type=Path, required=True)
    verb.add_argument("--configs", nargs="*", default=["lite"])
    verb.add_argument("--minutes", type=float, nargs="+", default=[2.5, 10])
    verb.add_argument("--peer-minutes", type=float, nargs="+", default=[10])
    verb.add_argument("--peer-recipes", nargs="*", choices=PEER_RECIPES, default=list(PEER_RECIPES))
    verb.add_argument("--peer-size", type=int, default=320)
    verb = verbs.add_parser("speed")
    verb.set_defaults(run=speed)
    verb.add_argument("model")
    verb.add_argument(
        "photos",
        type=lambda text: Path(text).resolve(),
        help="a folder of small photos, and only those",
    )
    verb.add_argument("--also", nargs="*", default=[], help="more of our models")
    options = parser.parse_args()
    if Path(options.peer_model).exists():
        options.peer_model = str(Path(options.peer_model).resolve())
    with tempfile.TemporaryDirectory() as folder:
        options.run(options, Path(folder))


if __name__ == "__main__":
    main()
