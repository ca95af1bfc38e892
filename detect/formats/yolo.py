"""YOLO text labels: the folders of Ultralytics, Roboflow and labelImg, and Darknet's lists."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from detect.core import geometry
from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo, split_named
from detect.core.errors import LesionError
from detect.core.text import UnknownCodePageError, read_text
from detect.formats import shapes
from detect.formats.layout import LabelFiles, write_with_sidecars
from detect.formats.raw import RawBox, RawPhoto, Reading, SplitList, number, split_of_folder
from detect.formats.shapes import Shape
from detect.images import is_photo

ClassNames = dict[int, str]
_CLASS_LISTS = ("classes.txt", "predefined_classes.txt", "labels.txt", "_darknet.labels")
_LABEL_LINE = re.compile(r"\s*\d+(\.0+)?(\s+[-+.,\deE]+){4}")
# Boxes may hang over the edge, but a value this far out is in pixels.
_LARGEST_FRACTION = 3


def read(files: Sequence[Path], data_yaml: Path | None = None) -> Reading:
    """`data_yaml` is one that the user named, whose class names go before all others."""
    reading, texts = Reading(), {}
    for path in files:
        if (name := path.name.lower()).endswith(".txt") and name not in _CLASS_LISTS:
            with suppress(UnknownCodePageError):  # labels are ASCII, so this is someone's notes
                texts[path] = read_text(path)
    if not any(_LABEL_LINE.match(text) or not text.strip() for text in texts.values()):
        return reading
    photos = [path for path in files if is_photo(path)]
    photo_names = {name.casefold() for path in photos for name in (path.stem, path.name)}
    labels = {
        path: text
        for path, text in texts.items()
        if _LABEL_LINE.match(text)
        or path.stem.casefold() in photo_names
        or (not text.strip() and _in_labels(path))
    }
    if not any(_LABEL_LINE.match(text) or not text.strip() for text in labels.values()):
        return reading

    class_lists = _ClassLists(files, next(iter(labels)), data_yaml, reading)
    # A pose's key points follow its box, and would pass for a polygon.
    most_words = 5 if class_lists.are_of_poses else None
    for path, text in labels.items():
        photo = RawPhoto(path, "", sidecar=True, normalised=True)
        reading.photos.append(photo)
        if (names := class_lists.names_for(path.parent)) is None:
            continue
        for line_number, line in enumerate(text.splitlines(), 1):
            if words := line.split()[:most_words]:
                with reading.collecting(path, place := f"line {line_number}"):
                    photo.boxes.append(_box(words, names, place))
    for path in sorted(texts.keys() - labels.keys()):
        if (split := split_named(path.stem)) and path.parent.name not in ("Main", "Segmentation"):
            reading.split_lists.append(SplitList(split, path, texts[path].splitlines()))
    return reading


class _ClassLists:
    """The files that name the classes. Splits may number their classes differently."""

    def __init__(
        self, files: Sequence[Path], label_file: Path, data_yaml: Path | None, reading: Reading
    ) -> None:
        self._files, self._data_yaml, self._reading = files, data_yaml, reading
        self._by_folder: dict[Path, list[Path]] = {}
        self._names: dict[Path, ClassNames | None] = {}
        self._used: set[Path] = set()
        # One split's folder may be given alone, with the class list above it.
        above = [
            folder / name
            for folder in label_file.parents[:3]
            for name in ("data.yaml", "classes.txt")
        ]
        for path in dict.fromkeys([*files, *filter(Path.is_file, above)]):
            if (
                path.name.lower() in _CLASS_LISTS
                or path.suffix.lower() == ".names"
                or _is_yaml(path)
            ):
                self._by_folder.setdefault(path.parent, []).append(path)

    @property
    def are_of_poses(self) -> bool:
        paths = (path for paths in self._by_folder.values() for path in paths)
        return any(_is_yaml(path) and "kpt_shape" in read_text(path) for path in paths)

    def names_for(self, folder: Path) -> ClassNames | None:
        if folder not in self._names:
            self._names[folder] = None
            with self._reading.collecting(folder):
                self._names[folder] = self._nearest(folder)
        return self._names[folder]

    def _nearest(self, folder: Path) -> ClassNames:
        # In one folder a YAML file goes first: it is what Ultralytics trains by.
        paths = [
            path
            for above in (folder, *folder.parents)
            for path in sorted(self._by_folder.get(above, []), key=lambda path: not _is_yaml(path))
        ]
        paths = [self._data_yaml, *paths] if self._data_yaml else paths
        lists = ((path, named) for path in paths if (named := _class_names(path)) is not None)
        if not (nearest := next(lists, None)):
            raise ValueError(
                "YOLO labels have no class names. "
                "Add a classes.txt with one name a line, or a data.yaml"
            )
        path, names = nearest
        if not _is_yaml(path):
            outer = ((other, listed) for other, listed in lists if other in self._files)
            if described := next((pair for pair in outer if _is_yaml(pair[0])), None):
                _require_agreement(path, names, *described)
                path = described[0]
        self._reading.classes += names.values()
        if _is_yaml(path) and path not in self._used and path in self._files:
            self._used.add(path)
            self._reading.split_lists += _yaml_splits(path, self._files, self._reading.notes)
        return names


def _require_agreement(path: Path, names: ClassNames, data_yaml: Path, others: ClassNames) -> None:
    for class_id in sorted(names.keys() & others.keys()):
        if class_key(names[class_id]) != class_key(others[class_id]):
            raise LesionError(
                f"{path}: class {class_id} is '{names[class_id]}' here, but '{others[class_id]}' "
                f"in {data_yaml}. Give that file as the data, or remove the stale list"
            )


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


def _class_names(path: Path) -> ClassNames | None:
    """None for a file that names no classes."""
    if _is_yaml(path):
        names = _load_yaml(path).get("names")
    else:
        names = read_text(path).strip().splitlines() or None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        return None
    return {int(class_id): name.strip() for class_id, name in names.items()}


def _yaml_splits(path: Path, files: Sequence[Path], notes: list[str]) -> list[SplitList]:
    """The splits that a data.yaml points to. Only the ends of its paths, often foreign, count."""
    lists = []
    claimed: set[Path] = set()
    for key, value in _load_yaml(path).items():
        if not (split := split_named(key)):
            continue
        for entry in value if isinstance(value, list) else [value]:
            parts = [part for part in re.split(r"[\\/]", entry) if part not in ("", ".", "..")]
            ends = (path.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            target = next((end for end in ends if end.exists()), None)
            if target is None and split != "test" and not _has_folder_for(split, path, files):
                notes.append(f"{path}: '{entry}' was not found, so no photo is in {split} by it")
            # `val` often repeats `train`, and `test` repeats `val`.
            if target is None or target in claimed:
                continue
            claimed.add(target)
            if target.is_file():
                lists.append(SplitList(split, target, read_text(target).splitlines()))
            else:
                inside = (file for file in files if is_photo(file) and file.is_relative_to(target))
                lists.append(SplitList(split, path, [str(file) for file in inside]))
    return lists


def _has_folder_for(split: str, data_yaml: Path, files: Sequence[Path]) -> bool:
    below = (file.parts[len(data_yaml.parts) - 1 : -1] for file in files)
    return any(split_of_folder(name) == split for names in below for name in names)


def _box(words: Sequence[str], names: ClassNames, place: str) -> RawBox:
    class_id, *values = map(number, words)
    if class_id not in names:
        raise ValueError(
            f"class {class_id:g} is not among the {len(names)} class names; "
            "add its name to the list"
        )
    if len(values) in (4, 5):  # a fifth value is the score of a pre-label
        shape = Shape(shapes.corners_from_centre(*values[:4]))
    elif len(values) >= 6 and len(values) % 2 == 0:
        shape = shapes.polygon(values)
    else:
        raise ValueError(
            f"{len(values)} numbers follow the class; a box has 4, and a polygon 6, 8 or more"
        )
    if max(values) > _LARGEST_FRACTION:
        raise ValueError(
            "the numbers look like pixels; "
            "YOLO labels are fractions of the photo's width and height"
        )
    return shape.labelled(names[int(class_id)], place)


def write(dataset: Dataset, folder: Path) -> None:
    """Ultralytics' layout: `images` and `labels`, each with a folder a split, and `data.yaml`."""
    polygons = dataset.has_outlines

    def files_of(photo: Photo, target: PurePosixPath) -> LabelFiles:
        lines = label_lines(photo, dataset.classes, polygons)
        return {"labels" / target.with_suffix(".txt"): lines.encode()}

    write_with_sidecars(dataset, folder, files_of, photo_folder="images")
    content = {split: f"images/{split}" for split in dataset.splits}
    text = yaml.safe_dump(
        {**content, "names": list(dataset.classes)}, allow_unicode=True, sort_keys=False
    )
    (folder / "data.yaml").write_text(text, encoding="utf-8")


def label_lines(photo: Photo, classes: Sequence[str], polygons: bool = False) -> str:
    """With `polygons`, a bare box is its four corners, since trainers take no mixed files."""
    lines = []
    boxes = photo.boxes
    for label, box, outline in zip(boxes.labels, boxes.xyxy, boxes.outlines, strict=True):
        if not polygons:
            points = np.array([geometry.centres(box), geometry.extents(box)])
        elif outline:
            points = shapes.polygon_points(outline).clip(0, photo.size)
        else:
            points = box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
        fractions = " ".join(f"{value:.8f}" for value in (points / photo.size).ravel().tolist())
        lines.append(f"{classes.index(label)} {fractions}\n")
    return "".join(lines)
