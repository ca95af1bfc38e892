"""CSV as spreadsheets save it and open it."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from detect.core.atomic import atomic_path
from detect.core.errors import LesionError
from detect.core.text import read_text
from detect.formats.raw import number

if TYPE_CHECKING:
    import pandas as pd

Row = Sequence[object]
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 30
_DECIMAL = re.compile(r"-?\d*([.,])\d+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
# A spreadsheet would run such a cell. Our guard is an apostrophe, so text with one gets another.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# How we write a byte of a file's name that isn't valid UTF-8.
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


@dataclass(frozen=True)
class Sheet:
    """A table: the position of each known column, and the rows with their line numbers."""

    columns: Mapping[str, int]
    rows: list[tuple[int, list[str]]]
    delimiter: str
    header: Sequence[str] = ()
    short_lines: frozenset[int] = frozenset()  # whose rows end before the last known column

    def number(self, cell: str) -> float:
        """A cell's number. The table's other numbers tell whether `1.024` is a thousand."""
        if cell.isdigit() or (
            self.delimiter == "," and "," not in cell and cell.isascii() and " " not in cell
        ):
            return number(cell)
        text = cell.strip()
        if grouped := _GROUPED.fullmatch(text):
            mark, fraction = grouped.groups()
            if mark in ".," and not fraction and text.count(mark) == 1:
                if len(self._decimal_marks) != 1:
                    raise ValueError(
                        f"'{text}' may be a decimal or have a thousands separator; save it without"
                        " one"
                    )
                if mark in self._decimal_marks:
                    return number(text.replace(",", "."))
            text = text.replace(mark, "").replace(",", ".")
        return number(text)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        cells = (cell.strip() for _, cells in self.rows for cell in cells)
        return {
            found[1]
            for cell in cells
            if (found := _DECIMAL.fullmatch(cell)) and not _GROUPED.fullmatch(cell)
        }


def read_sheet(
    path: Path,
    spellings: Mapping[str, str],
    is_header: Callable[[Mapping[str, int]], bool],
    headerless: Callable[[list[str]], Sequence[str] | None] = lambda _: None,
) -> Sheet | None:
    """Read the table in `path`, or return None if it is about something else.

    `spellings` maps the `column_key` of header cells to column names. `is_header` says whether
    a row names the needed columns, and `headerless` names those of a row that is already data.
    """
    text = read_text(path)
    try:
        for delimiter in _DELIMITERS:
            for position, (_, cells) in enumerate(
                islice(_rows(text, delimiter), _HEADER_WITHIN_ROWS)
            ):
                names = [spellings.get(column_key(cell), "") for cell in cells]
                if is_header(columns := _positions(names)):
                    rows = islice(_rows(text, delimiter), position + 1, None)
                    data = (row for row in rows if row[1] != cells)
                    return _sheet(columns, data, delimiter, header=cells)
        for delimiter in _DELIMITERS:
            for position, (_, cells) in enumerate(
                islice(_rows(text, delimiter), _HEADER_WITHIN_ROWS)
            ):
                if known := headerless(cells):
                    # Rows above it are titles, but those as wide are data with a fault.
                    numbered = enumerate(_rows(text, delimiter))
                    data = (
                        row
                        for at, row in numbered
                        if at >= position or sum(map(bool, row[1])) >= len(known) - 1
                    )
                    return _sheet(_positions(known), data, delimiter)
    except csv.Error as error:
        raise LesionError(f"{path}: broken CSV ({error})") from error
    return None


def column_key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def unguarded(cell: str) -> str:
    """The text that `write_sheet` was given for this cell."""
    if "\\udc" in cell:
        cell = _ESCAPED_BYTE.sub(lambda escape: chr(int(escape[1], 16)), cell)
    return _without_apostrophe(cell)


@contextmanager
def write_sheet(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[Row]], None]]:
    """Yield a function that appends rows. The file appears, whole, when the block ends."""
    with (
        atomic_path(path) as temporary,
        open(temporary, "w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        _write_rows(file, [header])
        yield partial(_write_rows, file)


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Rows that share their keys, if there are any. Numbers get five decimals; NaN is empty."""
    if records:
        with write_sheet(path, list(records[0])) as add_rows:
            add_rows([_rounded(cell) for cell in record.values()] for record in records)


def read_frame_of_ours(path: Path, texts: Sequence[str]) -> "pd.DataFrame":
    """A table that we wrote. In the columns `texts`, names such as `NA` and `007` stay text."""
    import pandas as pd

    converters = dict.fromkeys(texts, lambda cell: _without_apostrophe(cell) or None)
    return pd.read_csv(path, converters=converters, keep_default_na=False, na_values=[""])


def sheet_text(rows: Iterable[Row]) -> str:
    _write_rows(text := io.StringIO(), rows)
    return text.getvalue().encode(errors="backslashreplace").decode()


def _write_rows(file: TextIO, rows: Iterable[Row]) -> None:
    csv.writer(file).writerows([_guarded(cell) for cell in row] for row in rows)


def _rounded(cell: object) -> object:
    return (None if math.isnan(cell) else round(cell, 5)) if isinstance(cell, float) else cell


def _guarded(cell: object) -> object:
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _without_apostrophe(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if "".join(cells).strip())


def _positions(names: Sequence[str]) -> dict[str, int]:
    return {name: position for position, name in reversed(list(enumerate(names))) if name}


def _sheet(
    columns: Mapping[str, int],
    rows: Iterable[tuple[int, list[str]]],
    delimiter: str,
    header: Sequence[str] = (),
) -> Sheet:
    known_width = max(columns.values()) + 1
    width = max(known_width, len(header))
    listed = list(rows)
    short_lines = frozenset(line for line, cells in listed if len(cells) < known_width)
    for _, cells in listed:
        if len(cells) < width:
            cells += [""] * (width - len(cells))
    return Sheet(columns, listed, delimiter, header, short_lines)
