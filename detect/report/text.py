"""Results as plain text."""

import math
import re
from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from rich.cells import cell_len

from detect.core.errors import counted
from detect.data.check import Check, Suspect
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.evaluation import Evaluation
from detect.metrics.scores import FIGURE_NAMES
from detect.report.files import confusion_names

if TYPE_CHECKING:
    from detect.metrics.comparison import Comparison


def evaluation_text(scores: Evaluation | ClassifierEvaluation) -> str:
    headline = [[FIGURE_NAMES[name], value] for name, value in scores.headline().items()]
    sections = (
        _detector_sections(scores)
        if isinstance(scores, Evaluation)
        else _classifier_sections(scores)
    )
    notes = (f"Note: {as_typed(note)}" for note in scores.notes)
    return "\n\n".join(
        [_table(scores.scored_on(), headline), *sections, _confusion(scores), *notes]
    )


def comparison_text(comparison: "Comparison") -> str:
    titles = [FIGURE_NAMES[name] for name in comparison.figures]
    rows: list[Sequence[object]] = [["", *titles, "ms a photo"]]
    for entry in comparison.entries:
        latency = entry.resources.latency_ms
        intervals = (str(entry.intervals.get(name, "-")) for name in comparison.figures)
        rows.append([entry.name, *intervals, "-" if latency is None else round(latency)])
    sections = [_table(comparison.entries[0].scores.scored_on(), rows)]
    differences = [
        [
            f"{difference.first} minus {difference.second}",
            str(difference.interval),
            "clear" if difference.is_clear else "not clear",
            "" if difference.cut_at is None else f"both cut at {difference.cut_at:.3g}",
        ]
        for difference in comparison.differences
        if difference.figure == comparison.figures[0]
    ]
    if differences:
        sections.append(_table(f"Paired differences in {titles[0]}", differences))
    if any(
        not math.isnan(entry.intervals[comparison.figures[0]].low) for entry in comparison.entries
    ):
        sections[-1] += "\nIn brackets: 95% intervals"
    return "\n\n".join([*sections, *(f"Note: {as_typed(note)}" for note in comparison.notes)])


def as_typed(note: str) -> str:
    """With the settings that a note names as the command line's options."""
    return re.sub(r"`(\w+)`", lambda setting: "--" + setting[1].replace("_", "-"), note)


def _classifier_sections(scores: ClassifierEvaluation) -> list[str]:
    per_class: list[Sequence[object]] = [
        ["", "photos", "precision", "recall", "F1", "AUC"],
        *map(astuple, scores.classes),
    ]
    per_class.append(
        ["macro mean", scores.photos, scores.precision, scores.recall, scores.f1, scores.auc]
    )
    return [_table("By class", per_class)]


def _confusion(scores: Evaluation | ClassifierEvaluation) -> str:
    names = [
        f"{number} {name}"
        for number, name in enumerate(confusion_names(scores)[: len(scores.classes)], 1)
    ]
    rows: list[Sequence[object]] = [
        ["", *range(1, len(names) + 1), "missed"][: len(scores.confusion) + 1]
    ]
    rows += [
        [name, *row]
        for name, row in zip([*names, "background"], scores.confusion.tolist(), strict=False)
    ]
    return _table("Confusion (rows: labelled, columns: detected)", rows)


def _detector_sections(scores: Evaluation) -> list[str]:
    coco: list[Sequence[object]] = [
        ["AP", scores.ap, "AP50", scores.ap50, "AP75", scores.ap75],
        ["AR 1", scores.ar1, "AR 10", scores.ar10, "AR 100", scores.ar100],
    ]
    coco += [
        [
            f"AP {size}",
            getattr(scores, f"ap_{size}"),
            f"AR {size}",
            getattr(scores, f"ar_{size}"),
            "boxes",
            boxes,
        ]
        for size, boxes in scores.boxes_by_size.items()
    ]
    voc = [["IoU 0.5", "all-point AP", scores.voc_ap50, "11-point AP", scores.voc11_ap50]]
    if scores.iou != 0.5:
        voc.append(
            [f"IoU {scores.iou:g}", "all-point AP", scores.voc_ap, "11-point AP", scores.voc11_ap]
        )
    at_threshold = [
        ["precision", scores.precision],
        ["recall", scores.recall],
        ["F1", scores.f1],
        ["mean IoU of matches", scores.mean_iou],
        [
            f"false alarms per healthy photo ({scores.healthy_photos:,})",
            scores.false_alarms_per_healthy_photo,
        ],
        ["photo accuracy, top-1", scores.photo_accuracy],
        ["photo accuracy, one against the rest", scores.photo_accuracy_one_vs_rest],
    ]
    return [
        _table("COCO (at most 100 detections a photo and class)", coco),
        _table("Pascal VOC", voc),
        _table(
            f"At score >= {scores.score_threshold:.3g} and IoU >= {scores.iou:g}",
            at_threshold[:4] if scores.only_organs else at_threshold,
        ),
        _detector_classes(scores),
    ]


def _detector_classes(scores: Evaluation) -> str:
    columns = {
        "boxes": "boxes",
        "detections": "found",
        "uncapped_ap50": "AP50",
        "uncapped_ap": "AP",
    }
    if scores.outlines is not None:
        columns |= {"uncapped_mask_ap50": "mask AP50", "uncapped_mask_ap": "mask AP"}
    columns |= {"precision": "precision", "recall": "recall", "f1": "F1"}
    rows: list[Sequence[object]] = [["", *columns.values()]]
    rows += [
        [row.name + " (organ)" * row.organ, *(getattr(row, column) for column in columns)]
        for row in scores.classes
    ]
    return _table("By class", rows)


def check_text(result: Check) -> str:
    dataset, splits = result.dataset, list(result.photos)
    rows: list[Sequence[object]] = [["", *splits, "smallest", "median", "largest"]]
    rows += [
        ["photos", *result.photos.values(), "", "", ""],
        ["healthy photos", *result.healthy.values(), "", "", ""],
    ]
    for summary in result.classes:
        counts = summary.boxes if summary.box_sides else summary.photos
        rows.append(
            [
                summary.name,
                *counts.values(),
                *(map(round, summary.box_sides) if summary.box_sides else [""] * 3),
            ]
        )
    if dataset.has_diagnoses:
        rows = [row[:-3] for row in (*rows[:2], *rows[3:])]
    sizes = ", ".join(f"{size} ({count:,})" for size, count in list(result.photo_sizes.items())[:4])
    more = f" and {len(result.photo_sizes) - 4:,} more" if len(result.photo_sizes) > 4 else ""
    sections = [
        f"{dataset.root} ({dataset.format}): {dataset.summary()}\nPhoto sizes: {sizes}{more}",
        _table(
            "No boxes were found, so each folder is taken as a class. Photos by class and split"
            if dataset.has_diagnoses
            else "Boxes by class and split, and their sides in pixels",
            rows,
        ),
    ]
    if result.suspects:
        suspects = [
            [s.photo, " ".join(f"{v:.0f}" for v in s.box), suspect_text(s)]
            for s in result.suspects[:20]
        ]
        sections.append(
            _table(
                f"Where the model disagrees with the labels (first of {len(result.suspects):,})",
                suspects,
            )
        )
    errors = sum(problem.severity == "error" for problem in result.problems)
    lines = [f"{problem.severity}: {as_typed(problem.message)}" for problem in result.problems]
    sections.append(
        "\n".join(
            [*lines, f"{counted(errors, 'error')}, {counted(len(lines) - errors, 'warning')}"]
        )
    )
    return "\n\n".join(sections)


def suspect_text(suspect: Suspect) -> str:
    labelled = f"labelled {suspect.labelled}" if suspect.labelled else "no box"
    return f"{suspect.detected} {suspect.score:.2f}; {labelled}"


def _table(title: str, rows: Sequence[Sequence[object]]) -> str:
    """Columns of text are set to the left, and the others to the right."""
    texts = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    is_text = [
        all(isinstance(value, str) for value in column) for column in zip(*rows, strict=True)
    ]
    lines = [title]
    for row in texts:
        padding = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        cells = [
            text + pad if left else pad + text
            for text, pad, left in zip(row, padding, is_text, strict=True)
        ]
        lines.append(("  " + "  ".join(cells)).rstrip())
    return "\n".join(lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))
