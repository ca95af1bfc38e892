"""Whether pruning, or the choice of the best model, costs `lite` accuracy on further photos.

    python tools/ablate_pruning.py DATA --out DIR [--steps 700]

A third of the training photos are set aside as further photos of the same source. Each run's best
and last models are scored on those, on `val` and on `test`, with intervals from resampling photos.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import detect

VARIANTS = {"pruned": {}, "whole": {"inner_share": 1}}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=700)
    options = parser.parse_args()
    data = detect.load_dataset(options.data)
    train = data.split("train").photos
    aside = {photo.name: photo for photo in random.Random(0).sample(train, len(train) // 3)}
    data = data.with_photos(photo for photo in data.photos if photo.name not in aside)
    further = data.with_photos(replace(photo, split="test") for photo in aside.values())
    held_out = {"val": (data, "val"), "test": (data, "test"), "further": (further, "test")}

    for name, settings in VARIANTS.items():
        config, run = (
            detect.load_config("lite").changed(weights="imagenet", int8=False, **settings),
            options.out / name,
        )
        detect.train(data, config, steps=options.steps, out=run, resume=run.exists())
        models = [run / "best.safetensors", run / "last.safetensors"]
        for title, (photos, split) in held_out.items():
            table = detect.compare(photos, models, split=split).table()
            print(f"{name} on {title}\n{table.filter(like='ap50').round(3)}", flush=True)


if __name__ == "__main__":
    main()
