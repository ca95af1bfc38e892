"""The figures of a trial. Each function writes its files, and returns the SVG."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib import dates

from detect.core.results import Claim
from detect.measuring.agreement import Agreement, Paired
from detect.measuring.severity import Record
from detect.report.plotting import (
    add_legend,
    figure_style,
    line_style,
    new_axes,
    rows_height,
    save_figure,
    wrapped,
)

_MOST_TICKS = 8
_MOST_INCHES = 40
_DODGE = 0.03  # of the span, over which treatments are spread so that none hides another


@figure_style()
def write_progress_figure(
    means: Mapping[str, Sequence[Record]], time_column: str, label: str, claim: Claim, name: str
) -> bytes:
    """Each treatment's mean and standard error over time, from its rows of `treatment_rows`."""
    figure, axes = new_axes()
    times = sorted({row[time_column] for rows in means.values() for row in rows})
    position = {time: dates.date2num(time) if isinstance(time, date) else time for time in times}
    step = _DODGE * (position[times[-1]] - position[times[0]]) / len(means)
    handles = [
        axes.errorbar(
            [position[row[time_column]] + step * (number - (len(means) - 1) / 2) for row in rows],
            [row["mean"] for row in rows],
            yerr=[row["standard_error"] or 0 for row in rows],
            marker="o",
            markersize=4,
            capsize=3,
            **line_style(number),
        )
        for number, rows in enumerate(means.values())
    ]
    if len(times) <= _MOST_TICKS:
        axes.set_xticks(list(position.values()))
    if isinstance(times[0], date):
        one_year = times[0].year == times[-1].year
        axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b" if one_year else "%Y-%m-%d"))
        axes.tick_params(axis="x", labelrotation=30)
        axes.set_xlabel(str(times[0].year) if one_year else "")
    else:
        axes.set_xlabel(time_column)
    axes.set(ylabel=label, ylim=(0, None))
    add_legend(figure, handles, list(means))
    return save_figure(figure, claim, name)


@figure_style()
def write_dot_figure(
    means: Mapping[str, Record],
    plots: Mapping[str, Sequence[float]],
    label: str,
    claim: Claim,
    name: str,
) -> bytes:
    """A line for each treatment, with its plots as dots above its mean and standard error."""
    figure, axes = new_axes(height=min(1 + 1.2 * rows_height(list(means)), _MOST_INCHES))
    for number, (treatment, row) in enumerate(means.items()):
        values = plots[treatment]
        colour = line_style(number)["color"]
        axes.scatter(values, np.full(len(values), number - 0.2), 14, color=colour, alpha=0.6)
        error = row["standard_error"] or 0
        axes.errorbar(row["mean"], number + 0.1, xerr=error, fmt="D", ms=4, capsize=3, c="black")
    axes.set_yticks(range(len(means)), [wrapped(treatment) for treatment in means])
    right = axes.get_xlim()[1]
    axes.set(xlabel=label, xlim=(-0.02 * right, right), ylim=(len(means) - 0.5, -0.6))
    return save_figure(figure, claim, name)


@figure_style()
def write_agreement_figure(
    pairs: Sequence[tuple[Paired, Agreement]], label: str, claim: Claim
) -> bytes:
    """Our values against each rater's, for one measure."""
    figure, axes = new_axes(4, 4)
    handles = [
        axes.scatter(
            values.theirs,
            values.ours,
            12,
            color=line_style(number)["color"],
            alpha=0.7,
            rasterized=len(values.ours) > 1000,
        )
        for number, (values, _) in enumerate(pairs)
    ]
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="Reference", ylabel="Measured", title=label)
    names = [f"{result.rater or 'reference'}, n = {result.photos}" for _, result in pairs]
    add_legend(figure, handles, names)
    return save_figure(figure, claim, f"agreement-{pairs[0][0].measure}")
