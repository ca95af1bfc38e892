"""Train `leaves` or `lesions` on what its recipe wrote.

python -m tools.recipes.train NAME RECIPE_OUT RUN --minutes N [--from MODEL]
"""

import argparse
import logging
from pathlib import Path

import torch

import detect
from tools.recipes.writing import read_dataset

INPUT_SIZES = {"leaves": 256, "lesions": 320}


def config_for(name: str) -> detect.Config:
    config = detect.load_config("lite").changed(
        weights="imagenet", input_size=INPUT_SIZES[name], crop_size=256, int8=False
    )
    if torch.cuda.is_available():
        return config.changed(batch_size=48, learning_rate=0.003)
    return config.changed(batch_size=16, fine_tuning_rate=0.6, backbone_rate=0.4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=INPUT_SIZES)
    parser.add_argument("data", type=Path, help="the folder with dataset.pickle")
    parser.add_argument("run", type=Path)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--from", dest="from_model", help="an earlier run, to train it further")
    arguments = parser.parse_args()
    logging.basicConfig(level="INFO", format="%(message)s")
    detect.train(
        read_dataset(arguments.data),
        config_for(arguments.name),
        minutes=arguments.minutes,
        out=arguments.run,
        from_model=arguments.from_model,
    )
