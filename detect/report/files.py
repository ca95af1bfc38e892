"""An evaluation as files."""

import json
from dataclasses import astuple, fields

from detect.core.atomic import write_text
from detect.core.results import Claim
from detect.formats.sheet import write_sheet
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.evaluation import ClassScores, Evaluation


def write_evaluation(scores: Evaluation | ClassifierEvaluation, claim: Claim) -> None:
    """Write `scores.json`, `classes.csv` and `confusion.csv`."""
    write_text(claim("scores.json"), json.dumps(scores.to_dict(), indent=2) + "\n")
    columns = fields(scores.classes[0] if scores.classes else ClassScores)
    with write_sheet(claim("classes.csv"), [column.name for column in columns]) as add_rows:
        add_rows(map(astuple, scores.classes))
    names = confusion_names(scores)
    with write_sheet(claim("confusion.csv"), ["labelled \\ detected", *names]) as add_rows:
        add_rows((name, *row) for name, row in zip(names, scores.confusion.tolist(), strict=True))


def confusion_names(scores: Evaluation | ClassifierEvaluation) -> list[str]:
    return [*(row.name for row in scores.classes), "background"][: len(scores.confusion)]
