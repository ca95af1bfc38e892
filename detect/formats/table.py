"""Box tables: the layouts of xml_to_csv, Roboflow, MakeSense, keras-retinanet and Open Images."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.ledger import Ledger
from detect.core.text import UnknownCodePageError, read_bytes
from detect.formats import review
from detect.formats.layout import copied_by_split, short_number
from detect.formats.raw import (
    Corners,
    Origin,
    RawBox,
    RawPhoto,
    Reading,
    four_numbers,
    is_set,
    means_healthy,
    split_in_name,
    stated_size,
    stated_splits,
)
from detect.formats.sheet import Row, Sheet, read_sheet, unguarded, write_sheet
from detect.images import is_photo

_SPELLINGS = {
    spelling: column
    for column, spellings in {
        "filename": "filename file imagename image imagepath imagefile imageid path filepath photo",
        "class": "class classname label labelname category disease",
        "xmin": "xmin x1 left bboxx",
        "ymin": "ymin y1 top bboxy",
        "xmax": "xmax x2 right",
        "ymax": "ymax y2 bottom",
        "box_width": "bboxwidth",
        "box_height": "bboxheight",
        "width": "width imagewidth",
        "height": "height imageheight",
        "score": "score confidence conf",
        "difficult": "difficult",
        "crowd": "isgroupof iscrowd",
        "split": "split subset",
        review.FIELD: review.FIELD,
    }.items()
    for spelling in spellings.split()
}
FILENAME_SPELLINGS = [spelling for spelling, column in _SPELLINGS.items() if column == "filename"]
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_EXTENT = ("xmin", "ymin", "box_width", "box_height")
_KERAS_RETINANET = ("filename", *_CORNERS, "class")
_LARGEST_FRACTION = 1.5  # a box may hang over the edge
_BOX_ROW = re.compile(rb"([,;\t|]\"?[-\d.]+\"?){4}|region_shape_attributes")
_MAKESENSE = ("class", *_EXTENT, "filename", "width", "height")


def read_box_sheet(path: Path) -> Sheet | None:
    """The table in `path`, if it has a photo, a class and a box in each row."""
    sheet = read_sheet(path, _SPELLINGS, _is_header, _headerless)
    if sheet:
        lacking = min(
            (
                [name for name in ("filename", "class", *box) if name not in sheet.columns]
                for box in (_CORNERS, _EXTENT)
            ),
            key=len,
        )
        if lacking:
            raise LesionError(f"{path}: a table of boxes, but without the column '{lacking[0]}'")
    return sheet


def box_columns(sheet: Sheet) -> tuple[Callable[[Sequence[str]], Any], bool]:
    """What picks a row's four box cells, and whether those are corners rather than an extent."""
    by_corners = "xmax" in sheet.columns and "ymax" in sheet.columns
    return itemgetter(
        *(sheet.columns[name] for name in (_CORNERS if by_corners else _EXTENT))
    ), by_corners


def _row_box(sheet: Sheet, values: Sequence[str], by_corners: bool) -> Corners | None:
    """The box in a row's box cells; None if they are empty."""
    if not values[0].strip() and not "".join(values).strip():
        return None
    left, top, third, fourth = four_numbers(*values, parse=sheet.number)
    return (left, top, third, fourth) if by_corners else (left, top, left + third, top + fourth)


def row_text(sheet: Sheet, cells: Sequence[str], column: str) -> str:
    """A row's cell in a column that the table may lack."""
    return unguarded(cells[sheet.columns[column]]).strip() if column in sheet.columns else ""


def read(files: Sequence[Path]) -> Reading:
    reading, sheets, undecoded = Reading(), {}, []
    for path in files:
        with reading.collecting(path):
            try:
                if sheet := read_box_sheet(path):
                    sheets[path] = sheet
            except UnknownCodePageError as error:
                undecoded.append((path, str(error)))
    # A table about something else doesn't stop the labels from being read.
    reading.faults += (fault for path, fault in undecoded if _BOX_ROW.search(read_bytes(path)))
    is_scored = {path: _has_scores(sheet) for path, sheet in sheets.items()}
    for path, sheet in sheets.items():
        if not is_scored[path] or len(sheets) == 1:  # detections beside the labels are not truth
            photos = _read_rows(path, sheet, reading)
            if is_scored[path] and Ledger(path.parent).holds(path.name):  # as `predict` wrote it
                for photo in photos:
                    photo.by_model, photo.origin = True, Origin.DETECTIONS
            reading.photos += photos
    return reading


def _has_scores(sheet: Sheet) -> bool:
    """Open Images gives its labels a confidence of 1."""
    if "score" not in sheet.columns:
        return False
    return {row_text(sheet, cells, "score") for _, cells in sheet.rows} - {""} != {"1"}


def _read_rows(path: Path, sheet: Sheet, reading: Reading) -> list[RawPhoto]:
    photos: dict[str, RawPhoto] = {}
    marks: dict[str, set[str]] = defaultdict(set)
    box_cells, by_corners = box_columns(sheet)
    has_flags = "difficult" in sheet.columns or "crowd" in sheet.columns
    class_column = sheet.columns["class"]
    labels = {
        text: unguarded(text).strip() for text in {row[class_column] for _, row in sheet.rows}
    }
    splits, file_split = {}, split_in_name(path.stem)
    if "split" in sheet.columns:
        words = {row_text(sheet, cells, "split") for _, cells in sheet.rows}
        splits = stated_splits(words, path, reading)
    for line, cells in sheet.rows:
        place = f"line {line}"
        try:
            if not (name := row_text(sheet, cells, "filename")):
                raise ValueError("the photo's name is missing")
            if not (photo := photos.get(name)):
                sides = (row_text(sheet, cells, side) for side in ("width", "height"))
                size = stated_size(*(side and sheet.number(side) for side in sides))
                photos[name] = photo = RawPhoto(path, name, size=size)
            if splits and (split := splits[row_text(sheet, cells, "split")]):
                if photo.split not in (None, split):
                    raise ValueError(f"{name} is in both {photo.split} and {split}; keep it in one")
                photo.split = split
            if review.FIELD in sheet.columns:
                marks[name].add(row_text(sheet, cells, review.FIELD))
            label = labels[cells[class_column]]
            if corners := _row_box(sheet, box_cells(cells), by_corners):
                difficult = has_flags and is_set(row_text(sheet, cells, "difficult"))
                crowd = has_flags and is_set(row_text(sheet, cells, "crowd"))
                photo.boxes.append(RawBox(corners, label, place, difficult=difficult, crowd=crowd))
            elif label and not means_healthy(label):
                raise ValueError(f"'{label}' has no box; a healthy photo's row has no class")
            elif line in sheet.short_lines and not _is_only_trimmed(sheet, cells):
                raise ValueError("the row is cut short; a healthy photo's has empty box cells")
        except ValueError as error:  # a context for every row would slow the load by a tenth
            reading.faults.append(f"{path}, {place}: {error}")
    boxes = [box for photo in photos.values() for box in photo.boxes]
    in_fractions = all(max(box.corners) <= _LARGEST_FRACTION for box in boxes)
    for name, photo in photos.items():
        photo.normalised = in_fractions
        photo.split = photo.split or file_split
        if len(marks.get(name, ())) == 1:
            photo.by_model = review.is_unchanged(marks[name].pop(), photo.boxes)
    return list(photos.values())


def _is_only_trimmed(sheet: Sheet, cells: Sequence[str]) -> bool:
    """Whether a short row is a healthy photo's, whose last, empty cells a spreadsheet left out.

    Excel does that to 16 rows at a time, so a lone short row after full ones was cut.
    """
    sides = [side for side in ("width", "height") if side in sheet.columns]
    is_last = cells is sheet.rows[-1][1]
    is_lone = len(sheet.short_lines) == 1 and len(sheet.rows) > 1
    return all(row_text(sheet, cells, side) for side in sides) and not (is_last and is_lone)


def _is_header(columns: Mapping[str, int]) -> bool:
    """One column may be missing, so that we can say which."""
    return any(
        len({"filename", "class", *box} - columns.keys()) <= 1 for box in (_CORNERS, _EXTENT)
    )


def _headerless(cells: list[str]) -> Sequence[str] | None:
    for layout in (_KERAS_RETINANET, _MAKESENSE):
        fits = len(cells) >= len(layout) and not "".join(cells[len(layout) :]).strip()
        fits = fits and is_photo(Path(cells[layout.index("filename")].strip()))
        if fits and all(re.fullmatch(r"[-+\d.,eE\s]*", cell) for cell in cells[1:5]):
            return layout
    return None


def write(dataset: Dataset, folder: Path) -> None:
    """A folder for each split, with its photos and `_annotations.csv`."""
    for split, photos in copied_by_split(dataset, folder).items():
        write_file(photos, folder / split / "_annotations.csv")


def write_file(dataset: Dataset, path: Path) -> None:
    marked = any(photo.by_model for photo in dataset.photos)
    header = ["filename", "width", "height", "class", *_CORNERS, *[review.FIELD] * marked]
    with write_sheet(path, header) as add_rows:
        for photo in dataset.photos:
            corners = [list(map(short_number, box)) for box in photo.boxes.xyxy.tolist()]
            boxes = list(zip(photo.boxes.labels, corners, strict=True))
            mark = [review.checksum(boxes) if photo.by_model else None] if marked else []
            rows: list[Row] = [(label, *box) for label, box in boxes] or [(None,) * 5]
            add_rows((photo.name, *photo.size, *row, *mark) for row in rows)
