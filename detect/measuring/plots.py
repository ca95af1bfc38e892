"""From leaves to plots and treatments: incidence, severity, and the area under the progress curve.

The terms are those of Madden, Hughes and van den Bosch, The Study of Plant Disease Epidemics
(2007). The plot is the unit of replication: leaves are samples of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from math import sqrt
from statistics import fmean, stdev
from typing import Any

import numpy as np

from detect.formats.field_tables import Design
from detect.measuring.severity import Record

Time = date | float
Key = tuple[Any, ...]
_DAYS_OF_ONE_ASSESSMENT = 3
_AREA_NAMES = {
    "mean_severity_percent": "audpc",
    "incidence_percent": "audpc_incidence",
    "mean_lesions": "audpc_lesions",
}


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


def plot_rows(leaves: Sequence[Record], design: Design) -> list[Record]:
    """A row for each plot and time, from records of leaves that hold the plot table's cells.

    Means are over all leaves that have a count, healthy ones too.
    """
    visits = _grouped(leaves, (*design.plot, design.time))
    columns = _constant_columns(visits.values(), design.columns, keep=("date",))
    by_class = [name for name in (leaves[0] if leaves else ()) if name not in design.columns]
    rows = []
    for key in sorted(visits, key=_sort_key):
        visit = visits[key]
        assessed = [leaf for leaf in visit if leaf["lesions"] is not None]
        with_area = [leaf for leaf in assessed if leaf["percent_leaf_area"] is not None]
        row = {name: visit[0][name] for name in columns} | {
            "leaves": len(assessed),
            "incidence_percent": _mean([100.0 * (leaf["lesions"] > 0) for leaf in assessed]),
            "mean_lesions": _mean([leaf["lesions"] for leaf in assessed]),
            "mean_severity_percent": _mean([leaf["percent_leaf_area"] for leaf in with_area]),
            "leaves_with_severity": len(with_area),
            "photos": _photo_count(assessed),
            "photos_with_severity": _photo_count(with_area),
            "photos_left_out": _photo_count(visit) - _photo_count(assessed),
        }
        for name in by_class:
            measure, bracket, label = name.partition("(")
            if bracket and measure == "percent_leaf_area":
                row[f"mean_severity_percent({label}"] = _mean([leaf[name] for leaf in with_area])
            elif bracket and measure == "lesions":
                row[f"mean_lesions({label}"] = _mean([leaf[name] for leaf in assessed])
        rows.append(row)
    return rows


def audpc_rows(plots: Sequence[Record], design: Design) -> list[Record]:
    """A row for each plot, with areas by trapezoids (Shaner and Finney, 1977).

    All plots of a trial are compared on the same assessments, those of at least half of them, and
    over the same span. A plot that missed one gets no area.
    """
    timed = [row for row in plots if row[design.time] is not None]
    columns = [name for name in design.columns if timed and name in timed[0]]
    columns = _constant_columns(_grouped(timed, design.plot).values(), columns)
    columns = [name for name in columns if name not in ("date", design.time)]
    trials = _grouped(timed, design.trial).values()
    return [row for trial in trials for row in _trial_areas(trial, design, columns)]


def _trial_areas(trial: Sequence[Record], design: Design, columns: Sequence[str]) -> list[Record]:
    assessment_of = _assessments(trial, design)
    curves = [
        {assessment_of[row[design.time]]: row for row in visits}
        for visits in _grouped(trial, design.plot).values()
    ]
    schedule = [
        time
        for time in sorted(set(assessment_of.values()))
        if 2 * sum(time in curve for curve in curves) >= len(curves)
    ]
    complete = [curve for curve in curves if all(time in curve for time in schedule)]
    span = None
    if complete and len(schedule) > 1:
        first = max(curve[schedule[0]][design.time] for curve in complete)
        span = first, min(curve[schedule[-1]][design.time] for curve in complete)
    unit = "date" if design.time == "date" else "day"
    rows = []
    for curve in curves:
        any_visit = next(iter(curve.values()))
        visits = [curve[time] for time in schedule if time in curve]
        missed = [time for time in schedule if time not in curve or not curve[time]["leaves"]]
        areas = {
            area_name(measure): None if missed else _area(visits, measure, design.time, span)
            for measure in measures_in(any_visit)
        }
        severity, note = areas.pop("audpc"), ""
        if len(schedule) < 2:
            note = "needs two assessments of at least half of the plots"
        elif missed:
            note = "not assessed on " + ", ".join(time_text(time) for time in missed)
        elif severity is None:
            note = "an assessment has no percent of leaf area"
        rows.append(
            {name: any_visit[name] for name in columns}
            | {
                f"first_{unit}": span and span[0],
                f"last_{unit}": span and span[1],
                "dates": len(schedule) - len(missed),
                "audpc": severity,
                "audpc_per_day": span and severity and severity / (_day(span[1]) - _day(span[0])),
                **areas,
                "photos": sum(visit["photos"] for visit in visits),
                "photos_with_severity": sum(visit["photos_with_severity"] for visit in visits),
                "note": note,
            }
        )
    return rows


def _area(
    visits: Sequence[Record], measure: str, time_column: str, span: tuple[Time, Time] | None
) -> float | None:
    values = [visit[measure] for visit in visits]
    if span is None or None in values:
        return None
    days = [_day(visit[time_column]) for visit in visits]
    within = np.clip(days, _day(span[0]), _day(span[1]))
    return float(np.trapezoid(np.interp(within, days, values), within))


def treatment_rows(
    plots: Sequence[Record], areas: Sequence[Record], design: Design
) -> list[Record]:
    """The mean and standard error over plots, for each treatment, assessment and measure.

    Rows of areas under the curve have no time.
    """
    if not plots:
        return []
    treatment = (*design.trial, "treatment")
    measures = measures_in(plots[0])
    assessed = assessment_rows(plots, design)
    rows = []
    for table, names in ((assessed, measures), (areas, list(map(area_name, measures)))):
        groups = _grouped(table, (*treatment, design.time))
        for key in sorted(groups, key=_sort_key):
            for name in names:
                known = [row for row in groups[key] if row[name] is not None]
                if not known and table is areas:
                    continue
                values = [row[name] for row in known]
                is_severity = name.partition("(")[0] in ("mean_severity_percent", "audpc")
                photos = "photos_with_severity" if is_severity else "photos"
                rows.append(
                    dict(zip((*treatment, design.time), key, strict=True))
                    | {
                        "measure": name,
                        "mean": _mean(values),
                        "standard_error": stdev(values) / sqrt(len(values)) if known[1:] else None,
                        "plots": len(values),
                        "photos": sum(row[photos] for row in known),
                    }
                )
    return rows


def assessment_rows(plots: Sequence[Record], design: Design) -> list[Record]:
    """The rows of `plot_rows`, each at the time when its assessment began."""
    rows = []
    for trial in _grouped(plots, design.trial).values():
        began = _assessments(trial, design)
        rows += [row | {design.time: began.get(row[design.time])} for row in trial]
    return rows


def _assessments(trial: Sequence[Record], design: Design) -> dict[Time, Time]:
    """For each time, the first of its assessment: going round a large trial takes several days."""
    plots_at: dict[Time, set[Key]] = defaultdict(set)
    revisited = set()
    for plot, visits in _grouped(trial, design.plot).items():
        times = [row[design.time] for row in visits if row[design.time] is not None]
        for time in times:
            plots_at[time].add(plot)
        if len(times) > 1:
            revisited.add(plot)
    began: dict[Time, Time] = {}
    start, seen = None, set[Key]()
    for time in sorted(plots_at):
        goes_on = (
            isinstance(start, date)
            and _day(time) - _day(start) < _DAYS_OF_ONE_ASSESSMENT
            and seen.isdisjoint(plots_at[time])
            and not revisited.isdisjoint(plots_at[time])
        )
        if start is None or not goes_on:
            start, seen = time, set()
        seen |= plots_at[time]
        began[time] = start
    return began


def measures_in(plot: Record) -> list[str]:
    """The columns of a row of `plot_rows` that measure disease, those by class last."""
    by_class = [name for name in plot if "(" in name and name.partition("(")[0] in _AREA_NAMES]
    return [*_AREA_NAMES, *by_class]


def area_name(measure: str) -> str:
    """The column that holds the area under a measure's curve."""
    name, bracket, label = measure.partition("(")
    return _AREA_NAMES[name] + bracket + label


def time_text(time: Time | None) -> str:
    if time is None:
        return "no date"
    return time.isoformat() if isinstance(time, date) else f"day {time:g}"


def _day(time: Time) -> float:
    return time.toordinal() if isinstance(time, date) else time


def _grouped(rows: Iterable[Record], columns: Sequence[str]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(name) for name in columns)].append(row)
    return groups


def _constant_columns(
    groups: Iterable[Sequence[Record]], columns: Sequence[str], keep: Sequence[str] = ()
) -> list[str]:
    """The columns that describe whole groups, and not their single rows."""
    varying = {
        name for rows in groups for row in rows for name in columns if row[name] != rows[0][name]
    }
    return [name for name in columns if name not in varying or name in keep]


def _sort_key(key: Key) -> Key:
    """Plot 2 comes before plot 10, and an unknown time first."""
    *names, time = key
    padded = [name.casefold().zfill(12 * name.isdecimal()) for name in names]
    return (*padded, -np.inf if time is None else _day(time))


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def _photo_count(leaves: Iterable[Record]) -> int:
    return len({leaf["filename"] for leaf in leaves})
