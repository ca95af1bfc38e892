"""The page that `measure` writes: treatments, agreement with raters, and the overlays."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from urllib.parse import quote

from PIL import Image

from detect.core.errors import counted
from detect.core.parallel import ordered_map
from detect.core.results import Claim
from detect.formats.field_tables import Design
from detect.images import fit_within, read_photo
from detect.measuring.agreement import Agreement, Paired
from detect.measuring.plots import (
    area_name,
    assessed_photos,
    assessment_rows,
    measures_in,
    time_text,
)
from detect.measuring.severity import Record
from detect.report.pages import data_address, write_page

PAGE_NAME = "report.html"
_MOST_PICTURES, _PICTURE_SIDE = 96, 560
_TITLES = {
    "mean_severity_percent": "Leaf area diseased, %",
    "incidence_percent": "Leaves with a lesion, %",
    "mean_lesions": "Lesions a leaf",
    "percent_leaf_area": "Leaf area diseased, %",
    "lesions": "Lesions",
}
_FIGURE_ENDINGS = {
    "mean_severity_percent": "",
    "incidence_percent": "-incidence",
    "mean_lesions": "-lesions",
}


@dataclass(frozen=True)
class TrialReport:
    """The rows of the tables. `flags` has the reason to look at a photo, by its name."""

    model: str
    photos: Sequence[Record]
    flags: Mapping[str, str]
    overlays: Mapping[str, Path]
    notes: Sequence[str] = ()
    design: Design | None = None
    plots: Sequence[Record] = ()
    areas: Sequence[Record] = ()
    treatments: Sequence[Record] = ()
    agreements: Sequence[tuple[Paired, Agreement]] = ()


@dataclass
class _Section:
    """One measure: for each treatment, its row of `treatment_rows` under each heading."""

    title: str
    headings: list[str]
    means: dict[str, dict[str, Record]]
    figure: str = ""


class _Photo(NamedTuple):
    record: Record
    flag: str
    link: str
    picture: str


def write_trial_page(report: TrialReport, claim: Claim) -> Path:
    """Write the page and its figures."""
    path = claim(PAGE_NAME)
    assessed = assessed_photos(report.photos)
    percents = [value for photo in assessed if (value := photo["percent_leaf_area"]) is not None]
    write_page(
        path,
        "trial.html",
        report=report,
        assessed=len(assessed),
        lesions=sum(photo["lesions"] for photo in assessed),
        with_percent=len(percents),
        mean_percent=fmean(percents) if percents else None,
        sections=_sections(report, report.design, claim) if report.design else [],
        agreement_figures=_agreement_figures(report.agreements, claim),
        photos=_photos(report, path.parent),
        titles=_TITLES,
        counted=counted,
        number=_number,
        time_text=time_text,
    )
    return path


def _sections(report: TrialReport, design: Design, claim: Claim) -> list[_Section]:
    measures = measures_in(report.plots[0]) if report.plots else []
    by_disease = [name for name in measures if name.startswith("mean_severity_percent(")]
    sections = []
    for measure in [*_FIGURE_ENDINGS, *(by_disease if len(by_disease) > 1 else ())]:
        rows = [row for row in report.treatments if row["measure"] == measure and row["plots"]]
        if not rows:
            continue
        times = sorted({row[design.time] for row in rows} - {None})
        headings = [time_text(time) for time in times]
        means: dict[str, dict[str, Record]] = defaultdict(dict)
        for row in rows:
            means[_treatment(row, design)][time_text(row[design.time])] = row
        if any(row[design.time] is None for row in rows):
            headings.append(time_text(None))
        areas = [row for row in report.treatments if row["measure"] == area_name(measure)]
        for row in areas:
            means[_treatment(row, design)]["AUDPC"] = row
        name, _, disease = measure.partition("(")
        title = f"{_TITLES[name]}: {disease[:-1]}" if disease else _TITLES[name]
        section = _Section(title, headings + ["AUDPC"] * bool(areas), dict(means))
        if not disease:
            section.figure = data_address(_figure(report, design, measure, rows, claim))
        sections.append(section)
    return sections


def _figure(
    report: TrialReport, design: Design, measure: str, rows: Sequence[Record], claim: Claim
) -> bytes:
    """Progress curves, or a dot plot for a single date."""
    from detect.report.field_figures import write_dot_figure, write_progress_figure

    title, ending = _TITLES[measure], _FIGURE_ENDINGS[measure]
    dated = [row for row in rows if row[design.time] is not None]
    if len({row[design.time] for row in dated}) > 1:
        curves = defaultdict(list)
        for row in dated:
            curves[_treatment(row, design)].append(row)
        return write_progress_figure(curves, design.time, title, claim, f"progress{ending}")
    shown = dated or rows
    values = defaultdict(list)
    for plot in assessment_rows(report.plots, design):
        if plot[design.time] == shown[0][design.time] and plot[measure] is not None:
            values[_treatment(plot, design)].append(plot[measure])
    means = {_treatment(row, design): row for row in shown}
    return write_dot_figure(means, values, title, claim, f"treatments{ending}")


def _agreement_figures(agreements: Sequence[tuple[Paired, Agreement]], claim: Claim) -> list[str]:
    if not agreements:
        return []
    from detect.report.field_figures import write_agreement_figure

    by_measure = defaultdict(list)
    for values, result in agreements:
        by_measure[result.measure].append((values, result))
    return [
        data_address(write_agreement_figure(pairs, _TITLES[measure], claim))
        for measure, pairs in by_measure.items()
    ]


def _photos(report: TrialReport, folder: Path) -> list[_Photo]:
    """Flagged photos, then the others, each worst first. The first of both kinds get a picture."""
    worst_first = sorted(
        report.photos,
        key=lambda photo: (
            photo["lesions"] is not None,
            -(photo["percent_leaf_area"] or 0),
            -(photo["lesions"] or 0),
        ),
    )
    flagged = [photo for photo in worst_first if photo["filename"] in report.flags]
    others = [photo for photo in worst_first if photo["filename"] not in report.flags]
    flagged_shown = flagged[: max(_MOST_PICTURES // 2, _MOST_PICTURES - len(others))]
    shown = {photo["filename"] for photo in [*flagged_shown, *others][:_MOST_PICTURES]}

    def picture_of(name: str) -> str:
        pixels, _ = read_photo(report.overlays[name], fit_within(_PICTURE_SIDE))
        return data_address(Image.fromarray(pixels))

    drawn = [name for name in shown if name in report.overlays]
    pictures = dict(zip(drawn, ordered_map(picture_of, drawn), strict=True))
    entries = []
    for photo in [*flagged, *others]:
        name, link = photo["filename"], ""
        if overlay := report.overlays.get(name):
            link = quote(os.fsencode(Path(os.path.relpath(overlay, folder)).as_posix()))
        entries.append(_Photo(photo, report.flags.get(name, ""), link, pictures.get(name, "")))
    return entries


def _treatment(row: Record, design: Design) -> str:
    names = [row[name] for name in (*design.trial, "treatment") if row[name]]
    return ", ".join(names) or "all plots"


def _number(value: float | None, decimals: int = 2) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:,.{decimals}f}"
