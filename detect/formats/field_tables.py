"""The user's own tables: each photo's plot, treatment and date; and raters' values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detect.core.classes import class_key
from detect.core.errors import LesionError, listing
from detect.formats.dates import DateColumn
from detect.formats.pairing import PhotoIndex
from detect.formats.raw import Reading
from detect.formats.sheet import Sheet, column_key, read_sheet, unguarded
from detect.formats.table import FILENAME_SPELLINGS, row_text

Cells = dict[str, Any]
Reference = Mapping[tuple[str, str], Mapping[str, float]]


def _spelled(**columns: str) -> dict[str, str]:
    spellings = {key: column for column, keys in columns.items() for key in keys.split()}
    return dict.fromkeys(FILENAME_SPELLINGS, "filename") | spellings


_PLOT_SPELLINGS = _spelled(
    plot="plot plotid plotno plotnumber plotname",
    treatment="treatment trt treatmentname",
    date="date samplingdate assessmentdate ratingdate datetime",
    days="days day dai dpi dap das daysafterinoculation dayspostinoculation daysafterinfection"
    " dayspostinfection daysafterplanting daysaftersowing daysaftertreatment",
    leaf="leaf leafno leafnumber",
    year="year",
    month="month",
)
_REFERENCE_SPELLINGS = _spelled(
    percent_leaf_area="percentleafarea severity percent severitypercent",
    lesions="lesions count lesioncount",
    rater="rater",
)
_TRIAL_COLUMNS = ("trial", "experiment", "site", "location", "year", "season")
# Plot numbers may start again in each of these.
_BLOCK_COLUMNS = ("block", "rep", "replicate", "replication", "field", "cultivar", "variety")
# A column of the user's with one of these names would hide a result.
_RESULT_COLUMNS = re.compile(
    r"filename|plots?|treatment|dates?|days|leaf|leaves.*|lesions.*|photos.*|note|taken|latitude"
    r"|longitude|unfamiliar|measure|mean.*|standard_error|(first|last)_da.*|audpc.*|incidence_.*"
    r"|percent_.*|(lesion|leaf|hole|median_lesion)_area_.*|pixels_per_mm|[xy](min|max)|cut"
)
_MISSING = ("", "NA", "N/A", "#N/A", "NAN", "NULL", "-", ".")
_WHOLE_DAYS = re.compile(r"(?:days?|d)?\s*(-?\d{1,3})\s*(?:days?|d|d[ap][ips])?", re.IGNORECASE)
_LOWEST_SCAN_DPI = 72


@dataclass(frozen=True)
class Design:
    """The columns of a plot table, as the results name them.

    `time` holds dates or days. `plot` are the columns that tell plots apart, and `trial` those
    among them that tell apart trials, each with its own schedule.
    """

    columns: tuple[str, ...]
    time: str
    plot: tuple[str, ...]
    trial: tuple[str, ...]


@dataclass(frozen=True)
class PlotTable:
    """`cells` has each photo's row by leaf number, or under None for the whole photo."""

    design: Design
    cells: Mapping[str, Mapping[int | None, Cells]]


def read_plots(path: Path, names: Iterable[str]) -> PlotTable:
    """The rows of the photos `names`: by filename, or else by a folder named as a plot."""
    sheet = read_sheet(path, _PLOT_SPELLINGS, lambda columns: "plot" in columns)
    if sheet is None:
        raise LesionError(
            f"{path}: a table of plots needs the column plot; filename, treatment and date are"
            " optional"
        )
    names = list(names)
    try:
        reader = _PlotReader(sheet)
    except ValueError as error:
        raise LesionError(f"{path}: {error}") from error
    index, reading = PhotoIndex(map(Path, names)), Reading()
    by_name = "filename" in sheet.columns
    rows: list[tuple[int, str, int | None, Cells]] = []
    for line, row in sheet.rows:
        with reading.collecting(path, f"line {line}"):
            cells = reader.cells(row)
            if not by_name:
                rows.append((line, _name_key(cells["plot"]), None, cells))
            elif photo := index.find(row_text(sheet, row, "filename")):
                rows.append((line, photo.as_posix(), reader.leaf(row), cells))
    _fill_blanks([cells for *_, cells in rows], reader.design)
    found: dict[str, dict[int | None, Cells]] = defaultdict(dict)
    for line, key, leaf, cells in rows:
        with reading.collecting(path, f"line {line}"):
            first = found[key].setdefault(leaf, cells)
            if any(
                first[name] != cells[name] for name in (*reader.design.plot, reader.design.time)
            ):
                raise ValueError(
                    f"{key} is listed twice, differently; each photo needs one plot and date, or"
                    " a row for each number in a column leaf"
                )
    _require_no_faults(path, reading)
    covered = dict(found) if by_name else _by_folder(names, found)
    if not covered:
        raise LesionError(f"{path}: covers none of the photos, which are named like {names[0]}")
    return PlotTable(reader.design, covered)


class _PlotReader:
    """What the columns of a plot table mean, which their cells decide as well as their names."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._spellings: dict[tuple[str, str], str] = {}
        self._has_date_parts = "date" not in sheet.columns and all(
            part in sheet.columns for part in ("year", "month", "days")
        )
        self._days = self._column_of_days()
        dated = [name for name in ("date", "days") if name in sheet.columns and name != self._days]
        self._date = next((name for name in dated if name == "date" or self._holds_dates(name)), "")
        self._dates = DateColumn(self._date_text(row) for _, row in sheet.rows)
        self._numbers_leaves = self._lists_a_photo_for_several_leaves()
        used = ["filename", "plot", "treatment", self._date, self._days]
        used += ["leaf"] * self._numbers_leaves
        self._carried = _carried_columns(sheet, {sheet.columns.get(name) for name in used})
        time = "date"
        if self._days:
            time = sheet.header[sheet.columns["days"]].strip() if self._days == "days" else "days"
        trial = [name for name in self._carried if column_key(name) in _TRIAL_COLUMNS]
        blocks = [name for name in self._carried if column_key(name) in _BLOCK_COLUMNS]
        self.design = Design(
            columns=tuple(dict.fromkeys(["plot", "treatment", "date", time, *self._carried])),
            time=time,
            plot=(*trial, "treatment", *blocks, "plot"),
            trial=tuple(trial),
        )

    def cells(self, row: Sequence[str]) -> Cells:
        cells: Cells = {name: row_text(self._sheet, row, name) for name in ("plot", "treatment")}
        if not cells["plot"]:
            raise ValueError("the plot is missing")
        date_text = self._date_text(row)
        cells["date"] = self._dates.read(date_text) if date_text else None
        if self._days:
            cells[self.design.time] = self._days_in(_value(self._sheet, row, self._days))
        cells |= {name: unguarded(row[at]).strip() for name, at in self._carried.items()}
        for name in self.design.plot:  # `Plot E` and `plot E` are one, under its first spelling
            spelling = " ".join(cells[name].split())
            cells[name] = self._spellings.setdefault((name, _name_key(spelling)), spelling)
        return cells

    def leaf(self, row: Sequence[str]) -> int | None:
        if not self._numbers_leaves or not (text := _value(self._sheet, row, "leaf")):
            return None
        if (number := self._sheet.number(text)) < 1 or number % 1:
            raise ValueError(f"'{text}' is not the number of a leaf, which start at 1")
        return int(number)

    def _values(self, column: str) -> list[str]:
        return [text for _, row in self._sheet.rows if (text := _value(self._sheet, row, column))]

    def _column_of_days(self) -> str:
        """Days after inoculation count before dates, since blocks may be inoculated in turn."""
        values = self._values("days")
        if values and not self._has_date_parts and not self._holds_dates("days"):
            header = column_key(self._sheet.header[self._sheet.columns["days"]])
            is_resolution = header == "dpi" and all(
                text.isdecimal() and int(text) >= _LOWEST_SCAN_DPI for text in values
            )
            # Beside a date, `day` may be that of the week or of the month.
            if not is_resolution and not (header == "day" and "date" in self._sheet.columns):
                return "days"
        values = self._values("date")
        return "date" if values and all(map(_WHOLE_DAYS.fullmatch, values)) else ""

    def _holds_dates(self, column: str) -> bool:
        return any(
            len(re.findall(r"\d+", text)) > 2 or re.search(r"\d{5}|\d.[^\W\d]{3,}.+\d", text)
            for text in self._values(column)
        )

    def _date_text(self, row: Sequence[str]) -> str:
        if not self._has_date_parts:
            return _value(self._sheet, row, self._date)
        return " ".join(
            _value(self._sheet, row, part) for part in ("year", "month", "days")
        ).strip()

    def _days_in(self, text: str) -> float | None:
        if whole := _WHOLE_DAYS.fullmatch(text):
            return int(whole[1])
        return self._sheet.number(text) if text else None

    def _lists_a_photo_for_several_leaves(self) -> bool:
        """If none is, `leaf` is a name or a place on the plant, and is carried like any column."""
        listed = {
            (row_text(self._sheet, row, "filename"), row_text(self._sheet, row, "leaf"))
            for _, row in self._sheet.rows
        }
        return "filename" in self._sheet.columns and len(listed) > len(dict(listed))


def _carried_columns(sheet: Sheet, used: set[int | None]) -> dict[str, int]:
    """The positions of the other columns, by the names that they get in the results."""
    carried: dict[str, int] = {}
    for position, header in enumerate(sheet.header):
        if position not in used and (name := unguarded(header).strip()):
            while _RESULT_COLUMNS.fullmatch(name) or name in carried:
                name = f"given_{name}"
            carried[name] = position
    return carried


def _fill_blanks(rows: Sequence[Cells], design: Design) -> None:
    """A plot's treatment or block may stand in only one of its rows, as under merged cells."""
    by_plot = defaultdict(list)
    for cells in rows:
        by_plot[cells["plot"]].append(cells)
    for same_name in by_plot.values():
        stated = {name: {cells[name] for cells in same_name} - {""} for name in design.plot}
        if all(len(values) <= 1 for values in stated.values()):  # else these are several plots
            for cells in same_name:
                cells |= {name: value for name, values in stated.items() for value in values}


def _by_folder(
    names: Sequence[str], plots: Mapping[str, dict[int | None, Cells]]
) -> dict[str, dict[int | None, Cells]]:
    """Each photo gets the row of the innermost of its folders that is named as a plot."""
    return {
        name: plots[key]
        for name in names
        for key in map(_name_key, name.split("/")[:-1])
        if key in plots
    }


def _name_key(name: str) -> str:
    """Spreadsheets turn plot `01` into 1, and pandas into 1.0."""
    number = re.fullmatch(r"(\d{1,9})(?:\.0)?", name)
    return str(int(number[1])) if number else class_key(name)


def read_reference(path: Path, names: Iterable[str]) -> Reference:
    """For each measure and rater, the value of each of the photos `names` that has one."""
    measures = ("percent_leaf_area", "lesions")
    sheet = read_sheet(
        path,
        _REFERENCE_SPELLINGS,
        lambda columns: "filename" in columns and any(name in columns for name in measures),
    )
    if sheet is None:
        raise LesionError(
            f"{path}: a reference needs the column filename, and percent_leaf_area or lesions"
        )
    index, reading = PhotoIndex(map(Path, names)), Reading()
    raters: dict[str, str] = {}
    values: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for line, row in sheet.rows:
        with reading.collecting(path, f"line {line}"):
            photo = index.find(row_text(sheet, row, "filename"))
            spelling = " ".join(row_text(sheet, row, "rater").split())
            rater = raters.setdefault(class_key(spelling), spelling)
            for measure in measures:
                if not photo or not (text := _value(sheet, row, measure)):
                    continue
                value = sheet.number(text.removesuffix("%").strip())
                if value < 0 or (measure == "percent_leaf_area" and value > 100):
                    raise ValueError(f"{measure} can't be {text}; leave a missing value empty")
                if values[measure, rater].setdefault(photo.as_posix(), value) != value:
                    raise ValueError(
                        f"{photo} is listed twice; tell the rows apart with a column rater"
                    )
    _require_no_faults(path, reading)
    if not values:
        raise LesionError(f"{path}: has a value for none of the photos")
    return dict(values)


def _value(sheet: Sheet, row: Sequence[str], column: str) -> str:
    """A cell's text, which is empty where it says that the value is missing."""
    text = row_text(sheet, row, column)
    return "" if text.upper() in _MISSING else text


def _require_no_faults(path: Path, reading: Reading) -> None:
    if reading.faults:
        raise LesionError(listing(f"{path}: not a usable table", reading.faults[:20]))
