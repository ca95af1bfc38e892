"""The VGG Image Annotator's project files, and its JSON and CSV exports."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from detect.core.text import UnknownCodePageError, read_text
from detect.formats.raw import RawPhoto, Reading, label, number, split_in_name
from detect.formats.shapes import Shape, corners_from_extent, ellipse, enclosing, polygon
from detect.formats.sheet import read_sheet
from detect.formats.table import row_text

Record = dict[str, Any]
_COLUMNS = {
    "filename": "filename",
    "regionshapeattributes": "shape",
    "regionattributes": "attributes",
}
_CLASS_ATTRIBUTES = ("class", "label", "labels", "disease", "category", "type", "name", "names")
_NO_CLASS = "lesion"


def recognises(content: Any) -> bool:
    first = next(iter(_photos(content).values()), None) if isinstance(content, dict) else None
    return isinstance(first, dict) and {"filename", "regions"} <= first.keys()


def read_document(path: Path, content: Any, reading: Reading) -> None:
    regions: list[tuple[str, str, Record, Record]] = []
    for record in _photos(content).values():
        drawn = (
            record["regions"].values() if isinstance(record["regions"], dict) else record["regions"]
        )
        for position, region in enumerate(drawn, 1):
            place = f"{record['filename']}, region {position}"
            regions.append(
                (record["filename"], place, region["shape_attributes"], region["region_attributes"])
            )
    _add_photos(
        path, [record["filename"] for record in _photos(content).values()], regions, reading
    )


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    for path in files:
        # `table.read` reports a table that can't be decoded.
        with reading.collecting(path), suppress(UnknownCodePageError):
            _read_table(path, reading)
    return reading


def _read_table(path: Path, reading: Reading) -> None:
    if "shape" not in read_text(path).lower():  # spares a search for the header in other tables
        return
    if not (sheet := read_sheet(path, _COLUMNS, lambda columns: len(columns) == len(_COLUMNS))):
        return
    names = [row_text(sheet, cells, "filename") for _, cells in sheet.rows]
    regions = []
    for name, (line, cells) in zip(names, sheet.rows, strict=True):
        with reading.collecting(path, f"line {line}"):
            if not (written := row_text(sheet, cells, "shape")):
                raise ValueError("the shape is missing; a healthy photo's is {}")
            if shape := json.loads(written):
                attributes = json.loads(row_text(sheet, cells, "attributes") or "{}")
                regions.append((name, f"line {line}", shape, attributes))
    _add_photos(path, names, regions, reading)


def _photos(content: Record) -> Record:
    return content.get("_via_img_metadata", content)


def _add_photos(
    path: Path, names: list[str], regions: list[tuple[str, str, Record, Record]], reading: Reading
) -> None:
    photos = {name: RawPhoto(path, name, split=split_in_name(path.stem)) for name in names}
    reading.photos += photos.values()
    keys = sorted({key for *_, attributes in regions for key, value in attributes.items() if value})
    usual = [key for name in _CLASS_ATTRIBUTES for key in keys if key.lower() == name]
    if len(keys) > 1 and not usual:
        raise ValueError(
            f"any of the attributes {', '.join(keys)} may be the class; "
            "rename the right one to 'class'"
        )
    key = next(iter(usual or keys), None)
    for name, place, shape, attributes in regions:
        with reading.collecting(path, place):
            name_of_class = attributes.get(key, "") if key else _NO_CLASS
            if isinstance(name_of_class, dict):  # check boxes
                name_of_class = " and ".join(
                    option for option, checked in name_of_class.items() if checked
                )
            photos[name].boxes.append(_shape(shape).labelled(label(name_of_class), place))


def _shape(shape: Record) -> Shape:
    if "width" in shape:
        return Shape(corners_from_extent([shape[key] for key in ("x", "y", "width", "height")]))
    if "all_points_x" in shape:
        points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
        coordinates = [value for point in points for value in point]
        is_line = shape.get("name") == "polyline" and coordinates[:2] != coordinates[-2:]
        return Shape(enclosing(coordinates)) if is_line else polygon(coordinates)
    radii = [number(shape.get(key, shape.get("r", 0))) for key in ("rx", "ry")]
    centre = number(shape["cx"]), number(shape["cy"])
    return ellipse(centre, radii, math.degrees(shape.get("theta", 0)))
