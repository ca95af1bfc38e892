"""The commands that make and judge models."""

import json
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import detect
from detect.cli.options import (
    MODEL_HELP,
    AsJson,
    BoxFrame,
    Data,
    Device,
    Format,
    GroupByFolder,
    GroupColumn,
    GroupPattern,
    Groups,
    Healthy,
    MaskClass,
    MinScore,
    ModelName,
    Robustness,
    Split,
    Tile,
    load_data,
)
from detect.cli.output import exit_if_skipped, say


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder, lesion-demo.")] = None,
    minutes: Annotated[float, Option(help="The time to train for.")] = 1.25,
    device: Device = "auto",
) -> None:
    """Train, evaluate and draw on synthetic leaves."""
    from detect.report.text import evaluation_text

    result = detect.demo(out, minutes=minutes, device=device)
    say(evaluation_text(result.evaluation))
    say(f"\nThese leaves are synthetic, and far easier than real ones.\nModel: {result.model.path}")
    say(f"Pictures: {result.pictures}\nNext: lesion train YOUR_DATA --minutes 10")


def train(
    data: Data,
    config: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="resnet34-cbam (the default), lite, another name from docs/configs.md, or a YAML file.",
        ),
    ] = None,
    minutes: Annotated[float | None, Option(help="Fit the whole run into this time.")] = None,
    epochs: Annotated[float | None, Option(help="Train for so many passes over the photos.")] = None,
    steps: Annotated[int | None, Option(help="Train for so many batches.")] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder; by default a new one under runs.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped.")] = False,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Train a detector on boxed photos, or a classifier on class folders."""
    started = time.monotonic()
    from detect.api.train import train_since

    dataset = load_data(data, format, unlabelled_healthy, box_frame, mask_class)
    model, unreadable = train_since(started, dataset, config, minutes, epochs, steps, out, resume, device)
    scores = {
        name: value
        for name, value in model.info.training.items()
        if name.endswith(("epochs", "ap", "ap50", "accuracy"))
    }
    record = ", ".join(f"{name} {value:.3g}" for name, value in scores.items())
    threshold = "" if dataset.has_diagnoses else f", score threshold {model.info.score_threshold:g}"
    say(f"Best model: {model.path}\n{record}{threshold}")
    exit_if_skipped(unreadable)


def evaluate(
    data: Data,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    detections: Annotated[Path | None, Option(metavar="FILE", help="A detections.csv, or COCO results.")] = None,
    split: Split = None,
    as_json: AsJson = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Also write a report, tables and figures.")] = None,
    min_score: MinScore = None,
    iou: Annotated[float, Option(help="The overlap that makes a match, outside the COCO figures.")] = 0.5,
    robustness: Robustness = False,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    tile: Tile = None,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Score a model or a detections file on labelled photos."""
    from detect.report.text import evaluation_text

    dataset = load_data(data, format, unlabelled_healthy, box_frame, mask_class, need_photos=model is not None)
    scores = detect.evaluate(
        dataset,
        model,
        detections=detections,
        split=split,
        min_score=min_score,
        iou=iou,
        tile=tile,
        out=out,
        robustness=robustness,
        groups=groups,
        group_column=group_column,
        group_by_folder=group_by_folder,
        group_pattern=group_pattern,
        device=device,
    )
    say(json.dumps(scores.to_dict(), indent=2) if as_json else evaluation_text(scores))
    exit_if_skipped(scores.unreadable)


def compare(
    data: Data,
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Models, or detections files of other tools.")],
    out: Annotated[Path, Option(metavar="DIR", help="For report.html, and tables and figures.")],
    split: Split = None,
    robustness: Robustness = False,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    tile: Tile = None,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Compare models on the same photos, with intervals."""
    from detect.report.text import comparison_text

    dataset = load_data(data, format, unlabelled_healthy, box_frame, mask_class, need_photos=None)
    comparison = detect.compare(
        dataset,
        models,
        out,
        split=split,
        robustness=robustness,
        groups=groups,
        group_column=group_column,
        group_by_folder=group_by_folder,
        group_pattern=group_pattern,
        tile=tile,
        device=device,
    )
    say(f"{comparison_text(comparison)}\n{out / 'report.html'}")
    exit_if_skipped(comparison.dataset.unreadable)


def export(model: ModelName, out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")]) -> None:
    """Write a model as one ONNX file."""
    say(str(detect.export(model, out)))
