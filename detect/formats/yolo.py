"""YOLO text labels: Ultralytics and Roboflow folders, Darknet and CVAT lists, and labelImg's flat folders."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from detect.core import geometry
from detect.core.dataset import Dataset, Photo, split_named
from detect.core.errors import LesionError
from detect.core.text import read_text
from detect.formats.layout import copy_photos
from detect.formats.raw import RawBox, RawPhoto, Reading, number
from detect.formats.shapes import Shape, corners_from_centre, polygon
from detect.images import is_photo

_CLASS_LISTS = ("classes.txt", "predefined_classes.txt", "labels.txt", "_darknet.labels")
_LABEL_LINE = re.compile(r"\s*\d+(\.0+)?(\s+[-+.,\deE]+){4}")
# Boxes may hang over the edge, but a value this far out is in pixels.
_LARGEST_FRACTION = 3


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    photo_stems = {path.stem.casefold() for path in files if is_photo(path)}
    candidates = [
        path
        for path in files
        if path.suffix.lower() == ".txt" and path.name.lower() not in _CLASS_LISTS
    ]
    texts = {path: read_text(path) for path in candidates}
    labels = [
        path
        for path, text in texts.items()
        if _LABEL_LINE.match(text)
        or path.stem.casefold() in photo_stems
        or (not text.strip() and _in_labels(path))
    ]
    if not any(_LABEL_LINE.match(texts[path]) or not texts[path].strip() for path in labels):
        return reading

    class_lists: dict[Path, list[Path]] = {}
    # One split's folder may be given alone, with the class list above it.
    above_labels = [
        above / name for above in labels[0].parents[:3] for name in ("data.yaml", "classes.txt")
    ]
    for path in dict.fromkeys([*files, *filter(Path.is_file, above_labels)]):
        if path.name.lower() in _CLASS_LISTS or path.suffix.lower() in (".names", ".yaml", ".yml"):
            class_lists.setdefault(path.parent, []).append(path)

    @cache
    def names_for(folder: Path) -> dict[int, str] | None:
        """The nearest class list: splits may number their classes differently."""
        for above in (folder, *folder.parents):
            # A YAML file goes first: it is what Ultralytics trains by.
            for path in sorted(class_lists.get(above, []), key=lambda path: not _is_yaml(path)):
                with reading.collecting(path):
                    if (names := _class_names(path)) or (
                        _is_yaml(path) and "names" in _load_yaml(path)
                    ):
                        reading.classes += names.values()
                        reading.split_lists += (
                            _yaml_splits(path, files) if _is_yaml(path) and path in files else []
                        )
                        return names
        reading.faults.append(
            f"{folder}: YOLO labels have no class names. Add a classes.txt with one name a line, or a data.yaml"
        )
        return None

    # A pose's key points follow its box, and would pass for a polygon.
    posed = any(
        _is_yaml(path) and "kpt_shape" in read_text(path)
        for paths in class_lists.values()
        for path in paths
    )
    for path in labels:
        photo = RawPhoto(path, "", sidecar=True, normalised=True)
        reading.photos.append(photo)
        names = names_for(path.parent)
        for line_number, line in enumerate(texts[path].splitlines(), 1):
            if names is not None and line.strip():
                with reading.collecting(path, f"line {line_number}"):
                    photo.boxes.append(
                        _box(line.split()[: 5 if posed else None], names, f"line {line_number}")
                    )
    for path in candidates:
        if (split := split_named(path.stem)) and path.parent.name != "Main" and path not in labels:
            reading.split_lists.append((split, path, texts[path].splitlines()))
    return reading


def _in_labels(path: Path) -> bool:
    return "labels" in (path.parent.name, path.parent.parent.name)


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _load_yaml(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps every scalar as text, so that classes named 007 or no survive.
        content = yaml.load(read_text(path), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise LesionError(f"{path}: broken YAML ({' '.join(str(error).split())})") from error
    return content if isinstance(content, dict) else {}


def _class_names(path: Path) -> dict[int, str]:
    names = (
        _load_yaml(path).get("names", [])
        if _is_yaml(path)
        else read_text(path).strip().splitlines()
    )
    numbered = (
        names.items()
        if isinstance(names, dict)
        else enumerate(names if isinstance(names, list) else [])
    )
    return {int(class_id): name.strip() for class_id, name in numbered}


def _yaml_splits(path: Path, files: Sequence[Path]) -> list[tuple[str, Path, list[str]]]:
    """The splits that a data.yaml points to. Its paths are often another computer's, so only their ends count."""
    lists: list[tuple[str, Path, list[str]]] = []
    claimed: set[Path] = set()
    for key, value in _load_yaml(path).items():
        if not (split := split_named(key)):
            continue
        for entry in value if isinstance(value, list) else [value]:
            parts = [part for part in re.split(r"[\\/]", entry) if part not in ("", ".", "..")]
            ends = (path.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            target = next((end for end in ends if end.exists()), None)
            if (
                target is None or target in claimed
            ):  # `val` often repeats `train`, and `test` repeats `val`
                continue
            claimed.add(target)
            if target.is_file():
                lists.append((split, target, read_text(target).splitlines()))
            else:
                inside = (file for file in files if is_photo(file) and file.is_relative_to(target))
                lists.append((split, path, [str(file) for file in inside]))
    return lists


def _box(words: Sequence[str], names: dict[int, str], place: str) -> RawBox:
    class_id, *values = map(number, words)
    if class_id not in names:
        raise ValueError(
            f"class {class_id:g} is not among the {len(names)} class names; add its name to the list"
        )
    if len(values) in (4, 5):  # a fifth value is the score of a pre-label
        shape = Shape(corners_from_centre(*values[:4]))
    elif len(values) >= 6 and len(values) % 2 == 0:
        shape = polygon(values)
    else:
        raise ValueError(
            f"{len(values)} numbers follow the class; a box has 4, and a polygon 6, 8 or more"
        )
    if max(values) > _LARGEST_FRACTION:
        raise ValueError(
            "the numbers look like pixels; YOLO labels are fractions of the photo's width and height"
        )
    return shape.labelled(names[int(class_id)], place)


def write(dataset: Dataset, folder: Path) -> None:
    """Ultralytics' layout: `images` and `labels`, each with a folder a split, and `data.yaml`."""
    for photo, target in copy_photos(dataset, folder / "images"):
        path = folder / "labels" / target.with_suffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(label_lines(photo, dataset.classes))
    content = {split: f"images/{split}" for split in dataset.splits} | {
        "names": list(dataset.classes)
    }
    (folder / "data.yaml").write_text(
        yaml.safe_dump(content, allow_unicode=True, sort_keys=False), encoding="utf-8"
    )


def label_lines(photo: Photo, classes: Sequence[str]) -> str:
    fractions = photo.boxes.xyxy / (photo.size * 2)
    boxes = np.hstack([geometry.centres(fractions), fractions[:, 2:] - fractions[:, :2]])
    return "".join(
        "{} {:.8f} {:.8f} {:.8f} {:.8f}\n".format(classes.index(label), *box)
        for label, box in zip(photo.boxes.labels, boxes, strict=True)
    )
