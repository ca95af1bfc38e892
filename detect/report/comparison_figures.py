"""The figures of a comparison."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from detect.metrics.comparison import Comparison, Entry
from detect.metrics.curves import Curve, mean_curve
from detect.metrics.error_kinds import KINDS
from detect.report.files import confusion_names
from detect.report.plotting import add_legend, line_style, new_axes, short
from detect.report.text import FIGURE_NAMES

_MOST_CLASSES = 30  # more can't be told apart in one figure; the tables have them


def comparison_figures(comparison: Comparison) -> Iterator[tuple[str, Figure]]:
    """Each with the stem of its files. Those of one model end in its number."""
    entries, diagnoses = comparison.entries, comparison.dataset.has_diagnoses
    yield "intervals", _intervals(comparison)
    yield "curves", _curves({entry.name: mean_curve(entry.curves) for entry in entries}, diagnoses)
    if not diagnoses:
        yield "errors", _errors(comparison)
    if any(entry.robustness for entry in entries):
        yield "robustness", _robustness(comparison)
    for number, entry in enumerate(entries, 1):
        if 0 < len(entry.scores.classes) <= _MOST_CLASSES:
            curves = {
                entry.scores.classes[label].name: curve for label, curve in entry.curves.items()
            }
            yield f"curves-{number}", _curves(curves, diagnoses)
            yield f"confusion-{number}", _confusion(entry)


def _intervals(comparison: Comparison) -> Figure:
    figure, axes = new_axes(1 + 0.35 * len(comparison.entries))
    handles, rows = [], np.arange(len(comparison.entries))
    for number, name in enumerate(comparison.figures):
        value, low, high = np.transpose([entry.intervals[name] for entry in comparison.entries])
        colour, at = line_style(number)["color"], rows + 0.3 * number - 0.15
        axes.hlines(at, low, high, colour)
        handles += axes.plot(value, at, "os"[number], color=colour, markersize=4)
    axes.set_yticks(rows, [short(entry.name) for entry in comparison.entries])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="With 95% intervals")
    axes.grid(axis="x", alpha=0.3)
    add_legend(figure, handles, [FIGURE_NAMES[name] for name in comparison.figures])
    return figure


def _curves(curves: dict[str, Curve], diagnoses: bool) -> Figure:
    figure, axes = new_axes()
    handles = [
        axes.plot(*curve, **line_style(number))[0] for number, curve in enumerate(curves.values())
    ]
    across, up = (
        ("False positive rate", "True positive rate")
        if diagnoses
        else ("Recall", "Precision at IoU 0.5")
    )
    axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1), ylim=(0, 1.02))
    add_legend(figure, handles, list(curves))
    return figure


def _errors(comparison: Comparison) -> Figure:
    figure, axes = new_axes(1.2 + 0.3 * len(comparison.entries))
    counts = np.array(
        [entry.errors.sum(axis=0) for entry in comparison.entries if entry.errors is not None]
    )
    rows, starts = np.arange(len(counts)), counts.cumsum(axis=1) - counts
    handles = [
        axes.barh(rows, counts[:, kind], left=starts[:, kind], color=line_style(kind)["color"])
        for kind in range(len(KINDS))
    ]
    axes.set_yticks(rows, [short(entry.name) for entry in comparison.entries])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="Errors at each model's threshold")
    add_legend(figure, handles, KINDS)
    return figure


def _robustness(comparison: Comparison) -> Figure:
    tested = [
        (number, entry) for number, entry in enumerate(comparison.entries) if entry.robustness
    ]
    clean, *distortions = tested[0][1].robustness
    figure = Figure(figsize=(5, 6), layout="constrained")
    kinds = dict.fromkeys(kind for kind, _ in distortions)
    for axes, kind in zip(figure.subplots(3, 2, sharey=True).flat, kinds, strict=True):
        keys = [clean, *(key for key in distortions if key[0] == kind)]
        handles = [
            axes.plot([entry.robustness[key] for key in keys], marker=".", **line_style(number))[0]
            for number, entry in tested
        ]
        axes.set_xticks(
            range(len(keys)),
            ["none", *(label.replace(" ×", "\n×") for _, label in keys[1:])],
            fontsize=7,
        )
        axes.set(title=kind, ylim=(0, 1.02))
    figure.supylabel(FIGURE_NAMES[comparison.figures[0]], fontsize=9)
    add_legend(figure, handles, [entry.name for _, entry in tested])
    return figure


def _confusion(entry: Entry) -> Figure:
    names, counts = list(map(short, confusion_names(entry.scores))), entry.scores.confusion
    figure, axes = new_axes(2 + 0.25 * len(names), 3.4 + 0.25 * len(names))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(
            column,
            row,
            counts[row, column],
            ha="center",
            va="center",
            color=colour,
            fontsize=8,
            in_layout=False,
        )
    axes.set_xticks(range(len(names)), [str(number + 1) for number in range(len(names))])
    axes.set_yticks(
        range(len(names)), [f"{name}  {number}" for number, name in enumerate(names, 1)]
    )
    axes.set(xlabel="Predicted", ylabel="Labelled")
    return figure
