"""Us and Ultralytics in turn, on one machine, with the same photos and all cores.

    python tools/benchmark_ultralytics.py accuracy DATA --out DIR [--minutes 2.5 10]
    python tools/benchmark_ultralytics.py speed MODEL PHOTOS [--also MODEL]
    python tools/benchmark_ultralytics.py outlines MODEL PHOTOS [--peer-size 320]

`accuracy` scores both with our harness. It writes our runs, results.csv, and a plot of AP against
training time and latency.
`speed` times folder in, CSV out, on PHOTOS and on 12 MP JPEGs made from them.
`outlines` times folder in, outlines out, beside YOLO26n-seg. A mask's cost doesn't depend on the
weights, but their number does: so the peer's threshold is set to give as many as we give, and with
random weights it also gets our number of classes. Both counts are printed.

Ultralytics (AGPL) is an optional extra: pip install ".[yolo]". `--peer-model yolo26n.pt` downloads
its COCO weights; a .yaml name has random ones.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import detect

PEER = "the peer"


def ask_peer(folder: Path, verb: str, **arguments: Any) -> dict[str, Any]:
    request = folder / "request.json"
    request.write_text(json.dumps({"verb": verb, **arguments}, default=str))
    worker = Path(__file__).with_name("ultralytics_worker.py")
    subprocess.run([sys.executable, worker, request], check=True, stdout=sys.stderr)
    return json.loads(request.read_text())


def peer_exports(folder: Path, model: str, size: int) -> dict[int, Path]:
    """For OpenVINO, by batch size."""
    exports = {batch: folder / f"{size}-{batch}_openvino_model" for batch in (1, 8)}
    for batch, target in exports.items():
        exported = ask_peer(folder, "export", model=model, size=size, batch=batch)["model"]
        shutil.move(folder / exported, target)  # each export has the same name
    return exports


def timed_predict(
    model: detect.Model, photos: Path, out: Path | None = None
) -> tuple[float, detect.Predictions]:
    """Into a CSV in `out`, or else into outlines. Like the peer, it warms up on the first photo."""
    predict = partial(detect.predict, model, out=out, draw=False, keep=out is None)
    first = next(photos.iterdir())
    with tempfile.TemporaryDirectory() as few:
        # Several photos run in a pool, for which the model is compiled anew.
        for number in range(2):
            shutil.copyfile(first, Path(few, f"{number}{first.suffix}"))
        predict(few)
    started = time.perf_counter()
    predictions = predict(photos)
    return time.perf_counter() - started, predictions


def first_pass(model: str, photos: Path) -> float:
    """The seconds of `timed_predict` in a new process, which has only the cache on disk."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_seconds_to_outline, model, photos).result()


def _seconds_to_outline(model: str, photos: Path) -> float:
    return timed_predict(detect.load_model(model, device="cpu"), photos)[0]


def print_rates(photos: Path, seconds: Mapping[str, list[float]]) -> None:
    count = len(list(photos.iterdir()))
    rates = {name: count / statistics.median(rounds) for name, rounds in seconds.items()}
    best_peer = max(rate for name, rate in rates.items() if name.startswith(PEER))
    for name, rounds in seconds.items():
        print(
            f"{photos.name}: {name}: {rates[name]:.1f} photos/s "
            f"({count / max(rounds):.0f} to {count / min(rounds):.0f}), "
            f"{rates[name] / best_peer:.2f} times the peer's best"
        )


def accuracy(options: argparse.Namespace, folder: Path) -> None:
    boxed = detect.load_dataset(options.data)
    boxed = boxed.with_photos(
        replace(photo, boxes=photo.boxes.replace(outlines=None)) for photo in boxed.photos
    )
    data = detect.load_dataset(detect.convert(boxed, folder / "data", "yolo").path)
    photos, found, rows = folder / "data/images/test", folder / "found.csv", []

    def record(name: str, training: float, predicting: float, scores: detect.Evaluation) -> None:
        times = {"minutes": training / 60, "ms": 1000 * predicting / scores.photos}
        rows.append({"model": name, **times, "ap50": scores.ap50, "ap": scores.ap})
        options.out.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows).to_csv(options.out / "results.csv", index=False)

    for config, minutes in itertools.product(options.configs, options.minutes):
        started, run = time.perf_counter(), options.out / f"{config}-{minutes:g}"
        model = detect.train(data, config, minutes=minutes, out=run, device="cpu")
        training = time.perf_counter() - started
        predicting, _ = timed_predict(model, photos, folder / "out")
        record(config, training, predicting, detect.evaluate(data, model))

    peer_model = options.peer_model or "yolo26n.yaml"
    weights = "random weights" if peer_model.endswith(".yaml") else "pretrained"
    ask = partial(ask_peer, folder, size=options.peer_size)
    tuned = {"batch": 8, **detect.load_config("yolo").training.ultralytics}
    for recipe, minutes in itertools.product(options.peer_recipes, options.peer_minutes):
        trained = ask(
            "train",
            model=peer_model,
            data=folder / "data/data.yaml",
            minutes=minutes,
            recipe=tuned if recipe == "tuned" else {},
        )
        exported = ask("export", model=trained["weights"], batch=1)
        timed = ask("predict", **exported, source=photos, out=found, batch=1, min_score=0.001)
        name = f"{Path(peer_model).stem} ({recipe}, {weights})"
        record(name, trained["seconds"], timed["seconds"], detect.evaluate(data, detections=found))
    print(pd.DataFrame(rows).round(3).to_string(index=False))
    plot(pd.DataFrame(rows), options.out / "results.png")


def plot(results: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    labels = {"minutes": "Training, minutes", "ms": "ms a photo"}
    for axis, (column, label) in zip(axes, labels.items(), strict=True):
        for name, runs in results.groupby("model", sort=False):
            axis.plot(runs[column], runs["ap50"], "o-", label=name)
        axis.set(xlabel=label, xlim=(0, 1.1 * results[column].max()), ylim=(0, 1))
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("Test AP50")
    axes[0].legend()
    figure.savefig(path, dpi=120)


def speed(options: argparse.Namespace, folder: Path) -> None:
    names, large = (options.model, *options.also), folder / "12mp"
    write_large_photos(options.photos, large)
    for photos, size in ((options.photos, options.peer_size), (large, 640)):
        exports = peer_exports(folder, options.peer_model or "yolo26n.yaml", size)
        ask = partial(ask_peer, folder, source=photos, size=size, out=folder / "found.csv")
        seconds = defaultdict(list)
        for _ in range(options.rounds):
            for batch, exported in exports.items():
                timed = ask("predict", model=exported, batch=batch, min_score=0.25)
                seconds[f"{PEER} at {size} px, batch {batch}"].append(timed["seconds"])
            for name in names:
                model = detect.load_model(name, device="cpu")
                seconds[name].append(timed_predict(model, photos, folder / "out")[0])
        print_rates(photos, seconds)

    photo = next(options.photos.iterdir())
    for name in names:
        command = [sys.executable, "-m", "detect", "predict", name, photo, "--out", folder / "cold"]
        run_cold = partial(subprocess.run, command, check=True, capture_output=True)
        run_warm = partial(detect.load_model(name, device="cpu").predict, photo)
        cold = statistics.median(timeit.repeat(run_cold, number=1, repeat=options.rounds))
        warm = statistics.median(timeit.repeat(run_warm, number=1, repeat=30))
        print(f"one photo: {name} {cold:.2f} s cold, {1000 * warm:.1f} ms warm")


def write_large_photos(photos: Path, folder: Path) -> None:
    """Six copies each of eight photos at 12 MP, with grain that makes a phone's 3 to 4 MB."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(photos.iterdir())[:8]):
        pixels = np.asarray(Image.fromarray(detect.read_photo(path)[0]).resize((4000, 3000)))
        grain = rng.integers(-6, 7, (3000, 4000, 1), dtype=np.int16)
        image = Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))
        image.save(folder / f"{number}.jpg", quality=92)
        for copy in range(5):
            shutil.copyfile(folder / f"{number}.jpg", folder / f"{number}-{copy}.jpg")
    megabytes = statistics.mean(path.stat().st_size for path in folder.iterdir()) / 1e6
    print(f"12 MP files: {megabytes:.1f} MB each")


def outlines(options: argparse.Namespace, folder: Path) -> None:
    model, photos = detect.load_model(options.model, device="cpu"), options.photos
    if not model.info.has_outlines:
        sys.exit(f"{options.model} has no mask head")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    unprepared = first_pass(options.model, photos)
    _, predictions = timed_predict(model, photos)
    ours = f"{options.model} at {model.info.input_size} px"
    instances = {ours: sum(int(found.detections.outlined.sum()) for found in predictions)}

    ask = partial(ask_peer, folder, source=photos, size=options.peer_size)
    peer_model = options.peer_model or "yolo26n-seg.yaml"
    if peer_model.endswith(".yaml"):
        peer_model = ask("stand_in", model=peer_model, classes=len(model.classes))["model"]
    turns = {}
    for batch, exported in peer_exports(folder, peer_model, options.peer_size).items():
        ask_export = partial(ask, model=exported, batch=batch)
        threshold = ask_export("threshold", instances=instances[ours])
        for kind in ("masks", "polygons"):
            name = f"{PEER} at {options.peer_size} px, batch {batch}, to {kind}"
            turns[name] = partial(ask_export, "segment", polygons=kind == "polygons", **threshold)

    seconds = defaultdict(list)
    for _ in range(options.rounds):
        for name, take_turn in turns.items():
            timed = take_turn()
            seconds[name].append(timed["seconds"])
            instances[name] = timed["instances"]
        seconds[ours].append(timed_predict(model, photos)[0])
        seconds[f"{ours}, a first pass"].append(first_pass(options.model, photos))
    seconds[f"{ours}, a first pass, with nothing compiled before"] = [unprepared]
    print_rates(photos, seconds)
    for name, count in instances.items():
        print(f"{name}: {count / predictions.photos:.1f} instances a photo")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    verbs = parser.add_subparsers(required=True)
    for run in (accuracy, speed, outlines):
        verb = verbs.add_parser(run.__name__)
        verb.set_defaults(run=run)
        verb.add_argument("--peer-model", default="", help="a name, or a .pt file")
        verb.add_argument("--peer-size", type=int, default=320)
        if run is not accuracy:
            verb.add_argument("model")
            verb.add_argument("photos", type=absolute, help="a folder with only small photos")
            verb.add_argument("--rounds", type=int, default=3, help="since speeds drift")
    verbs.choices["speed"].add_argument("--also", nargs="*", default=[], help="more of our models")
    verb, recipes = verbs.choices["accuracy"], ["defaults", "tuned"]
    verb.add_argument("data", type=Path, help="with train, val and test splits")
    verb.add_argument("--out", type=Path, required=True)
    verb.add_argument("--configs", nargs="*", default=["lite"])
    verb.add_argument("--minutes", type=float, nargs="+", default=[2.5, 10])
    verb.add_argument("--peer-minutes", type=float, nargs="+", default=[10])
    verb.add_argument("--peer-recipes", nargs="*", choices=recipes, default=recipes)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if Path(options.peer_model).is_file():  # a copy, since exports land beside it
            options.peer_model = str(shutil.copy(options.peer_model, folder))
        options.run(options, Path(folder))


def absolute(path: str) -> Path:
    return Path(path).resolve()


if __name__ == "__main__":
    main()
