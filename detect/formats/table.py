"""Box tables: the CSV layouts of xml_to_csv and Roboflow, of MakeSense, and of keras-retinanet."""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from detect.core.dataset import Dataset, split_named
from detect.core.errors import LesionError
from detect.formats.layout import copied_by_split, short_number
from detect.formats.raw import Corners, RawBox, RawPhoto, Reading, split_in_name, stated_size
from detect.formats.sheet import Sheet, read_sheet, unguarded, write_sheet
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
        "split": "split",
    }.items()
    for spelling in spellings.split()
}
FILENAME_SPELLINGS = [spelling for spelling, column in _SPELLINGS.items() if column == "filename"]
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_EXTENT = ("xmin", "ymin", "box_width", "box_height")
_KERAS_RETINANET = ("filename", *_CORNERS, "class")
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
    """What picks a row's four box cells, and whether those are corners rather than a corner and an extent."""
    by_corners = "xmax" in sheet.columns and "ymax" in sheet.columns
    return itemgetter(
        *(sheet.columns[name] for name in (_CORNERS if by_corners else _EXTENT))
    ), by_corners


def _row_box(sheet: Sheet, values: Sequence[str], by_corners: bool) -> Corners | None:
    """The box in a row's box cells; None if they are empty."""
    if not "".join(values).strip():
        return None
    left, top, third, fourth = (sheet.number(value) for value in values)
    return (left, top, third, fourth) if by_corners else (left, top, left + third, top + fourth)


def row_text(sheet: Sheet, cells: Sequence[str], column: str) -> str:
    """A row's cell in a column that the table may lack."""
    return unguarded(cells[sheet.columns[column]]).strip() if column in sheet.columns else ""


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    sheets = {}
    for path in files:
        if path.suffix.lower() in (".csv", ".tsv"):
            with reading.collecting(path):
                if sheet := read_box_sheet(path):
                    sheets[path] = sheet
    for path, sheet in sheets.items():
        if (
            "score" not in sheet.columns or len(sheets) == 1
        ):  # detections beside the labels are not truth
            _read_rows(path, sheet, reading)
    return reading


def _read_rows(path: Path, sheet: Sheet, reading: Reading) -> None:
    photos: dict[str, RawPhoto] = {}
    box_cells, by_corners = box_columns(sheet)
    for line, cells in sheet.rows:
        with reading.collecting(path, f"line {line}"):
            if not (name := row_text(sheet, cells, "filename")):
                raise ValueError("the photo's name is missing")
            if name not in photos:
                sides = (row_text(sheet, cells, side) for side in ("width", "height"))
                size = stated_size(*(side and sheet.number(side) for side in sides))
                split = split_named(row_text(sheet, cells, "split")) or split_in_name(path.stem)
                photos[name] = RawPhoto(path, name, size=size, split=split)
            if corners := _row_box(sheet, box_cells(cells), by_corners):
                difficult = row_text(sheet, cells, "difficult").lower() in ("1", "true", "yes")
                photos[name].boxes.append(
                    RawBox(corners, row_text(sheet, cells, "class"), f"line {line}", difficult)
                )
    reading.photos += photos.values()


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
    with write_sheet(path, ("filename", "width", "height", "class", *_CORNERS)) as add_rows:
        for photo in dataset.photos:
            boxes = zip(photo.boxes.labels, photo.boxes.xyxy.tolist(), strict=True)
            cells = [(label, *map(short_number, box)) for label, box in boxes] or [(None,) * 5]
            add_rows((photo.name, *photo.size, *own) for own in cells)
