"""From leaves to plots: incidence, mean severity, and the area under the disease progress curve."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from statistics import fmean

import numpy as np

from detect.formats.field_tables import Visit
from detect.measuring.severity import Record


def plot_rows(leaves: Iterable[tuple[Visit, Record]]) -> list[Record]:
    """A row for each plot and date. Severity is the mean over all leaves that have a percent, healthy ones too."""
    by_visit = defaultdict(list)
    for visit, leaf in leaves:
        by_visit[visit].append(leaf)
    rows = []
    for visit in sorted(by_visit, key=lambda own: (own.treatment, own.plot, own.date or date.min)):
        own = by_visit[visit]
        percents = [
            leaf["percent_leaf_area"] for leaf in own if leaf["percent_leaf_area"] is not None
        ]
        rows.append(
            {
                **visit._asdict(),
                "leaves": len(own),
                "incidence_percent": 100 * fmean(leaf["lesions"] > 0 for leaf in own),
                "mean_lesions": fmean(leaf["lesions"] for leaf in own),
                "mean_severity_percent": fmean(percents) if percents else None,
                "leaves_with_severity": len(percents),
            }
        )
    return rows


def progress_curves(plots: Sequence[Record]) -> dict[tuple[str, str], list[tuple[date, float]]]:
    """Severity by date, for each plot and treatment."""
    curves = defaultdict(list)
    for row in plots:
        if row["date"] and row["mean_severity_percent"] is not None:
            curves[row["plot"], row["treatment"]].append(
                (row["date"], row["mean_severity_percent"])
            )
    return curves


def audpc_rows(plots: Sequence[Record]) -> list[Record]:
    """By trapezoids, in percent-days; empty for a plot with one date. Per day, it compares unequal spans."""
    rows = []
    for (plot, treatment), curve in progress_curves(plots).items():
        days = [(day - curve[0][0]).days for day, _ in curve]
        area = (
            float(np.trapezoid([severity for _, severity in curve], days))
            if len(curve) > 1
            else None
        )
        span = {"first_date": curve[0][0], "last_date": curve[-1][0], "dates": len(curve)}
        rows.append(
            {
                "plot": plot,
                "treatment": treatment,
                **span,
                "audpc": area,
                "audpc_per_day": area and area / days[-1],
            }
        )
    return rows


def assessed_photos(photos: Sequence[Record]) -> list[Record]:
    """The photos that say something about disease, and so belong in means.

    Finding nothing on a photo unlike the model's training photos is no sign of health. But where
    most photos are unlike them and lesions are found on those too, leaving out the others would
    keep only diseased leaves.
    """
    counted = [photo for photo in photos if photo["lesions"] is not None]
    unfamiliar = [photo for photo in counted if photo.get("unfamiliar")]
    if 2 * len(unfamiliar) > len(counted) and any(photo["lesions"] for photo in unfamiliar):
        return counted
    return [photo for photo in counted if photo["lesions"] or not photo.get("unfamiliar")]
