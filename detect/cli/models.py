"""The commands that make models."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

import detect
from detect.cli.options import (
    Data,
    Device,
    GroupByFolder,
    GroupColumn,
    GroupPattern,
    Groups,
    ModelName,
)
from detect.cli.output import exit_if_skipped, say
from detect.cli.reader import Reader, reads_labels


def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default a new folder, lesion-demo.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="The time to train for; by default, as long as it needs.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Train, evaluate and draw on synthetic leaves."""
    from detect.report.text import evaluation_text

    result = detect.demo(out, minutes=minutes, device=device)
    say(evaluation_text(result.evaluation))
    say(f"\nThese leaves are synthetic, and far easier than real ones.\nModel: {result.model.path}")
    say(f"Pictures: {result.pictures}\nNext: lesion train YOUR_DATA --minutes 10")


@reads_labels
def train(
    data: Data,
    config: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="resnet34-cbam (the default), lite, another of our configs, or a YAML file.",
        ),
    ] = None,
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    epochs: Annotated[
        float | None, Option(help="Train for so many passes over the photos.")
    ] = None,
    steps: Annotated[int | None, Option(help="Train for so many batches.")] = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder; by default a new one under runs.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped.")] = False,
    from_model: Annotated[
        str | None,
        Option(
            "--from", metavar="MODEL", help="Start from a run, a model file or a shipped model."
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Cross-validate, and then train on all photos.")
    ] = None,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    device: Device = "auto",
    *,
    reader: Reader,
) -> None:
    """Train a detector on boxed photos, or a classifier on class folders."""
    started = time.monotonic()
    from detect.api.train import failure_text, fulfil
    from detect.data.groups import with_groups
    from detect.training.request import Request

    request = Request(
        started=started,
        config=None if config is None else detect.load_config(config),
        from_model=from_model,
        minutes=minutes,
        epochs=epochs,
        steps=steps,
        out=out,
        resume=resume,
        device=device,
    )
    dataset = with_groups(
        reader.load(data),
        table=groups,
        column=group_column,
        folder=group_by_folder,
        pattern=group_pattern,
    )
    model, unreadable, cross_validation = fulfil(request, dataset, folds)
    if cross_validation:
        from detect.report.text import comparison_text

        say(comparison_text(cross_validation))
    if model.info.found_nothing:
        raise detect.LesionError(failure_text(model))
    scores = {
        name: value
        for name, value in model.info.training.items()
        if name.endswith(("epochs", "ap", "ap50", "dice", "accuracy"))
    }
    record = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
    if model.task.threshold is not None:
        record += f", score threshold {model.task.threshold:g}"
    say(f"Best model: {model.path}\n{record}")
    exit_if_skipped(unreadable)


def export(
    model: ModelName, out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")]
) -> None:
    """Write a model as one ONNX file."""
    say(str(detect.export(model, out)))
