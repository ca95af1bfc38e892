"""Results as plain text."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from rich.cells import cell_len

from detect.core.errors import counted
from detect.data.check import Check, Suspect
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.evaluation import Evaluation
from detect.report.files import confusion_names

if TYPE_CHECKING:
    from detect.metrics.comparison import Comparison


FIGURE_NAMES = {"ap50": "AP50", "ap": "AP", "accuracy": "Accuracy", "f1": "Macro F1"}


def evaluation_text(scores: Evaluation | ClassifierEvaluation) -> str:
    sections = (
        _detector_sections(scores)
        if isinstance(scores, Evaluation)
        else _classifier_sections(scores)
    )
    return "\n\n".join([*sections, *(f"Note: {note}" for note in scores.notes)])


def scored_on(scores: Evaluation | ClassifierEvaluation) -> str:
    which = "all the data" if scores.split == "all" else f"the {scores.split} split"
    boxes = f", {counted(scores.boxes, 'box')}" if isinstance(scores, Evaluation) else ""
    return f"Scored on {which}: {counted(scores.photos, 'photo')}{boxes}"


def comparison_text(comparison: "Comparison") -> str:
    rows: list[Sequence[object]] = [["", *map(FIGURE_NAMES.get, comparison.figures), "ms a photo"]]
    for entry in comparison.entries:
        latency = entry.resources.latency_ms
        rows.append(
            [
                entry.name,
                *map(str, entry.intervals.values()),
                "-" if latency is None else round(latency),
            ]
        )
    notes = [
        f"Note on {entry.name}: {note}"
        for entry in comparison.entries
        for note in entry.scores.notes
    ]
    return "\n".join(
        [_table(f"{scored_on(comparison.entries[0].scores)}; with 95% intervals", rows), *notes]
    )


def _classifier_sections(scores: ClassifierEvaluation) -> list[str]:
    per_class: list[Sequence[object]] = [
        ["", "photos", "precision", "recall", "F1", "AUC"],
        *map(astuple, scores.classes),
    ]
    per_class.append(
        ["macro mean", scores.photos, scores.precision, scores.recall, scores.f1, scores.auc]
    )
    return [
        f"{scored_on(scores)}\n  accuracy {scores.accuracy:.3f}",
        _table("By class", per_class),
        _confusion(scores),
    ]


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
    coco = [
        ["AP", scores.ap, "AP50", scores.ap50, "AP75", scores.ap75],
        ["AP small", scores.ap_small, "AP medium", scores.ap_medium, "AP large", scores.ap_large],
        ["AR 1", scores.ar1, "AR 10", scores.ar10, "AR 100", scores.ar100],
        ["AR small", scores.ar_small, "AR medium", scores.ar_medium, "AR large", scores.ar_large],
    ]
    if abs(scores.uncapped_ap - scores.ap) > 0.005:
        coco.append(
            ["AP, no cap", scores.uncapped_ap, "AP50, no cap", scores.uncapped_ap50, "", ""]
        )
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
    per_class: list[Sequence[object]] = [
        ["", "boxes", "found", "AP50", "AP", "precision", "recall", "F1"]
    ]
    per_class += [
        [c.name, c.boxes, c.detections, c.ap50, c.ap, c.precision, c.recall, c.f1]
        for c in scores.classes
    ]
    outlines = [
        ["mask AP50", scores.uncapped_mask_ap50],
        ["mask AP", scores.uncapped_mask_ap],
        ["pixel Dice", scores.pixel_dice],
    ]
    return [
        scored_on(scores),
        *([] if scores.pixel_dice is None else [_table("Outlines", outlines)]),
        _table("COCO (at most 100 detections a photo and class)", coco),
        _table("Pascal VOC", voc),
        _table(f"At score >= {scores.score_threshold:.3g} and IoU >= {scores.iou:g}", at_threshold),
        _table("By class", per_class),
        _confusion(scores),
    ]


def check_text(result: Check) -> str:
    dataset, splits = result.dataset, list(result.photos)
    rows: list[Sequence[object]] = [["", *splits, "smallest", "median", "largest"]]
    rows += [
        ["photos", *result.photos.values(), "", "", ""],
        ["healthy photos", *result.healthy.values(), "", "", ""],
    ]
    for own in result.classes:
        counts = own.boxes if own.box_sides else own.photos
        rows.append(
            [
                own.name,
                *counts.values(),
                *(map(round, own.box_sides) if own.box_sides else [""] * 3),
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
    lines = [f"{problem.severity}: {problem.message}" for problem in result.problems]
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
