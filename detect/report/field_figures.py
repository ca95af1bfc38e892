"""The figures of `measure`."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from matplotlib import dates

from detect.core.geometry import Floats
from detect.core.results import Claim
from detect.measuring.agreement import Agreement
from detect.measuring.plots import progress_curves
from detect.measuring.severity import Record
from detect.report.plotting import (
    add_legend,
    figure_style,
    line_style,
    new_axes,
    save_figure,
    short,
)


@figure_style()
def write_progress_figure(plots: Sequence[Record], claim: Claim) -> None:
    """Each plot as a thin line, and the mean of each treatment's plots as a thick one."""
    figure, axes = new_axes()
    curves, handles = progress_curves(plots), []
    treatments = list(dict.fromkeys(treatment for _, treatment in curves))
    for number, treatment in enumerate(treatments):
        by_date = defaultdict(list)
        for curve in (curve for (_, own), curve in curves.items() if own == treatment):
            axes.plot(
                *zip(*curve, strict=True),
                linewidth=0.6,
                alpha=0.5,
                marker=".",
                **line_style(number),
            )
            for day, severity in curve:
                by_date[day].append(severity)
        means = sorted((day, fmean(own)) for day, own in by_date.items())
        handles += axes.plot(
            *zip(*means, strict=True), linewidth=2, marker="o", **line_style(number)
        )
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set(ylabel="Leaf area diseased, %", ylim=(0, None))
    add_legend(figure, handles, [treatment or "all plots" for treatment in treatments])
    save_figure(figure, claim, "progress")


@figure_style()
def write_agreement_figure(pairs: Sequence[tuple[Agreement, Floats, Floats]], claim: Claim) -> None:
    """Ours against each rater's, for one measure."""
    figure, axes = new_axes(4, 4)
    handles = [
        axes.scatter(theirs, ours, 12, color=line_style(number)["color"], alpha=0.7)
        for number, (_, ours, theirs) in enumerate(pairs)
    ]
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="Reference", ylabel="Measured", title=pairs[0][0].measure.replace("_", " "))
    add_legend(
        figure,
        handles,
        [f"{short(own.rater)[:12]} concordance {own.concordance:.3f}" for own, _, _ in pairs],
    )
    save_figure(figure, claim, f"agreement-{pairs[0][0].measure}")
