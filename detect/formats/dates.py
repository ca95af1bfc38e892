"""A column of dates, as spreadsheets write them. All its cells have one order of day and month."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date, timedelta

from anyascii import anyascii

# English, French, German, Spanish, Portuguese, Italian and Dutch.
_MONTH_NAMES = (
    "january janvier januar janner enero janeiro gennaio januari",
    "february fevrier februar febrero fevereiro febbraio februari",
    "march mars marz mrz marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juin juni junio junho giugno",
    "july juillet juli julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october octobre oktober octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dezembro dicembre",
)
_EXIF_DATE = re.compile(r"^(\d{4}):(\d\d):(\d\d)")
_TIME = re.compile(r"T?\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s*[+-]\d\d(:?\d\d)?$)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[T_ ]?\d{6}Z?)?")
_SERIAL = re.compile(r"([2-7]\d{4})(?:[.,]\d+)?")
_SERIAL_ZERO = date(1899, 12, 30)  # of Excel, LibreOffice and Google Sheets
_ORDERS = ("dmy", "mdy", "ymd")
_ADVICE = "write dates like 2026-07-31"


class DateColumn:
    """Reads the cells of one column. `03/04/2026` is read in the order that the others show."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._readings = {cell: _readings(cell) for cell in cells if cell}
        dates = {cell: by_order for cell, by_order in self._readings.items() if by_order}
        orders = [order for order in _ORDERS if all(order in known for known in dates.values())]
        if len(orders) > 1 and not _may_start_with_the_year(dates.values(), orders):
            orders = [order for order in orders if order != "ymd"]
        unclear = [
            cell for cell, known in dates.items() if len({known[order] for order in orders}) > 1
        ]
        # No country writes the month first with dots.
        if orders == ["dmy", "mdy"] and all(re.match(r"\d+\.", cell) for cell in unclear):
            orders, unclear = ["dmy"], []
        if not orders:
            examples = {tuple(known): cell for cell, known in dates.items() if len(known) < 3}
            listed = " and ".join(sorted(examples.values())[:3])
            raise ValueError(f"the dates {listed} aren't in one order; {_ADVICE}")
        if unclear:
            parts = "the day from the year" if "ymd" in orders else "the day from the month"
            raise ValueError(f"can't tell {parts} in {unclear[0]}; {_ADVICE}")
        self._order = orders[0]

    def read(self, cell: str) -> date:
        if not self._readings[cell]:
            raise ValueError(f"'{cell}' is not a whole date; {_ADVICE}")
        return self._readings[cell][self._order]


def _readings(cell: str) -> dict[str, date]:
    """The cell's date under each order that makes one of it."""
    text = unicodedata.normalize("NFKC", cell).strip()
    if serial := _SERIAL.fullmatch(text):
        return dict.fromkeys(_ORDERS, _SERIAL_ZERO + timedelta(days=int(serial[1])))
    text = _TIME.sub(" ", _EXIF_DATE.sub(r"\1-\2-\3", text))
    compact = _COMPACT.fullmatch(text.strip())
    numbers = list(compact.groups()) if compact else re.findall(r"\d+", text)
    if len(numbers) == 2 and (month := _month_named_in(text)):
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        fields = dict.fromkeys(_ORDERS, (year, str(month), day))
    elif len(numbers) != 3 or _month_named_in(text):
        return {}
    elif len(numbers[0]) == 4 or re.search("[年년]", text):
        fields = dict.fromkeys(_ORDERS, (numbers[0], numbers[1], numbers[2]))
    else:
        first, second, third = numbers
        fields = {
            "dmy": (third, second, first),
            "mdy": (third, first, second),
            "ymd": (first, second, third),
        }
    return {order: found for order, parts in fields.items() if (found := _date(*parts))}


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as in POSIX
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


def _month_named_in(text: str) -> int | None:
    """The last word that begins one month's name: a weekday such as `mar.` comes before it."""
    for word in reversed(re.findall(r"[^\W\d_]{3,}", text)):
        start = anyascii(word).lower()
        months = [
            number
            for number, names in enumerate(_MONTH_NAMES, 1)
            if any(name.startswith(start) for name in names.split())
        ]
        if len(months) == 1:
            return months[0]
    return None


def _may_start_with_the_year(dates: Iterable[dict[str, date]], orders: list[str]) -> bool:
    """Whether `26/07/03` may be in 2026: that is no future year, and later than 2003."""
    return "ymd" in orders and all(
        known[orders[0]].year <= known["ymd"].year <= date.today().year for known in dates
    )
