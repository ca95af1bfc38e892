"""Detections files: our `detections.csv`, and COCO results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, pairwise
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, listing
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.machine import collector_paused
from detect.core.text import read_text
from detect.formats import coco
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.raw import Reading
from detect.formats.sheet import Row, Sheet, unguarded
from detect.formats.table import box_columns, read_box_sheet

COLUMNS = ("filename", "class", "score", "xmin", "ymin", "xmax", "ymax")


class _Listed(NamedTuple):
    """The photos that a file names; and for each detection its photo, its class, and its corners and score."""

    photos: list[str]
    references: list[str]
    labels: list[str]
    values: Floats


def detection_rows(name: str, detections: Detections) -> Iterator[Row]:
    """A photo's rows of `detections.csv`; an empty one if it has no detections."""
    if not detections:
        yield name, *[None] * (len(COLUMNS) - 1)
    scores, boxes = detections.scores.round(5).tolist(), detections.xyxy.round(2).tolist()
    for label, score, box in zip(detections.labels, scores, boxes, strict=True):
        yield name, label, score, *box


@collector_paused()
def read_detections(path: Path, scored: Dataset, whole: Dataset) -> dict[str, Detections]:
    """The detections in a file, by the name of their photo in `whole`, or by the file's own name if it has none.

    A name that fits photos in several splits means the one in `scored`.
    """
    reading = Reading()
    with reading.collecting(path):
        listed = (
            _read_coco(path, scored) if path.suffix.lower() == ".json" else _read_csv(path, reading)
        )
    if reading.faults:
        raise LesionError(listing(f"{path}: not a usable detections file", reading.faults[:20]))

    own_names = {photo.name for photo in whole.photos}
    strange = [reference for reference in listed.photos if reference not in own_names]
    indexes = [
        PhotoIndex(Path(photo.name) for photo in own.photos if strange) for own in (whole, scored)
    ]
    names = {reference: _photo_name(path, reference, *indexes) for reference in strange}
    numbers: dict[str, int] = {}
    number_of = {
        own: numbers.setdefault(names.get(own, own), len(numbers)) for own in listed.photos
    }
    photo = np.fromiter(map(number_of.__getitem__, listed.references), np.int64)
    order = np.argsort(photo, kind="stable")
    values, labels = listed.values[order], np.array(listed.labels, dtype=object)[order]
    corners, ends = (
        geometry.ordered(values[:, :4]),
        np.searchsorted(photo[order], np.arange(len(numbers) + 1)),
    )
    return {
        name: Detections(corners[start:stop], labels[start:stop], values[start:stop, 4])
        for name, (start, stop) in zip(numbers, pairwise(ends.tolist()), strict=True)
    }


def _photo_name(path: Path, reference: str, whole: PhotoIndex, scored: PhotoIndex) -> str:
    try:
        try:
            photo = whole.find(reference)
        except AmbiguousPhotoError:
            photo = scored.find(reference)
    except AmbiguousPhotoError as error:
        raise LesionError(f"{path}: {error}") from error
    return photo.as_posix() if photo else reference


def _read_csv(path: Path, reading: Reading) -> _Listed:
    sheet = read_box_sheet(path)
    if sheet is None or "score" not in sheet.columns:
        raise ValueError(f"the header must name the columns {', '.join(COLUMNS)}")

    def texts(rows: list[list[str]], column: str) -> list[str]:
        cells = list(map(itemgetter(sheet.columns[column]), rows))
        return list(map({cell: unguarded(cell).strip() for cell in set(cells)}.__getitem__, cells))

    box_cells, by_corners = box_columns(sheet)
    boxed = [row for row in sheet.rows if "".join(box_cells(row[1])).strip()]
    rows, score = [cells for _, cells in boxed], sheet.columns["score"]
    labels = texts(rows, "class")
    reading.faults += (
        f"line {boxed[at][0]}: the class is missing" for at, label in enumerate(labels) if not label
    )
    values = _numbers(sheet, boxed, lambda cells: (*box_cells(cells), cells[score]), reading)
    if not by_corners:
        values[:, 2:4] += values[:, :2]
    photos = dict.fromkeys(texts([cells for _, cells in sheet.rows], "filename"))
    return _Listed(list(photos), texts(rows, "filename"), labels, values)


def _numbers(
    sheet: Sheet,
    rows: list[tuple[int, list[str]]],
    cells_of: Callable[[list[str]], Any],
    reading: Reading,
) -> Floats:
    """Five numbers a row: all at once if they are plain, and otherwise row by row, to name each fault."""
    with suppress(ValueError):
        cells = chain.from_iterable(map(cells_of, map(itemgetter(1), rows)))
        values = np.fromiter(
            map(float if sheet.delimiter == "," else sheet.number, cells), np.float64
        )
        if np.isfinite(values).all():
            return values.reshape(-1, 5)
    table = np.zeros((len(rows), 5))
    for position, (line, row) in enumerate(rows):
        try:
            table[position] = list(map(sheet.number, cells_of(row)))
        except ValueError as error:
            reading.faults.append(f"line {line}: {error}")
    return table


class _Result(msgspec.Struct, gc=False):
    image_id: int | float | str
    category_id: int | float | str
    bbox: tuple[float, float, float, float]
    score: float


class _WholeFile(msgspec.Struct):
    images: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    annotations: list[_Result]


def _read_coco(path: Path, scored: Dataset) -> _Listed:
    """A whole COCO file brings its own names. A bare list means the ids of the truth's COCO file."""
    content = msgspec.json.decode(read_text(path), type=list[_Result] | _WholeFile, strict=False)
    photos: dict[str, tuple[str, Mapping[str, str]]]
    if isinstance(content, _WholeFile):
        classes = coco.class_names({"categories": content.categories})
        photos = {
            coco.id_text(image["id"]): (image["file_name"], classes) for image in content.images
        }
        content = content.annotations
    else:
        photos = {
            p.coco_ids.image: (p.name, p.coco_ids.classes) for p in scored.photos if p.coco_ids
        }
        if len(photos) < len(scored):
            raise ValueError(
                "a bare COCO list names photos and classes by id, so the truth must be one COCO file. "
                "Give a CSV, or a whole COCO file with images and categories"
            )
    kinds: dict[tuple[object, object], int] = {}
    kind = np.array(
        [kinds.setdefault((own.image_id, own.category_id), len(kinds)) for own in content], np.int64
    )
    of_kind = [photos.get(coco.id_text(image)) or (f"image id {image}", {}) for image, _ in kinds]
    names = [name for name, _ in of_kind]
    labels = [
        own.get(coco.id_text(key)) or f"category id {key}"
        for (_, own), (_, key) in zip(of_kind, kinds, strict=True)
    ]
    boxes = np.fromiter(chain.from_iterable(map(attrgetter("bbox"), content)), np.float64).reshape(
        -1, 4
    )
    scores = np.fromiter(map(attrgetter("score"), content), np.float64)
    values = np.column_stack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:], scores])
    if len(broken := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise ValueError(f"detection {broken[0] + 1} has a number that isn't finite")
    all_photos = dict.fromkeys([*(name for name, _ in photos.values()), *names])
    references, row_labels = (np.array(own, dtype=object)[kind].tolist() for own in (names, labels))
    return _Listed(list(all_photos), references, row_labels, values)
