"""COCO JSON."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from detect.core import geometry
from detect.core.atomic import write_text
from detect.core.dataset import CocoIds, Dataset, Photo
from detect.formats import review, shapes
from detect.formats.documents import first_record
from detect.formats.layout import copied_by_split, short_number
from detect.formats.raw import (
    RawPhoto,
    Reading,
    is_set,
    label,
    number,
    split_in_name,
    stated_size,
)
from detect.formats.shapes import Shape

Record = dict[str, Any]


def id_text(value: object) -> str:
    """Ids are held as text, since tools mix `1`, `1.0` and `"1"`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_names(content: dict[str, Any]) -> dict[str, str]:
    """Class names by id."""
    return {id_text(category["id"]): label(category["name"]) for category in content["categories"]}


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()


def has_scores(content: Any) -> bool:
    """Whether it holds detections. CVAT may give labels a score of 1."""
    if not (recognises(content) and "score" in first_record(content["annotations"])):
        return False
    return any(annotation.get("score") != 1 for annotation in content["annotations"])


def read_document(path: Path, content: Any, reading: Reading) -> None:
    classes = class_names(content)
    reading.classes += classes.values()
    # Label Studio states a portrait photo's stored size, but draws on the upright photo.
    from_label_studio = "Label Studio" in str(content.get("info"))
    photos: dict[str, RawPhoto] = {}
    # In order of id, as pycocotools takes them: it decides the order of tied scores.
    for image in sorted(
        content["images"], key=lambda image: (isinstance(image["id"], str), image["id"])
    ):
        if (image_id := id_text(image["id"])) in photos:
            raise ValueError(f"two images have the id {image_id}")
        photos[image_id] = RawPhoto(
            path,
            str(image["file_name"]),
            size=stated_size(image.get("width"), image.get("height")),
            sideways_frame="upright" if from_label_studio else None,
            split=split_in_name(path.stem),
            coco_ids=CocoIds(image_id, classes),
        )
    reading.photos += photos.values()
    all_marked = all(
        isinstance(annotation, dict) and is_set(annotation.get("iscrowd"))
        for annotation in content["annotations"]
    )
    for position, annotation in enumerate(content["annotations"], 1):
        place = f"annotation {position}"
        with reading.collecting(path, place):
            image_id, class_id = id_text(annotation["image_id"]), id_text(annotation["category_id"])
            if image_id not in photos:
                raise ValueError(f"no image has the id {image_id}")
            if class_id not in classes:
                raise ValueError(f"no category has the id {class_id}")
            photos[image_id].boxes.append(
                _shape(annotation).labelled(
                    classes[class_id],
                    place,
                    difficult=is_set(_attribute(annotation, "difficult")),
                    crowd=_is_crowd(annotation, all_marked),
                    area=number(annotation["area"]) if annotation.get("area") else None,
                )
            )
    for image in content["images"]:
        photo = photos[id_text(image["id"])]
        photo.by_model = review.is_unchanged(image.get(review.FIELD), photo.boxes)


def _attribute(annotation: Record, name: str) -> Any:
    """A field that COCO lacks, which CVAT keeps in `attributes` and others beside the box."""
    attributes = annotation.get("attributes")
    return annotation.get(name, attributes.get(name) if isinstance(attributes, dict) else None)


def _is_crowd(annotation: Record, all_marked: bool) -> bool:
    if is_set(annotation.get("ignore")):
        return True
    # CVAT, known by its `occluded`, sets `iscrowd` on every brush mask to say that it is a mask.
    only_says_mask = isinstance(annotation.get("segmentation"), dict) and (
        all_marked or _attribute(annotation, "occluded") is not None
    )
    return is_set(annotation.get("iscrowd")) and not only_says_mask


def _shape(annotation: Record) -> Shape:
    segmented = segmentation_shape(annotation.get("segmentation"))
    if not annotation.get("bbox"):
        if segmented is None:
            raise ValueError("has neither a bbox nor a segmentation")
        return segmented
    corners = shapes.corners_from_extent(annotation["bbox"])
    if segmented is None:
        return Shape(shapes.around_turned(corners, number(_attribute(annotation, "rotation") or 0)))
    return Shape(corners, segmented.outline)


def segmentation_shape(segmentation: Any) -> Shape | None:
    """Polygons, or a run-length encoding (RLE) as a list or as compressed text."""
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], segmentation["size"]
        runs = _decompressed(counts) if isinstance(counts, str) else counts
        return Shape.of(shapes.run_lengths(runs, (width, height), by_column=True))
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    parts = [shapes.polygon(np.ravel(points).tolist()) for points in polygons if points]
    return shapes.union(parts) if parts else None


def _decompressed(text: str) -> list[int]:
    """The runs of a compressed RLE. pycocotools would unpack the whole photo for each instance."""
    runs: list[int] = []
    value = shift = 0
    for code in text.encode():
        bits = code - 48
        value |= (bits & 0x1F) << shift
        shift += 5
        if not bits & 0x20:
            signed = value - (1 << shift) if bits & 0x10 else value
            runs.append(signed + runs[-2] if len(runs) > 2 else signed)
            value = shift = 0
    return runs


def write(dataset: Dataset, folder: Path) -> None:
    """A folder for each split, with its photos and `_annotations.coco.json`."""
    for split, photos in copied_by_split(dataset, folder).items():
        write_file(photos, folder / split / "_annotations.coco.json")


def write_file(dataset: Dataset, path: Path) -> None:
    """Ids start at 1: pycocotools mis-scores an annotation with id 0."""
    class_ids = {name: class_id for class_id, name in enumerate(dataset.classes, 1)}
    images: list[Record] = []
    annotations: list[Record] = []
    for image_id, photo in enumerate(dataset.photos, 1):
        width, height = photo.size
        images.append({"id": image_id, "file_name": photo.name, "width": width, "height": height})
        records = [_geometry(photo, row) for row in range(len(photo.boxes))]
        for name, record in zip(photo.boxes.labels, records, strict=True):
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": class_ids[name]}
            annotations.append(ids | record)
        if photo.by_model:
            corners = [shapes.corners_from_extent(record["bbox"]) for record in records]
            images[-1][review.FIELD] = review.checksum(
                zip(photo.boxes.labels, corners, strict=True)
            )
    content = {
        "info": {},
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [{"id": class_id, "name": name} for name, class_id in class_ids.items()],
    }
    write_text(path, json.dumps(content))


def _geometry(photo: Photo, row: int) -> Record:
    boxes, outline = photo.boxes, photo.boxes.outlines[row]
    left, top, right, bottom = boxes.xyxy[row].tolist()
    area, polygons = float(boxes.areas[row]), []
    if outline:
        polygons.append(list(map(short_number, shapes.polygon_points(outline).ravel().tolist())))
        if math.isclose(area, (right - left) * (bottom - top)):  # no file has stated its area
            area = float(outline.mask(geometry.window_around(outline.bounds, photo.size)).sum())
    return {
        "bbox": [short_number(value) for value in (left, top, right - left, bottom - top)],
        "area": short_number(area),
        "iscrowd": int(boxes.crowd[row]),
        "segmentation": polygons,
    }
