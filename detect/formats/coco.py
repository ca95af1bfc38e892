"""COCO JSON."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detect.core.dataset import CocoIds
from detect.core.errors import LesionError
from detect.core.files import read_text
from detect.formats.raw import (
    RawBox,
    RawPhoto,
    Reading,
    corners_from_extent,
    enclosing,
    number,
    split_in_name,
    stated_size,
)


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise LesionError(f"{path}: broken JSON ({error})") from error


def class_names(content: dict[str, Any]) -> dict[str, str]:
    """Class names by id. Ids are held as text, since tools mix `1` and `"1"`."""
    return {str(category["id"]): str(category["name"]) for category in content["categories"]}


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    for path in files:
        if path.suffix.lower() == ".json":
            with reading.collecting(path):
                content = load_json(path)
                if isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys():
                    scored = any("score" in annotation for annotation in content["annotations"][:1])
                    if not scored or sum(file.suffix.lower() == ".json" for file in files) == 1:
                        _read_file(path, content, reading)
    return reading


def _read_file(path: Path, content: dict[str, Any], reading: Reading) -> None:
    classes = class_names(content)
    reading.classes += classes.values()
    # Label Studio states a portrait photo's stored size, but draws on the upright photo.
    from_label_studio = "Label Studio" in str(content.get("info"))
    photos: dict[str, RawPhoto] = {}
    # In order of id, as pycocotools takes them: it decides the order of tied scores.
    for image in sorted(content["images"], key=lambda image: (isinstance(image["id"], str), image["id"])):
        if (image_id := str(image["id"])) in photos:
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
    for position, annotation in enumerate(content["annotations"], 1):
        place = f"annotation {position}"
        with reading.collecting(f"{path}, {place}"):
            image_id, class_id = str(annotation["image_id"]), str(annotation["category_id"])
            if image_id not in photos:
                raise ValueError(f"no image has the id {image_id}")
            if class_id not in classes:
                raise ValueError(f"no category has the id {class_id}")
            if annotation.get("bbox"):
                corners = corners_from_extent(annotation["bbox"])
            else:
                corners = enclosing(value for polygon in annotation["segmentation"] for value in polygon)
            area = number(annotation["area"]) if annotation.get("area") else None
            crowd = annotation.get("iscrowd") in (1, "1")
            photos[image_id].boxes.append(RawBox(corners, classes[class_id], place, crowd=crowd, area=area))
