"""COCO results: a whole COCO file with scores, or a bare list as pycocotools or Ultralytics has."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.instances import Detections
from detect.core.text import read_text
from detect.formats import coco

log = logging.getLogger(__name__)
_Id = int | float | str
_WITNESSES = 500  # the best detections, which show what ambiguous ids mean


class Listed(NamedTuple):
    """What a detections file holds. `references` has the file's name for each detection's photo."""

    photos: list[str]
    references: list[str]
    detections: Detections


class _Result(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    score: float
    bbox: tuple[float, ...] | None = None
    segmentation: Any = None
    file_name: str | None = None


class _WholeFile(msgspec.Struct):
    images: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    annotations: list[_Result]


def read_coco_results(path: Path, scored: Dataset) -> Listed:
    """A whole file brings its own names. A bare list means the photos and classes of `scored`."""
    content = msgspec.json.decode(read_text(path), type=list[_Result] | _WholeFile, strict=False)
    results = content.annotations if isinstance(content, _WholeFile) else content
    found = _unnamed_detections(results)
    image_ids, class_ids = _id_texts(results, "image_id"), _id_texts(results, "category_id")
    if isinstance(content, _WholeFile):
        names = {coco.id_text(image["id"]): str(image["file_name"]) for image in content.images}
        classes = coco.class_names({"categories": content.categories})
        if nameless := [key for key, name in classes.items() if not name.strip()]:
            raise ValueError(f"category {nameless[0]} has no name")
        photos = list(names.values())
        references = _looked_up(image_ids, names, "image id")
        labels = _looked_up(class_ids, classes, "category id")
    else:
        if results and all(result.file_name for result in results):
            references, by_id = [str(result.file_name) for result in results], False
        else:
            references, by_id = _photos_meant(path, image_ids, found, scored)
        labels = _classes_meant(path, class_ids, references, found, scored, by_id=by_id)
        # A bare list has no entry for a photo without detections.
        is_about_these = not results or any(map(_by_name(scored).get, set(references)))
        photos = [photo.name for photo in scored.photos if is_about_these]
    photos = list(dict.fromkeys([*photos, *references]))
    return Listed(photos=photos, references=references, detections=found.replace(labels=labels))


def _unnamed_detections(results: Sequence[_Result]) -> Detections:
    extents = [result.bbox or () for result in results]
    outlines = np.full(len(results), None)
    for row in [row for row, result in enumerate(results) if result.segmentation]:
        shape = coco.segmentation_shape(results[row].segmentation)  # None for an empty mask
        left, top, right, bottom = shape.corners if shape else (0, 0, 0, 0)
        extents[row] = extents[row] or (left, top, right - left, bottom - top)
        outlines[row] = shape.outline if shape else None
    if len(broken := np.flatnonzero(np.fromiter(map(len, extents), np.int64) != 4)):
        raise ValueError(f"detection {broken[0] + 1} needs a bbox of 4 numbers, or a segmentation")
    boxes = np.fromiter(chain.from_iterable(extents), np.float64).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    scores = np.fromiter(map(attrgetter("score"), results), np.float64)
    if len(broken := np.flatnonzero(~(np.isfinite(boxes).all(axis=1) & np.isfinite(scores)))):
        raise ValueError(f"detection {broken[0] + 1} has a number that isn't finite")
    labels = np.full(len(boxes), "", object)
    return Detections(geometry.ordered(boxes), labels, scores, outlines=outlines)


def _id_texts(results: Sequence[_Result], field: str) -> list[str]:
    ids = list(map(attrgetter(field), results))
    return list(map({value: coco.id_text(value) for value in set(ids)}.__getitem__, ids))


def _looked_up(ids: Sequence[str], names: Mapping[str, str], what: str) -> list[str]:
    return list(map({key: names.get(key, f"{what} {key}") for key in set(ids)}.__getitem__, ids))


def _photos_meant(
    path: Path, image_ids: Sequence[str], found: Detections, scored: Dataset
) -> tuple[list[str], bool]:
    """Each detection's photo, and whether by COCO's ids. Ultralytics' id is the file's stem."""
    by_id = {photo.coco_ids.image: photo.name for photo in scored.photos if photo.coco_ids}
    by_stem = {_stem_id(photo.name): photo.name for photo in scored.photos}
    # Where two photos share an id or a stem, it names neither.
    tables = [table if len(table) == len(scored) else {} for table in (by_id, by_stem)]
    used = set(image_ids)
    id_count, stem_count = (len(used & table.keys()) for table in tables)
    if not tables[0] and not stem_count:
        raise ValueError(
            "a bare COCO list names photos and classes by id, so the truth must be one COCO file. "
            "Give a CSV, or a whole COCO file with images and categories"
        )
    as_ids, as_stems = (_looked_up(image_ids, table, "image id") for table in tables)
    if id_count and stem_count and as_ids != as_stems:
        hits = _hits(as_ids, found, scored), _hits(as_stems, found, scored)
        stems_fit = _clearly_more(hits[1], hits[0]) or (not any(hits) and stem_count > id_count)
    else:
        stems_fit = stem_count > id_count
    if stems_fit:
        log.info("%s: its image ids are the photos' file names, as Ultralytics writes them", path)
    return (as_stems, False) if stems_fit else (as_ids, True)


def _classes_meant(
    path: Path,
    class_ids: Sequence[str],
    references: Sequence[str],
    found: Detections,
    scored: Dataset,
    *,
    by_id: bool,
) -> list[str]:
    """Each detection's class. A tool that ignores the image ids may count the classes anew too."""
    tables = [photo.coco_ids.classes for photo in scored.photos if photo.coco_ids]
    if not tables and len(scored.classes) == 1 and len(set(class_ids)) == 1:
        return [scored.classes[0]] * len(class_ids)
    if not tables or any(table != tables[0] for table in tables):
        raise ValueError(
            "a bare COCO list names classes by id, so the truth must be one COCO file. "
            "Give a CSV, or a whole COCO file with images and categories"
        )
    classes = tables[0]
    labels = _looked_up(class_ids, classes, "category id")
    if by_id:
        return labels
    in_order = [classes[key] for key in sorted(classes, key=lambda key: (len(key), key))]
    hits = _hits(references, found.replace(labels=labels), scored)
    for first in (1, 0):
        counted_anew = {str(number): name for number, name in enumerate(in_order, first)}
        others = _looked_up(class_ids, counted_anew, "category id")
        other_hits = _hits(references, found.replace(labels=others), scored)
        if _clearly_more(other_hits, hits):
            log.info("%s: its category ids count the classes from %d", path, first)
            labels, hits = others, other_hits
    return labels


def _hits(references: Sequence[str], found: Detections, scored: Dataset) -> int:
    """How many of the best detections lie on a labelled box; of their class, if they have one."""
    photos, hits = _by_name(scored), 0
    for row in np.argsort(-found.scores, kind="stable")[:_WITNESSES].tolist():
        if photo := photos.get(references[row]):
            on_box = geometry.iou(found.xyxy[row], photo.boxes.xyxy) >= 0.5
            if label := found.labels[row]:
                on_box &= photo.boxes.labels == label
            hits += bool(on_box.any())
    return hits


def _by_name(scored: Dataset) -> dict[str, Photo]:
    """Each photo under its name, with and without its folders."""
    photos = {PurePosixPath(photo.name).name: photo for photo in scored.photos}
    return photos | {photo.name: photo for photo in scored.photos}


def _clearly_more(hits: int, standard_hits: int) -> bool:
    """COCO's own meaning stands unless another explains the detections far better."""
    return hits > 2 * standard_hits


def _stem_id(name: str) -> str:
    stem = PurePosixPath(name).stem
    return str(int(stem)) if stem.isdecimal() else stem
