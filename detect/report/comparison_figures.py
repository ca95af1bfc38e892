"""The figures of a comparison."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from detect.data.distortions import DISTORTIONS, Distortion
from detect.metrics.bootstrap import Interval
from detect.metrics.comparison import Comparison, Entry
from detect.metrics.curves import Curve, mean_curve
from detect.metrics.evaluation import Evaluation
from detect.metrics.outcomes import KINDS
from detect.metrics.scores import FIGURE_NAMES
from detect.report.files import confusion_names
from detect.report.plotting import add_legend, line_style, new_axes, rows_height, wrapped

_MOST_CLASSES = 30  # more can't be told apart in one figure; the tables have them
_ABSENT = Interval(value=np.nan, low=np.nan, high=np.nan)


def comparison_figures(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    """Each with the stem of its files. Those of one model end in its number."""
    entries, is_roc = comparison.entries, comparison.dataset.has_diagnoses
    yield "intervals", _intervals(comparison)
    yield "curves", _curves({entry.name: _headline_curve(entry) for entry in entries}, is_roc)
    if isinstance(scores := entries[0].scores, Evaluation):
        yield "errors", _errors(comparison, scores.iou)
    if any(entry.robustness for entry in entries):
        yield "robustness", _robustness(comparison)
    for number, entry in enumerate(entries, 1):
        classes = entry.scores.classes
        if 0 < len(classes) <= _MOST_CLASSES:
            curves = {classes[label].name: curve for label, curve in entry.curves.items()}
            yield f"curves-{number}", _curves(curves, is_roc)
            yield f"confusion-{number}", _confusion(entry)


def by_strength(kind: str) -> list[Distortion]:
    """Those of one kind, and the undistorted photo at its place: ×1 of a factor, or else first."""
    undistorted = DISTORTIONS[0]
    of_kind = [distortion for distortion in DISTORTIONS if distortion.kind == kind]
    neutral = 1 if "×" in of_kind[0].label else 0
    return sorted(
        [undistorted, *of_kind], key=lambda step: neutral if step is undistorted else step.strength
    )


def _headline_curve(entry: Entry) -> Curve:
    labels = set(entry.outcomes.labelled[entry.outcomes.headline].tolist())
    return mean_curve([curve for label, curve in entry.curves.items() if label in labels])


def _intervals(comparison: Comparison) -> Figure:
    names, figures = [entry.name for entry in comparison.entries], comparison.figures
    figure, axes = new_axes(0.8 + max(rows_height(names), 0.14 * len(figures) * len(names)))
    handles, rows, any_interval = [], np.arange(len(names)), False
    for number, name in enumerate(figures):
        intervals = [entry.intervals.get(name, _ABSENT) for entry in comparison.entries]
        value, low, high = np.transpose(intervals)
        colour, at = line_style(number)["color"], rows + 0.7 * ((number + 0.5) / len(figures) - 0.5)
        axes.hlines(at, low, high, colour)
        handles += axes.plot(value, at, "os^vD"[number], color=colour, markersize=4)
        any_interval |= bool(np.isfinite(low).any())
    axes.set_yticks(rows, list(map(wrapped, names)))
    axes.set(
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="With 95% intervals" if any_interval else "Too few photos for intervals",
    )
    axes.grid(axis="x", alpha=0.3)
    add_legend(figure, handles, [FIGURE_NAMES[name] for name in figures])
    return figure


def _curves(curves: dict[str, Curve], is_roc: bool) -> Figure:
    figure, axes = new_axes()
    handles = [
        axes.plot(*curve, **line_style(number))[0] for number, curve in enumerate(curves.values())
    ]
    axes.set(
        xlabel="False positive rate" if is_roc else "Recall",
        ylabel="True positive rate" if is_roc else "Precision at IoU 0.5",
        xlim=(-0.01, 1),
        ylim=(0, 1.02),
    )
    add_legend(figure, handles, list(curves))
    return figure


def _errors(comparison: Comparison, iou: float) -> Figure:
    names, photos = [entry.name for entry in comparison.entries], len(comparison.dataset)
    figure, axes = new_axes(0.8 + rows_height(names))
    counts = np.array(
        [entry.outcomes.errors_by_photo(photos).sum(axis=0) for entry in comparison.entries]
    )
    rows, starts = np.arange(len(counts)), counts.cumsum(axis=1) - counts
    handles = [
        axes.barh(rows, counts[:, kind], left=starts[:, kind], color=line_style(kind)["color"])
        for kind in range(len(KINDS))
    ]
    axes.set_yticks(rows, list(map(wrapped, names)))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Errors at each model's threshold, IoU {iou:g}")
    add_legend(figure, handles, KINDS)
    return figure


def _robustness(comparison: Comparison) -> Figure:
    tested = {number: entry for number, entry in enumerate(comparison.entries) if entry.robustness}
    figure = Figure(figsize=(5, 6), layout="constrained")
    kinds = dict.fromkeys(distortion.kind for distortion in DISTORTIONS[1:])
    for axes, kind in zip(figure.subplots(3, 2, sharey=True).flat, kinds, strict=True):
        steps = by_strength(kind)
        handles = []
        for number, entry in tested.items():
            values = [entry.robustness[step.kind, step.label] for step in steps]
            handles += axes.plot(values, marker=".", **line_style(number))
        labels = [step.label.replace(" ×", "\n×") or "none" for step in steps]
        axes.set_xticks(range(len(steps)), labels, fontsize=7)
        axes.set(title=kind, ylim=(0, 1.02))
    figure.supylabel(FIGURE_NAMES[comparison.figures[0]], fontsize=9)
    add_legend(figure, handles, [entry.name for entry in tested.values()])
    return figure


def _confusion(entry: Entry) -> Figure:
    names, counts = confusion_names(entry.scores), entry.scores.confusion
    labels = [f"{wrapped(name, 32)}  {number}" for number, name in enumerate(names, 1)]
    cell_inches = max(0.3, 0.16 * max(label.count("\n") + 1 for label in labels))
    figure, axes = new_axes(1.6 + cell_inches * len(names), 3.6 + cell_inches * len(names))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        axes.text(
            column,
            row,
            counts[row, column],
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.6 else "black",
            fontsize=8,
            in_layout=False,
        )
    axes.set_xticks(range(len(names)), [str(number + 1) for number in range(len(names))])
    axes.set_yticks(range(len(names)), labels)
    axes.set(xlabel="Predicted", ylabel="Labelled")
    if isinstance(scores := entry.scores, Evaluation):
        axes.set_title(f"Score ≥ {scores.score_threshold:.3g}, IoU ≥ {scores.iou:g}", fontsize=9)
    return figure
