"""The commands on labels."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import detect
from detect.cli.options import (
    AsJson,
    Data,
    Device,
    GroupByFolder,
    GroupColumn,
    GroupPattern,
    Groups,
)
from detect.cli.output import EXIT_ERROR, exit_if_skipped, say
from detect.cli.reader import Reader, reads_labels

_FORMATS = "voc, csv, yolo, coco, labelme or masks"


@reads_labels
def check(
    data: Data,
    as_json: AsJson = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write a page with histograms and lesion crops."),
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="Rank likely missed and mislabelled boxes."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 on warnings too, and not only on errors.")
    ] = False,
    device: Device = "auto",
    *,
    reader: Reader,
) -> None:
    """List a dataset's content, faults and duplicates."""
    from detect.report.text import check_text

    dataset = reader.load(data, strict=False)
    result = detect.check(dataset, model, out=out, device=device)
    say(json.dumps(result.to_dict(), indent=2) if as_json else check_text(result))
    if not result.ok or (strict and result.problems):
        raise typer.Exit(EXIT_ERROR)


@reads_labels
def split(
    data: Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="A new folder, for copies of the photos and their labels.")
    ],
    val: Annotated[float, Option(help="The share of photos for validation.")] = 0.15,
    test: Annotated[float, Option(help="The share of photos for the test.")] = 0.15,
    seed: int = 0,
    groups: Groups = None,
    group_column: GroupColumn = None,
    group_by_folder: GroupByFolder = False,
    group_pattern: GroupPattern = None,
    to: Annotated[
        str | None,
        Option(metavar="FORMAT", help=f"{_FORMATS}; by default that of DATA, or voc."),
    ] = None,
    *,
    reader: Reader,
) -> None:
    """Make train, val and test splits that keep groups and copies together."""
    dataset = reader.load(data)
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


@reads_labels
def convert(
    data: Data,
    out: Annotated[
        Path,
        Argument(
            metavar="OUT",
            help="A file for csv, or one ending in .json for coco; else a new folder.",
        ),
    ],
    to: Annotated[str, Option(metavar="FORMAT", help=f"{_FORMATS}.")],
    *,
    reader: Reader,
) -> None:
    """Write labels in another format."""
    _report(detect.convert(reader.load(data, need_photos=None), out, to))


def _report(written: detect.Written) -> None:
    say("\n".join([f"{written.path}: {written.dataset.summary()}", *written.notes]))
    exit_if_skipped(written.dataset.unreadable)
