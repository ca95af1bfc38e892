"""`train`."""

import math
import time
from pathlib import Path

from detect.config import Config, load_config
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.machine import release_freed_memory
from detect.core.paths import StrPath
from detect.formats.load import load_dataset
from detect.inference.loading import AnyModel, load_model
from detect.model_file import ModelFile, find_model


def train(
    data: Dataset | StrPath,
    config: Config | StrPath | None = None,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    device: str = "auto",
) -> AnyModel:
    """Train a detector or a classifier and return the best one, which is also saved in the run folder.

    Args:
        config: a name such as `lite`, a YAML file or a `Config`; by default `resnet34-cbam`, or for class folders
            `mobilenetv2-clahe`.
        minutes: the time for the whole call. With `epochs` or `steps` too, whichever ends first decides.
        out: the run folder, by default a new one under `runs`. It is never overwritten.
        resume: continue the run in `out`, or the newest unfinished one on this data.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    """
    started = time.monotonic()
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    return train_since(started, dataset, config, minutes, epochs, steps, out, resume, device)[0]


def train_since(
    started: float,
    dataset: Dataset,
    config: Config | StrPath | None,
    minutes: float | None,
    epochs: float | None,
    steps: int | None,
    out: StrPath | None,
    resume: bool,
    device: str,
) -> tuple[AnyModel, list[str]]:
    """`train`, with a clock that is already running. Also returns a message for each damaged photo."""
    length = {"minutes": minutes, "epochs": epochs, "steps": steps}
    for name, value in length.items():
        if value is not None and not 0 < value < math.inf:
            raise LesionError(f"{name} must be above 0, not {value:g}")
    if epochs and steps:
        raise LesionError("give epochs or steps, not both")
    settings = None if config is None else load_config(config)
    if settings and not resume:  # before the seconds that importing torch takes
        dataset.require_diagnoses() if settings.model.classifier else dataset.require_boxes()
    from detect.training.setup import run_training

    run, skipped = run_training(
        dataset, settings, length, None if out is None else Path(out), resume, device, started
    )
    release_freed_memory()
    is_yolo = ModelFile.load(
        find_model(run)
    ).info.config.model.is_yolo  # it predicts on the CPU, wherever it trained
    return load_model(run, device="cpu" if is_yolo else device), skipped
