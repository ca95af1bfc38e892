"""The commands on labels."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import detect
from detect.cli.options import (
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
    Port,
    Tile,
    load_data,
)
from detect.cli.output import EXIT_ERROR, exit_if_skipped, say


def annotate(
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A tree of folders with photos.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="A detector that suggests boxes.")] = None,
    labels: Annotated[Path | None, Option(metavar="DIR", help="For the XML files, if not beside the photos.")] = None,
    classes: Annotated[Path | None, Option(metavar="FILE", help="A text file with one class a line.")] = None,
    config: Annotated[str, Option(metavar="NAME|FILE", help="What the page's button trains.")] = "lite",
    tile: Tile = None,
    port: Port = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    device: Device = "auto",
) -> None:
    """Box lesions in the browser."""
    detect.annotate(
        photos,
        model,
        labels=labels,
        classes=classes,
        config=config,
        tile=tile,
        port=port,
        browser=browser,
        device=device,
    )


def check(
    data: Data,
    as_json: AsJson = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a page with histograms and lesion crops.")
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Rank likely missed and mislabelled boxes.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on warnings too, and not only on errors.")] = False,
    device: Device = "auto",
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """List a dataset's content, faults and duplicates."""
    from detect.report.text import check_text

    dataset = load_data(data, format, unlabelled_healthy, box_frame, mask_class, strict=False)
    result = detect.check(dataset, model, out=out, device=device)
    say(json.dumps(result.to_dict(), indent=2) if as_json else check_text(result))
    if not result.ok or (strict and result.problems):
        raise typer.Exit(EXIT_ERROR)


def split(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, for copies of the photos and their labels.")],
    val: Annotated[float, Option(help="The share of photos for validation.")] = 0.15,
    test: Annotated[float, Option(help="The share of photos for the test.")] = 0.15,
    seed: int = 0,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    to: Annotated[
        str | None, Option(metavar="FORMAT", help="voc, csv, yolo or coco; by default that of DATA, or voc.")
    ] = None,
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Make train, val and test splits that keep groups and copies together."""
    dataset = load_data(data, format, unlabelled_healthy, box_frame, mask_class)
    _report(
        detect.split(
            dataset,
            out,
            val=val,
            test=test,
            seed=seed,
            groups=groups,
            group_column=group_column,
            group_by_folder=group_by_folder,
            group_pattern=group_pattern,
            to=to,
        )
    )


def convert(
    data: Data,
    out: Annotated[
        Path, Argument(metavar="OUT", help="A file for csv, or one ending in .json for coco; else a new folder.")
    ],
    to: Annotated[str, Option(metavar="FORMAT", help="voc, csv, yolo or coco.")],
    format: Format = None,
    unlabelled_healthy: Healthy = False,
    box_frame: BoxFrame = None,
    mask_class: MaskClass = None,
) -> None:
    """Write labels in another format."""
    _report(
        detect.convert(load_data(data, format, unlabelled_healthy, box_frame, mask_class, need_photos=None), out, to)
    )


def _report(written: "detect.Written") -> None:
    say("\n".join([f"{written.path}: {written.dataset.summary()}", *written.notes]))
    exit_if_skipped(written.dataset.unreadable)
