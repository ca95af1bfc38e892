"""Results as plain text."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

from detect.core.errors import counted
from detect.data.check import Check, Suspect
from detect.metrics.evaluation import Evaluation


def evaluation_text(scores: Evaluation) -> str:
    which = "all the data" if scores.split == "all" else f"the {scores.split} split"
    coco = [
        ["AP", scores.ap, "AP50", scores.ap50, "AP75", scores.ap75],
        ["AP small", scores.ap_small, "AP medium", scores.ap_medium, "AP large", scores.ap_large],
        ["AR 1", scores.ar1, "AR 10", scores.ar10, "AR 100", scores.ar100],
        ["AR small", scores.ar_small, "AR medium", scores.ar_medium, "AR large", scores.ar_large],
    ]
    if abs(scores.uncapped_ap - scores.ap) > 0.005:
        coco.append(["AP, no cap", scores.uncapped_ap, "AP50, no cap", scores.uncapped_ap50, "", ""])
    voc = [["IoU 0.5", "all-point AP", scores.voc_ap50, "11-point AP", scores.voc11_ap50]]
    if scores.iou != 0.5:
        voc.append([f"IoU {scores.iou:g}", "all-point AP", scores.voc_ap, "11-point AP", scores.voc11_ap])
    at_threshold = [
        ["precision", scores.precision],
        ["recall", scores.recall],
        ["F1", scores.f1],
        ["mean IoU of matches", scores.mean_iou],
        [f"false alarms per healthy photo ({scores.healthy_photos:,})", scores.false_alarms_per_healthy_photo],
        ["photo accuracy, top-1", scores.photo_accuracy],
        ["photo accuracy, one against the rest", scores.photo_accuracy_one_vs_rest],
    ]
    per_class: list[Sequence[object]] = [["", "boxes", "found", "AP50", "AP", "precision", "recall", "F1"]]
    per_class += [[c.name, c.boxes, c.detections, c.ap50, c.ap, c.precision, c.recall, c.f1] for c in scores.classes]
    names = [f"{number} {c.name}" for number, c in enumerate(scores.classes, 1)]
    confusion: list[Sequence[object]] = [["", *range(1, len(names) + 1), "missed"]]
    confusion += [[name, *row] for name, row in zip([*names, "background"], scores.confusion.tolist(), strict=True)]
    sections = [
        f"Scored on {which}: {counted(scores.photos, 'photo')}, {counted(scores.boxes, 'box')}",
        _table("COCO (at most 100 detections a photo and class)", coco),
        _table("Pascal VOC", voc),
        _table(f"At score >= {scores.score_threshold:.3g} and IoU >= {scores.iou:g}", at_threshold),
        _table("By class", per_class),
        _table("Confusion (rows: labelled, columns: detected)", confusion),
        *(f"Note: {note}" for note in scores.notes),
    ]
    return "\n\n".join(sections)


def check_text(result: Check) -> str:
    dataset, splits = result.dataset, list(result.photos)
    rows: list[Sequence[object]] = [["", *splits, "smallest", "median", "largest"]]
    rows += [["photos", *result.photos.values(), "", "", ""], ["healthy photos", *result.healthy.values(), "", "", ""]]
    for own in result.classes:
        counts = own.boxes if own.box_sides else own.photos
        rows.append([own.name, *counts.values(), *(map(round, own.box_sides) if own.box_sides else [""] * 3)])
    sizes = ", ".join(f"{size} ({count:,})" for size, count in list(result.photo_sizes.items())[:4])
    more = f" and {len(result.photo_sizes) - 4:,} more" if len(result.photo_sizes) > 4 else ""
    sections = [
        f"{dataset.root} ({dataset.format}): {dataset.summary()}\nPhoto sizes: {sizes}{more}",
        _table(
            "Photos by class and split"
            if dataset.format == "folders"
            else "Boxes by class and split, and their sides in pixels",
            rows,
        ),
    ]
    if result.suspects:
        suspects = [[s.photo, " ".join(f"{v:.0f}" for v in s.box), suspect_text(s)] for s in result.suspects[:20]]
        sections.append(
            _table(f"Where the model disagrees with the labels (first of {len(result.suspects):,})", suspects)
        )
    errors = sum(problem.severity == "error" for problem in result.problems)
    lines = [f"{problem.severity}: {problem.message}" for problem in result.problems]
    sections.append("\n".join([*lines, f"{counted(errors, 'error')}, {counted(len(lines) - errors, 'warning')}"]))
    return "\n\n".join(sections)


def suspect_text(suspect: Suspect) -> str:
    labelled = f"labelled {suspect.labelled}" if suspect.labelled else "no box"
    return f"{suspect.detected} {suspect.score:.2f}; {labelled}"


def _table(title: str, rows: Sequence[Sequence[object]]) -> str:
    """Columns of text are set to the left, and the others to the right."""
    texts = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    is_text = [all(isinstance(value, str) for value in column) for column in zip(*rows, strict=True)]
    lines = [title]
    for row in texts:
        padding = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        cells = [text + pad if left else pad + text for text, pad, left in zip(row, padding, is_text, strict=True)]
        lines.append(("  " + "  ".join(cells)).rstrip())
    return "\n".join(lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))
