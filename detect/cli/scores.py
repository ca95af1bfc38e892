"""The commands that judge models."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import detect
from detect.cli.options import (
    MODEL_HELP,
    AsJson,
    Data,
    Device,
    FlipAveraging,
    GroupByFolder,
    GroupColumn,
    GroupPattern,
    Groups,
    MinScore,
    Robustness,
    Split,
    Tile,
)
from detect.cli.output import exit_if_skipped, say
from detect.cli.reader import Reader, reads_labels

KeepCopies = Annotated[
    bool,
    Option("--keep-copies", help="Score the split as it stands, with copies of training photos."),
]
AnyLesion = Annotated[bool, Option("--any-lesion", help="Score all lesion classes as one.")]
Iou = Annotated[float, Option(help="The overlap that makes a match, outside the COCO figures.")]


@reads_labels
def evaluate(
    data: Data,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help=MODEL_HELP)] = None,
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="A detections.csv, or COCO results.")
    ] = None,
    split: Split = None,
    keep_copies: KeepCopies = False,
    any_lesion: AnyLesion = False,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a report, tables and figures.")
    ] = None,
    min_score: MinScore = None,
    iou: Iou = 0.5,
    robustness: Robustness = False,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    tile: Tile = None,
    flip_averaging: FlipAveraging = None,
    device: Device = "auto",
    *,
    reader: Reader,
) -> None:
    """Score a model or a detections file on labelled photos."""
    from detect.report.text import evaluation_text

    dataset = reader.load(data, need_photos=model is not None)
    scores = detect.evaluate(
        dataset,
        model,
        detections=detections,
        split=split,
        keep_copies=keep_copies,
        any_lesion=any_lesion,
        min_score=min_score,
        iou=iou,
        tile=tile,
        flip_averaging=flip_averaging,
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


@reads_labels
def compare(
    data: Data,
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Models, or detections files of other tools.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For report.html, and tables and figures.")],
    split: Split = None,
    keep_copies: KeepCopies = False,
    any_lesion: AnyLesion = False,
    min_score: MinScore = None,
    iou: Iou = 0.5,
    robustness: Robustness = False,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    tile: Tile = None,
    device: Device = "auto",
    *,
    reader: Reader,
) -> None:
    """Compare models on the same photos, with intervals."""
    from detect.report.text import comparison_text

    dataset = reader.load(data, need_photos=None)
    comparison = detect.compare(
        dataset,
        models,
        out,
        split=split,
        keep_copies=keep_copies,
        any_lesion=any_lesion,
        min_score=min_score,
        iou=iou,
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
