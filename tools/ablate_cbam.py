"""Whether CBAM helps the flagship: without it, after the stem, and in every residual block.

    python tools/ablate_cbam.py DATA [--steps 120] [--seeds 3] [--crop 128]

All runs have the flagship's usual start, and those of one seed see the same crops. They are scored
on `val` with one pass a photo, and their models are not kept. CBAM in the blocks slows each step,
so a fourth run has none, and as many more steps as that time buys.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from timm.models.resnet import BasicBlock
from torch import nn

import detect
from detect.models.cbam import CBAM
from detect.models.network import Network
from detect.training import loop
from detect.training.job import TrainingJob
from detect.training.weights import freeze_layers

PLACEMENTS = ("none", "stem", "blocks")


def place_attention(backbone: nn.Module, placement: str) -> None:
    """Every CBAM starts as the identity, and only those of the `placement` learn."""
    (after_stem,) = (layer for layer in backbone.modules() if isinstance(layer, CBAM))
    after_stem.requires_grad_(placement == "stem")
    nn.init.zeros_(after_stem.excite.weight)
    nn.init.zeros_(after_stem.spatial.weight)
    if placement == "blocks":
        for block in [layer for layer in backbone.modules() if isinstance(layer, BasicBlock)]:
            block.se = CBAM(len(block.conv2.weight), normalised=True)


def val_scores(
    data: detect.Dataset, config: detect.Config, placement: str, steps: int
) -> dict[str, float]:
    def freeze_and_place(job: TrainingJob, network: Network, first_layers: int) -> None:
        freeze_layers(job, network, first_layers)
        place_attention(network.backbone, placement)

    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(loop, "freeze_layers", freeze_and_place),
        patch.object(loop.Validator, "is_due", return_value=False),
    ):
        record = detect.train(data, config, steps=steps, out=folder).info.training
    return {name: record[name] for name in ("val_ap50", "val_ap", "steps", "seconds_per_step")}


def scores_of_seed(
    data: detect.Dataset, config: detect.Config, steps: int
) -> dict[str, dict[str, float]]:
    runs = {placement: val_scores(data, config, placement, steps) for placement in PLACEMENTS}
    slowdown = runs["blocks"]["seconds_per_step"] / runs["none"]["seconds_per_step"]
    return runs | {"none, equal time": val_scores(data, config, "none", round(steps * slowdown))}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--crop", type=int, default=128, help="a multiple of 32")
    options = parser.parse_args()
    data, rows = detect.load_dataset(options.data), []
    flagship = detect.load_config("resnet34-cbam").changed(crop_size=options.crop, int8=False)
    for seed in range(options.seeds):
        runs = scores_of_seed(data, flagship.changed(seed=seed), options.steps)
        for placement, scores in runs.items():
            rows.append({"placement": placement, **scores})
            print(f"seed {seed}, {placement}: {scores}", flush=True)
    table = pd.DataFrame(rows).groupby("placement", sort=False).agg(["mean", "min", "max"])
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
