"""`demo`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from detect.api.evaluate import evaluate
from detect.api.predict import predict
from detect.api.train import train
from detect.config import load_config
from detect.core.errors import LesionError
from detect.core.folders import is_in_use, make_output_folder
from detect.core.paths import StrPath, first_free_path
from detect.data.synthetic import write_synthetic_leaves
from detect.inference.loading import as_detector
from detect.inference.predictor import Model
from detect.metrics.evaluation import Evaluation

log = logging.getLogger(__name__)

_STEPS = 300


@dataclass(frozen=True)
class Demo:
    model: Model
    evaluation: Evaluation
    pictures: Path


def demo(out: StrPath | None = None, *, minutes: float | None = None, device: str = "auto") -> Demo:
    """Draw synthetic leaves, train on them, score the model, and draw its boxes on unseen ones.

    The model starts from random weights, so nothing is downloaded. Its score says nothing about
    real photos. Without `minutes`, it takes the steps that it needs, however slow the computer is.
    """
    folder = first_free_path(Path("lesion-demo")) if out is None else Path(out)
    if is_in_use(folder):
        raise LesionError(f"{folder}: already in use and never overwritten; choose another `out`")
    make_output_folder(folder)
    leaves = folder / "synthetic-leaves"
    log.info("Drawing synthetic leaves into %s", leaves)
    for seed, (split, count) in enumerate({"train": 240, "val": 32, "test": 32}.items()):
        write_synthetic_leaves(leaves / split, count, side=128, seed=seed)
    config = load_config("lite").changed(weights="random", int8=False)
    steps = _STEPS if minutes is None else None
    trained = train(leaves, config, minutes=minutes, steps=steps, out=folder / "run", device=device)
    model = as_detector(trained, device)
    predict(model, leaves / "test", folder / "pictures")
    return Demo(model, cast(Evaluation, evaluate(leaves, model)), folder / "pictures")
