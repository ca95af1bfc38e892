"""AP50 over any lesion against the number of labelled photos, from `lesions` and from ImageNet.

    python tools/benchmark_few_photos.py DATA... --out DIR [--photos 0 10] [--draws 3] [--split val]

Each run is `lite` for `--minutes`, on a seeded draw from the train split. Results are added to
DIR/results.csv, and those already there aren't run again. DIR/few-photos.png plots their means.
"""

import argparse
import itertools
import random
import tempfile
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import detect

STARTS = {"lesions": "lesions", "ImageNet": "imagenet"}
KEYS = ["data", "start", "photos", "draw"]
EVERY_PHOTO = -1


def drawn(data: detect.Dataset, count: int, seed: int) -> detect.Dataset:
    """A user labels diseased photos first, and has no splits."""
    if count == EVERY_PHOTO:
        return data
    diseased = [photo for photo in data.split("train").photos if photo.boxes]
    return data.with_photos(random.Random(seed).sample(diseased, count))


def ap50(data: detect.Dataset, start: str, count: int, seed: int, run: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model = detect.load_model("lesions")
        if count:
            config = detect.load_config("lite").changed(weights=STARTS[start], seed=seed)
            model = detect.train(drawn(data, count, seed), config, minutes=run.minutes, out=folder)
        return detect.evaluate(data, model, split=run.split, any_lesion=True).uncapped_ap50


def plot(results: pd.DataFrame, path: Path) -> None:
    order = sorted(set(results["photos"]), key=lambda count: (count == EVERY_PHOTO, count))
    figure = Figure(figsize=(3.2 * results["data"].nunique(), 3), layout="constrained")
    panels = figure.subplots(1, results["data"].nunique(), sharey=True, squeeze=False)[0]
    for panel, (name, rows) in zip(panels, results.groupby("data", sort=False), strict=True):
        for start, runs in rows.groupby("start", sort=False):
            means = runs.groupby(runs["photos"].map(order.index))["ap50"].mean()
            panel.plot(means.index, means, marker="o", label=f"from {start}")
        labels = ["all" if count == EVERY_PHOTO else str(count) for count in order]
        panel.set(title=name, xlabel="labelled photos", ylim=(0, 1))
        panel.set_xticks(range(len(order)), labels)
    panels[0].set_ylabel("AP50 over any lesion")
    panels[0].legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, nargs="+", default=[0, 5, 10, 30, 100, EVERY_PHOTO])
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--split", default="test")
    run = parser.parse_args()
    run.out.mkdir(parents=True, exist_ok=True)
    table = run.out / "results.csv"
    rows = pd.read_csv(table).to_dict("records") if table.exists() else []
    for path in run.data:
        data = detect.load_dataset(path)
        for start, count, seed in itertools.product(run.starts, run.photos, range(run.draws)):
            key = dict(zip(KEYS, (path.name, start, count, seed), strict=True))
            is_pointless = count == 0 and (seed or start != "lesions")
            if not (is_pointless or any(key.items() <= row.items() for row in rows)):
                rows.append(key | {"ap50": round(ap50(data, start, count, seed, run), 3)})
                print(rows[-1], flush=True)
                pd.DataFrame(rows).to_csv(table, index=False)
    plot(pd.DataFrame(rows), run.out / "few-photos.png")


if __name__ == "__main__":
    main()
