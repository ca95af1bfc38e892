"""Detections files: our `detections.csv`, and COCO results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detect.core import geometry
from detect.core.boxes import Detections
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, listing
from detect.core.machine import collector_paused
from detect.formats import coco
from detect.formats.documents import load_json
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.raw import Reading, number
from detect.formats.shapes import corners_from_extent
from detect.formats.sheet import Row
from detect.formats.table import read_box_sheet, row_box, row_text

COLUMNS = ("filename", "class", "score", "xmin", "ymin", "xmax", "ymax")
_Found = dict[str, list[tuple[Any, ...]]]  # by photo: corners, class, score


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
    found: _Found = {}
    with reading.collecting(path):
        found = _read_coco(path, scored, reading) if path.suffix.lower() == ".json" else _read_csv(path, reading)
    if reading.faults:
        raise LesionError(listing(f"{path}: not a usable detections file", reading.faults[:20]))

    indexes = [PhotoIndex(Path(photo.name) for photo in dataset.photos) for dataset in (whole, scored)]
    by_photo: _Found = defaultdict(list)
    for reference, rows in found.items():
        by_photo[_photo_name(path, reference, *indexes)] += rows
    return {name: _detections(rows) for name, rows in by_photo.items()}


def _photo_name(path: Path, reference: str, whole: PhotoIndex, scored: PhotoIndex) -> str:
    try:
        try:
            photo = whole.find(reference)
        except AmbiguousPhotoError:
            photo = scored.find(reference)
    except AmbiguousPhotoError as error:
        raise LesionError(f"{path}: {error}") from error
    return photo.as_posix() if photo else reference


def _detections(rows: list[tuple[Any, ...]]) -> Detections:
    if not rows:
        return Detections()
    corners, labels, scores = zip(*rows, strict=True)
    return Detections(geometry.ordered(np.array(corners)), labels, scores)


def _read_csv(path: Path, reading: Reading) -> _Found:
    sheet = read_box_sheet(path)
    if sheet is None or "score" not in sheet.columns:
        raise ValueError(f"the header must name the columns {', '.join(COLUMNS)}")
    found: _Found = defaultdict(list)
    for line, cells in sheet.rows:
        rows = found[row_text(sheet, cells, "filename")]
        try:
            if corners := row_box(sheet, cells):
                if not (label := row_text(sheet, cells, "class")):
                    raise ValueError("the class is missing")
                rows.append((corners, label, sheet.number(cells[sheet.columns["score"]])))
        except ValueError as error:
            reading.faults.append(f"line {line}: {error}")
    return found


def _read_coco(path: Path, scored: Dataset, reading: Reading) -> _Found:
    """A whole COCO file brings its own names. A bare list means the ids of the truth's COCO file."""
    content = load_json(path)
    photos: dict[str, tuple[str, Mapping[str, str]]]
    if isinstance(content, dict):
        classes = coco.class_names(content)
        photos = {str(image["id"]): (image["file_name"], classes) for image in content["images"]}
        content = content["annotations"]
    else:
        photos = {p.coco_ids.image: (p.name, p.coco_ids.classes) for p in scored.photos if p.coco_ids}
        if len(photos) < len(scored):
            raise ValueError(
                "a bare COCO list names photos and classes by id, so the truth must be one COCO file. "
                "Give a CSV, or a whole COCO file with images and categories"
            )
    found: _Found = defaultdict(list, {name: [] for name, _ in photos.values()})
    for position, result in enumerate(content, 1):
        image_id, class_id = str(result["image_id"]), str(result["category_id"])
        name, names = photos.get(image_id) or (f"image id {image_id}", {})
        try:
            label = names.get(class_id) or f"category id {class_id}"
            found[name].append((corners_from_extent(result["bbox"]), label, number(result["score"])))
        except ValueError as error:
            reading.faults.append(f"detection {position}: {error}")
    return found
