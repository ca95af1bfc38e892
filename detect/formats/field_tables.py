"""The user's own tables: each photo's plot, treatment and date; and raters' values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

from detect.core.classes import class_key
from detect.core.errors import LesionError, listing
from detect.formats.pairing import PhotoIndex
from detect.formats.raw import Reading
from detect.formats.sheet import Sheet, read_sheet
from detect.formats.table import FILENAME_SPELLINGS, row_text

_FILENAME = dict.fromkeys(FILENAME_SPELLINGS, "filename")
_PLOT_SPELLINGS = _FILENAME | {
    "plot": "plot",
    "plotid": "plot",
    "treatment": "treatment",
    "trt": "treatment",
}
_PLOT_SPELLINGS |= dict.fromkeys(["date", "samplingdate", "assessmentdate"], "date")
_MEASURES = {
    **dict.fromkeys(
        ["percentleafarea", "severity", "percent", "severitypercent"], "percent_leaf_area"
    ),
    **dict.fromkeys(["lesions", "count", "lesioncount"], "lesions"),
}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d\d(?:\d\d)?\b")


class Visit(NamedTuple):
    plot: str
    treatment: str
    date: date | None


def read_plots(path: Path, names: Iterable[str]) -> dict[str, Visit]:
    """The visit of each photo in `names` that the table covers: by filename, or else by a folder named as a plot."""
    sheet = read_sheet(
        path, _PLOT_SPELLINGS, lambda columns: "plot" in columns and len(columns) > 1
    )
    if sheet is None:
        raise LesionError(
            f"{path}: a table of plots needs the column plot, with filename or treatment; date is optional"
        )
    names = list(names)
    index, reading, day_first = PhotoIndex(map(Path, names)), Reading(), _is_day_first(path, sheet)
    visits: dict[str, Visit] = {}
    spellings: dict[str, str] = {}  # `Control` and `control` are one treatment
    for line, cells in sheet.rows:
        with reading.collecting(path, f"line {line}"):
            plot, treatment, day, name = (
                row_text(sheet, cells, own) for own in (*Visit._fields, "filename")
            )
            if not plot:
                raise ValueError("the plot is missing")
            plot, treatment = (
                spellings.setdefault(class_key(own), " ".join(own.split()))
                for own in (plot, treatment)
            )
            visit = Visit(plot, treatment, _date(day, day_first) if day else None)
            key = (
                (photo := index.find(name)) and photo.as_posix()
                if "filename" in sheet.columns
                else plot.casefold()
            )
            if key and visits.setdefault(key, visit) != visit:
                raise ValueError(
                    f"{name or plot} is listed twice, differently; each photo needs one plot and date"
                )
    _require_no_faults(path, reading)
    if "filename" not in sheet.columns:
        folders = {
            name: [own for own in name.casefold().split("/")[:-1] if own in visits]
            for name in names
        }
        visits = {name: visits[own[-1]] for name, own in folders.items() if own}
    if not visits:
        raise LesionError(f"{path}: covers none of the photos, which are named like {names[0]}")
    return visits


def read_reference(
    path: Path, names: Iterable[str]
) -> Mapping[tuple[str, str], Mapping[str, float]]:
    """For each measure and rater, the value of each of the photos `names` that has one."""
    spellings = _FILENAME | _MEASURES | {"rater": "rater"}
    sheet = read_sheet(
        path,
        spellings,
        lambda own: "filename" in own and bool(own.keys() & set(_MEASURES.values())),
    )
    if sheet is None:
        raise LesionError(
            f"{path}: a reference needs the column filename, and percent_leaf_area or lesions"
        )
    index, reading = PhotoIndex(map(Path, names)), Reading()
    values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for line, cells in sheet.rows:
        with reading.collecting(path, f"line {line}"):
            photo = index.find(row_text(sheet, cells, "filename"))
            for measure in ("percent_leaf_area", "lesions"):
                if photo and (cell := row_text(sheet, cells, measure)).upper() not in (
                    "",
                    "NA",
                    "N/A",
                    "NAN",
                    "-",
                ):
                    value = sheet.number(cell.removesuffix("%").strip())
                    if (
                        values[measure, row_text(sheet, cells, "rater")].setdefault(
                            photo.as_posix(), value
                        )
                        != value
                    ):
                        raise ValueError(
                            f"{photo} is listed twice; tell the rows apart with a column rater"
                        )
    _require_no_faults(path, reading)
    if not values:
        raise LesionError(f"{path}: has a value for none of the photos")
    return values


def _is_day_first(path: Path, sheet: Sheet) -> bool:
    """Whether 03/04/2026 is in April, going by the table's other dates."""
    cells = (_DAY_AND_MONTH.match(row_text(sheet, cells, "date")) for _, cells in sheet.rows)
    dates = [(int(own[1]), int(own[3]), own[2], own[0]) for own in cells if own]
    day_first = any(first > 12 or mark == "." for first, _, mark, _ in dates)
    month_first = any(second > 12 for _, second, _, _ in dates)
    if day_first == month_first and (
        unclear := [text for first, second, _, text in dates if first != second]
    ):
        raise LesionError(
            f"{path}: can't tell the day from the month in {unclear[0]}; write dates like 2026-07-31"
        )
    return day_first


def _date(text: str, day_first: bool) -> date:
    # A date that lacks a part would take it from the default, and so differ between two.
    with suppress(ValueError, OverflowError):
        first, second = (
            parser.parse(
                text, default=default, dayfirst=day_first and bool(_DAY_AND_MONTH.match(text))
            ).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if first == second:
            return first
    raise ValueError(f"'{text}' is not a whole date; write it like 2026-07-31")


def _require_no_faults(path: Path, reading: Reading) -> None:
    if reading.faults:
        raise LesionError(listing(f"{path}: not a usable table", reading.faults[:20]))
