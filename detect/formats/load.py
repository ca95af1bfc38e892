"""Recognising a dataset's layout."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from detect.core.dataset import Dataset
from detect.core.errors import LesionError, counted
from detect.core.files import StrPath, walk_files
from detect.formats import coco, table, voc, yolo
from detect.formats.assemble import Assembler
from detect.formats.raw import BoxFrame, Reading, split_of_folder
from detect.formats.pairing import PHOTO_FOLDER
from detect.images import is_photo

log = logging.getLogger(__name__)

READERS: dict[str, Callable[[Sequence[Path]], Reading]] = {
    "voc": voc.read,
    "coco": coco.read,
    "yolo": yolo.read,
    "csv": table.read,
}


def load_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    unlabelled_healthy: bool = False,
    box_frame: BoxFrame | None = None,
    need_photos: bool = True,
) -> Dataset:
    """Read the labels in a folder, or in one label file, and pair them with their photos.

    Args:
        format: `voc`, `coco`, `yolo` or `csv`, for a folder that holds several.
        unlabelled_healthy: take photos without any label as healthy, rather than leave them out.
        box_frame: how boxes were drawn on photos whose label gives a sideways size, where the files can't tell.
        need_photos: off, labels load without their photos, which is enough to score a detections file.
    """
    target = Path(os.path.abspath(path))
    if not target.exists():
        raise LesionError(f"{path}: no such file or folder")
    if format is not None and format not in READERS:
        raise LesionError(f"unknown format '{format}'; choose from: {', '.join(READERS)}")
    root = target if target.is_dir() else target.parent
    files = list(walk_files(root))
    if target.suffix.lower() in (".yaml", ".yml") and target.is_file():
        label_files = [file for file in files if file == target or file.suffix.lower() not in (".yaml", ".yml")]
        format = "yolo"
    elif target.is_file():
        label_files = [target]
    else:
        label_files = files
    if not any(map(is_photo, files)) and (photos := _photos_beside(root)):
        files, label_files, root = files + photos, [*label_files, *photos], root.parent

    readings = {name: read(label_files) for name, read in READERS.items() if format in (None, name)}
    found = {name: reading for name, reading in readings.items() if reading.photos}
    if not found:
        faults = [fault for reading in readings.values() for fault in reading.faults]
        raise LesionError(
            "\n".join(faults)
            or f"{path}: no labels found. Expected Pascal VOC XML, COCO JSON, YOLO text files, or a CSV with the "
            "columns filename, class, xmin, ymin, xmax and ymax"
        )
    chosen = max(found, key=lambda name: _completeness(found[name]))
    photo_files = [file for file in files if is_photo(file)]
    assembler = Assembler(root, photo_files, found[chosen], unlabelled_healthy, box_frame, need_photos)
    if others := [f"{name} ({counted(len(found[name].photos), 'photo')})" for name in found if name != chosen]:
        assembler.notes.append(f"Read the {chosen} labels, and not those in {', '.join(others)}; --format chooses")
    dataset = assembler.dataset()
    if not dataset.photos:
        raise LesionError("\n".join([f"{path}: no usable photo", *dataset.notes]))
    log.info("%s: %s", path, dataset.summary())
    for note in dataset.notes:
        log.warning("%s", note)
    return dataset


def _photos_beside(folder: Path) -> list[Path]:
    """The photos of a folder that holds labels only, such as `annotations` beside `images`."""
    if folder == folder.parent or not os.access(folder.parent, os.R_OK):
        return []
    siblings = [path for path in sorted(folder.parent.iterdir()) if PHOTO_FOLDER.fullmatch(path.name) or split_of_folder(path.name)]
    nested = [file for sibling in siblings if sibling.is_dir() for file in walk_files(sibling)]
    return [file for file in [*sorted(folder.parent.glob("[!.]*")), *nested] if is_photo(file)]


def _completeness(reading: Reading) -> tuple[int, bool]:
    """Of several formats in one folder we take that with the most photos, and then one with splits."""
    photos = {(raw.source, "") if raw.sidecar else (raw.source.parent, raw.reference) for raw in reading.photos}
    return len(photos) + len(reading.faults), bool(reading.split_lists) or any(raw.split for raw in reading.photos)
