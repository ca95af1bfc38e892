"""An evaluation as files."""

import json
from dataclasses import astuple, fields
from pathlib import Path

from detect.core.files import make_output_folder, write_text
from detect.formats.sheet import write_sheet
from detect.metrics.evaluation import ClassScores, Evaluation


def write_evaluation(scores: Evaluation, folder: Path) -> None:
    """Write `scores.json`, `classes.csv` and `confusion.csv`."""
    make_output_folder(folder)
    write_text(folder / "scores.json", json.dumps(scores.to_dict(), indent=2) + "\n")
    with write_sheet(folder / "classes.csv", [column.name for column in fields(ClassScores)]) as add_rows:
        add_rows(map(astuple, scores.classes))
    names = [*(own.name for own in scores.classes), "background"]
    with write_sheet(folder / "confusion.csv", ["labelled \\ detected", *names]) as add_rows:
        add_rows((name, *row) for name, row in zip(names, scores.confusion.tolist(), strict=True))
