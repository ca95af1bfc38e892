"""A comparison as one page, with tables and figures for a manuscript."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from detect.core import geometry
from detect.core.dataset import Photo
from detect.core.instances import Detections
from detect.core.parallel import ordered_map
from detect.core.results import Claim, results_in
from detect.drawing import draw_detections
from detect.formats.sheet import write_records
from detect.images import UnreadablePhotoError, fit_within, read_photo, size_of
from detect.metrics.bootstrap import RESAMPLES
from detect.metrics.comparison import Comparison, Entry
from detect.metrics.error_kinds import KINDS
from detect.metrics.evaluation import Evaluation
from detect.report.comparison_figures import comparison_figures
from detect.report.files import confusion_names, write_evaluation
from detect.report.pages import data_address, write_page
from detect.report.plotting import figure_style, save_figure
from detect.report.text import FIGURE_NAMES, scored_on

_WORST_PHOTOS = 6
Records = list[dict[str, Any]]


def write_comparison(comparison: Comparison, folder: Path, *, with_scores: bool = False) -> None:
    """`with_scores` adds the files of its only entry's evaluation."""
    with results_in(folder, "report") as claim:
        page = claim("report.html")
        if with_scores:
            write_evaluation(comparison.entries[0].scores, claim)
        _write_report(comparison, claim, page)


def _write_report(comparison: Comparison, claim: Claim, page: Path) -> None:
    tables = _tables(comparison)
    for name, records in tables.items():
        if records:
            write_records(claim(f"{name}.csv"), records)
    with figure_style():
        figures = {
            name: data_address(save_figure(figure, claim, name))
            for name, figure in comparison_figures(comparison)
        }
    write_page(
        page,
        "report.html",
        comparison=comparison,
        scored_on=scored_on(comparison.entries[0].scores),
        tables=tables,
        figures=figures,
        names=FIGURE_NAMES,
        kinds=KINDS,
        resamples=RESAMPLES,
        cell=_cell,
        worst={entry.name: _worst_photos(comparison, entry) for entry in comparison.entries},
    )


def _tables(comparison: Comparison) -> dict[str, Records]:
    entries = comparison.entries
    across, up = (
        ("false_positive_rate", "true_positive_rate")
        if comparison.dataset.has_diagnoses
        else ("recall", "precision")
    )
    return {
        "comparison": comparison.rows(),
        "differences": [
            {"first": own.first, "second": own.second, "figure": own.figure}
            | dict(zip(("difference", "low", "high"), own.interval, strict=True))
            for own in comparison.differences
        ],
        "per_class": [
            {"model": entry.name, **asdict(own)}
            for entry in entries
            for own in entry.scores.classes
        ],
        "errors": [
            {
                "model": entry.name,
                **dict(zip(KINDS, entry.errors.sum(axis=0).tolist(), strict=True)),
            }
            for entry in entries
            if entry.errors is not None
        ],
        "confusions": [
            {
                "model": entry.name,
                "labelled": names[row],
                "predicted": names[column],
                "count": int(count),
            }
            for entry in entries
            if (names := confusion_names(entry.scores))
            for (row, column), count in np.ndenumerate(entry.scores.confusion)
            if count
        ],
        "curves": [
            {"model": entry.name, "class": entry.scores.classes[label].name, across: x, up: y}
            for entry in entries
            for label, curve in entry.curves.items()
            for x, y in np.transpose(curve).tolist()
        ],
        "robustness": [
            {
                "model": entry.name,
                "distortion": kind,
                "strength": strength,
                comparison.figures[0]: value,
            }
            for entry in entries
            for (kind, strength), value in entry.robustness.items()
        ],
    }


def _cell(value: object, decimals: int = 3) -> str:
    if isinstance(value, float):
        return "–" if math.isnan(value) else f"{value:.{decimals}f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _worst_photos(comparison: Comparison, entry: Entry) -> list[tuple[Photo, str, str]]:
    """Each with its picture and what went wrong. Labels can be scored without their photos, and then there are none."""
    scores = entry.scores
    if isinstance(scores, Evaluation):
        assert entry.errors is not None
        badness = entry.errors.sum(axis=1)
    else:
        badness = scores.match_table.probabilities.max(axis=1) * ~scores.match_table.right

    def shown(row: int) -> tuple[Photo, str, str] | None:
        photo = comparison.dataset.photos[row]
        try:
            pixels, _ = read_photo(photo.path, fit_within(1024))
        except UnreadablePhotoError:
            return None
        names, size = [own.name for own in scores.classes], size_of(pixels)
        detections = Detections()
        if isinstance(scores, Evaluation) and entry.errors is not None:
            found = scores.match_table.found
            rows = (found.photo == row) & (found.score >= scores.score_threshold)
            boxes, labels = geometry.rescaled(found.xyxy[rows], photo.size, size), found.label[rows]
            detections = Detections(boxes, [names[label] for label in labels], found.score[rows])
            mistakes = ", ".join(
                f"{count} {kind}"
                for kind, count in zip(KINDS, entry.errors[row], strict=True)
                if count
            )
        elif not isinstance(scores, Evaluation):
            mistakes = f"taken for {names[scores.match_table.probabilities[row].argmax()]} ({badness[row]:.2f})"
        picture = draw_detections(
            pixels, detections, names, truth=geometry.rescaled(photo.boxes.xyxy, photo.size, size)
        )
        picture.thumbnail((640, 640))
        return (
            photo,
            data_address(picture),
            f"Labelled {', '.join(sorted(photo.classes)) or 'healthy'}; {mistakes}",
        )

    worst = [
        row
        for row in np.argsort(-badness, kind="stable")[:_WORST_PHOTOS].tolist()
        if badness[row] > 0
    ]
    return list(filter(None, ordered_map(shown, worst)))
