"""The CSV tables of a comparison."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from detect.metrics.comparison import Comparison
from detect.metrics.outcomes import KINDS
from detect.report.files import confusion_names

Record = dict[str, Any]
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _differences(comparison: Comparison) -> Iterator[Record]:
    for difference in comparison.differences:
        yield {
            "first": difference.first,
            "second": difference.second,
            "figure": difference.figure,
            "difference": difference.interval.value,
            "low": difference.interval.low,
            "high": difference.interval.high,
            "clear": difference.is_clear,
            "cut_at": difference.cut_at,
        }


def _per_class(comparison: Comparison) -> Iterator[Record]:
    for entry in comparison.entries:
        yield from ({"model": entry.name, **asdict(row)} for row in entry.scores.classes)


def _errors(comparison: Comparison) -> Iterator[Record]:
    for entry in () if comparison.dataset.has_diagnoses else comparison.entries:
        counts = entry.outcomes.errors_by_photo(len(comparison.dataset)).sum(axis=0)
        yield {"model": entry.name, **dict(zip(KINDS, counts.tolist(), strict=True))}


def _confusions(comparison: Comparison) -> Iterator[Record]:
    for entry in comparison.entries:
        names, counts = confusion_names(entry.scores), entry.scores.confusion
        for row, column in np.argwhere(counts).tolist():
            yield {
                "model": entry.name,
                "labelled": names[row],
                "predicted": names[column],
                "count": int(counts[row, column]),
            }


def _matches(comparison: Comparison) -> Iterator[Record]:
    for entry in comparison.entries:
        outcomes = entry.outcomes
        names = np.array([*(row.name for row in entry.scores.classes), None], object)
        columns = {
            "filename": np.array(entry.scores.match_table.photo_names, object)[outcomes.photo],
            "outcome": outcomes.kind,
            "labelled": names[outcomes.labelled],
            "predicted": names[outcomes.predicted],
            "score": outcomes.score,
        }
        if not comparison.dataset.has_diagnoses:
            columns["iou"] = outcomes.iou
            for axis, corner in enumerate(_CORNERS):
                columns[corner] = outcomes.predicted_xyxy[:, axis]
            for axis, corner in enumerate(_CORNERS):
                columns[f"labelled_{corner}"] = outcomes.labelled_xyxy[:, axis]
        order = np.argsort(outcomes.photo, kind="stable")
        for cells in zip(*(column[order].tolist() for column in columns.values()), strict=True):
            yield {"model": entry.name, **dict(zip(columns, cells, strict=True))}


def _curves(comparison: Comparison) -> Iterator[Record]:
    is_roc = comparison.dataset.has_diagnoses
    across, up = (
        ("false_positive_rate", "true_positive_rate") if is_roc else ("recall", "precision")
    )
    for entry in comparison.entries:
        for label, curve in entry.curves.items():
            name = entry.scores.classes[label].name
            for x, y in np.transpose(curve).tolist():
                yield {"model": entry.name, "class": name, across: x, up: y}


def _robustness(comparison: Comparison) -> Iterator[Record]:
    figure = comparison.figures[0]
    for entry in comparison.entries:
        for (kind, strength), value in entry.robustness.items():
            yield {"model": entry.name, "distortion": kind, "strength": strength, figure: value}


TABLES: dict[str, Callable[[Comparison], Iterator[Record]]] = {
    "comparison": lambda comparison: iter(comparison.rows()),
    "differences": _differences,
    "per_class": _per_class,
    "errors": _errors,
    "confusions": _confusions,
    "matches": _matches,
    "curves": _curves,
    "robustness": _robustness,
}
