"""`train`."""

import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from detect.config import Config, load_config
from detect.core.dataset import Dataset
from detect.core.machine import release_freed_memory
from detect.core.paths import StrPath
from detect.data.groups import with_groups
from detect.formats.load import load_dataset
from detect.inference.loading import AnyModel, file_of_model, load_model
from detect.model_file import ModelFile, find_model

if TYPE_CHECKING:
    from detect.metrics.comparison import Comparison
    from detect.training.request import Request

log = logging.getLogger(__name__)


class Trained(NamedTuple):
    model: AnyModel
    unreadable: list[str]  # a message for each damaged photo
    cross_validation: "Comparison | None"


def train(
    data: Dataset | StrPath,
    config: Config | StrPath | None = None,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    steps: int | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    from_model: AnyModel | StrPath | None = None,
    folds: int | None = None,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    device: str = "auto",
) -> AnyModel:
    """Train a detector or a classifier and return the best one, which the run folder has too.

    Args:
        config: a name such as `lite`, a YAML file or a `Config`; by default `resnet34-cbam`, or
            for class folders `mobilenetv2`.
        minutes: the time for the whole call. With `epochs` or `steps`, the first to end decides.
        out: the run folder, by default a new one under `runs`. It is never overwritten.
        resume: continue the run in `out`, or the newest unfinished one on this data.
        from_model: a model to start from, with the same, more or other classes.
        folds: cross-validate in so many folds, and train the final model on all photos. The
            pooled scores are in its `info.training`, and their report in the run folder.
        groups: with the three arguments after it, as for `split`. A group's photos stay together
            in the splits and folds that training makes.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    """
    started = time.monotonic()
    from detect.training.request import Request

    if from_model is not None and not isinstance(from_model, str | os.PathLike):
        from_model = file_of_model(from_model, "train")
    request = Request(
        started=started,
        config=None if config is None else load_config(config),
        from_model=None if from_model is None else str(from_model),
        minutes=minutes,
        epochs=epochs,
        steps=steps,
        out=None if out is None else Path(out),
        resume=resume,
        device=device,
    )
    dataset = with_groups(
        data if isinstance(data, Dataset) else load_dataset(data),
        table=None if groups is None else Path(groups),
        column=group_column,
        folder=group_by_folder,
        pattern=group_pattern,
    )
    model = fulfil(request, dataset, folds).model
    if model.info.found_nothing:
        log.warning("%s", failure_text(model))
    return model


def fulfil(request: "Request", dataset: Dataset, folds: int | None) -> Trained:
    if request.config and not request.resume:  # before the seconds that importing torch takes
        is_detector = request.config.model.task == "detection"
        dataset.require_boxes() if is_detector else dataset.require_diagnoses()
    if folds is None:
        from detect.training.setup import run_training

        (run, unreadable), pooled = run_training(dataset, request), None
    else:
        from detect.api.cross_validation import cross_validate

        run, unreadable, pooled = cross_validate(dataset, request, folds)
    release_freed_memory()
    # Another library's model predicts on the CPU, wherever it trained.
    device = request.device if ModelFile.load(find_model(run)).info.has_network else "cpu"
    return Trained(load_model(run, device=device), unreadable, pooled)


def failure_text(model: AnyModel) -> str:
    return (
        f"{model.path}: the model finds none of the lesions that it was judged on, so it can't "
        "measure. Train for longer, and see what lesion check says of the labels"
    )
