"""Recognising a dataset's layout."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from detect.core.dataset import EXPECTED_LABELS, Dataset
from detect.core.errors import LesionError, counted, listing
from detect.core.folders import walk_files
from detect.core.machine import collector_paused
from detect.core.paths import StrPath
from detect.formats import (
    class_folders,
    coco,
    createml,
    cvat,
    keras_yolo,
    label_studio,
    labelme,
    labelme_xml,
    mask_outlines,
    masks,
    table,
    via,
    voc,
    yolo,
)
from detect.formats.assemble import Assembler
from detect.formats.documents import load_json, load_xml
from detect.formats.pairing import PHOTO_FOLDER, is_mask, masks_among
from detect.formats.raw import BoxFrame, Reading, split_of_folder
from detect.images import is_photo

log = logging.getLogger(__name__)

# Formats that are told apart by the content of one XML or JSON file. Of equally complete ones the first wins.
_DOCUMENT_FORMATS: dict[str, tuple[Callable[[Path], Any], dict[str, ModuleType]]] = {
    ".xml": (load_xml, {"voc": voc, "cvat": cvat, "labelme-xml": labelme_xml}),
    ".json": (
        load_json,
        {
            "coco": coco,
            "labelme": labelme,
            "label-studio": label_studio,
            "createml": createml,
            "via": via,
        },
    ),
}
_FILE_SET_FORMATS: dict[str, Callable[[Sequence[Path]], Reading]] = {
    "yolo": yolo.read,
    "csv": table.read,
    "via-csv": via.read,
    "keras-yolo": keras_yolo.read,
}
_FILE_SET_SUFFIXES = (".txt", ".csv", ".tsv")
FORMATS = (
    *(name for _, modules in _DOCUMENT_FORMATS.values() for name in modules),
    *_FILE_SET_FORMATS,
    "masks",
    "folders",
)


@collector_paused()
def load_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    unlabelled_healthy: bool = False,
    box_frame: BoxFrame | None = None,
    mask_classes: Mapping[str, str] | None = None,
    organs: Sequence[str] = (),
    need_photos: bool | None = True,
    strict: bool = True,
) -> Dataset:
    """Read the labels in a folder, or in one label file, and pair them with their photos.

    Args:
        format: one of `FORMATS`, for a folder that holds several.
        unlabelled_healthy: take photos without any label as healthy, rather than leave them out.
        box_frame: how boxes were drawn on photos whose label gives a sideways size, where the files can't tell.
        mask_classes: the class of each mask value (`"2"`) or colour (`"#ff0000"`) that marks lesions.
        need_photos: False loads labels without their photos, which is enough to score a detections file. None
            allows that only if there are no photos at all.
        strict: False keeps faults in the dataset's `faults`, and logs nothing, rather than raise an error.
    """
    target = Path(os.path.abspath(path))
    if not target.exists():
        raise LesionError(f"{path}: no such file or folder")
    if format is not None and format not in FORMATS:
        raise LesionError(f"unknown format '{format}'; choose from: {', '.join(FORMATS)}")
    root = target if target.is_dir() else target.parent
    files = list(walk_files(root))
    if target.suffix.lower() in (".yaml", ".yml") and target.is_file():
        label_files = [
            file for file in files if file == target or file.suffix.lower() not in (".yaml", ".yml")
        ]
        format = "yolo"
    else:
        label_files = [target] if target.is_file() else files
    photo_files = [file for file in files if is_photo(file)]
    if all(map(is_mask, photo_files)) and (beside := _photos_beside(root)):
        photo_files, label_files, root = photo_files + beside, label_files + beside, root.parent

    mask_files = masks_among(photo_files)
    need_photos = bool(photo_files) if need_photos is None else need_photos

    def assembled(name: str, reading: Reading) -> Dataset:
        photos = [file for file in photo_files if name != "masks" or file not in mask_files]
        return Assembler(
            root, photos, name, reading, unlabelled_healthy, box_frame, need_photos, mask_files
        ).dataset()

    wants_masks = format == "masks" or (format is None and bool(mask_classes))
    found = _read_labels(label_files, None if wants_masks else format)
    chosen = max(found, key=lambda name: _completeness(found[name]), default=None)
    if wants_masks or not (found or format):
        reading = masks.read([*label_files], mask_classes, organs)
        if reading.photos or reading.faults:
            dataset = assembled("masks", reading)
            if chosen:
                dataset = mask_outlines.with_splits(dataset, assembled(chosen, found[chosen]))
            chosen = "masks"
        else:
            chosen = None
    if not chosen and format in (None, "folders") and not wants_masks:
        if (reading := class_folders.read(label_files, root)).photos:
            found[chosen := "folders"] = reading
    if not chosen:
        raise LesionError(f"{path}: no labels found. Expected {EXPECTED_LABELS}")
    if chosen != "masks":
        if others := [
            f"{name} ({counted(len(other.photos), 'photo')})"
            for name, other in found.items()
            if other.photos and name != chosen
        ]:
            found[chosen].notes.append(
                f"Read the {chosen} labels, and not those in {', '.join(others)}; --format chooses"
            )
        dataset = assembled(chosen, found[chosen])
        if mask_files and not format and not dataset.has_outlines:
            try:
                masked = assembled("masks", masks.read(files, stop_early=True))
                dataset = mask_outlines.with_outlines(dataset, masked)
            except masks.UnnamedValuesError:
                pass
    dataset = replace(dataset, named_organs=tuple(organs))
    if not strict:
        return dataset
    if faults := dataset.faults:
        raise LesionError(
            faults[0]
            if len(faults) == 1
            else listing(f"{len(faults)} faults in the labels:", faults)
        )
    if not dataset.photos:
        raise LesionError(
            listing(f"{path}: no usable photo", [*dataset.unreadable, *dataset.notes])
        )
    log.info("%s: %s", path, dataset.summary())
    for note in [*dataset.notes, *(f"Skipped {message}" for message in dataset.unreadable)]:
        log.warning("%s", note)
    return dataset


def _read_labels(files: Sequence[Path], format: str | None) -> dict[str, Reading]:
    """The formats that the files hold. Masks and class folders count only where there is nothing else."""
    readings: dict[str, Reading] = {}
    for suffix, (load, modules) in _DOCUMENT_FORMATS.items():
        wanted = {name: module for name, module in modules.items() if format in (None, name)}
        if wanted:
            readings |= _read_documents(
                [file for file in files if file.name.lower().endswith(suffix)], load, wanted
            )
    if "voc" in readings:
        readings["voc"].split_lists = voc.image_sets(files)
    if any(file.name.lower().endswith(_FILE_SET_SUFFIXES) for file in files):
        readings |= {
            name: read(files) for name, read in _FILE_SET_FORMATS.items() if format in (None, name)
        }
    return {name: reading for name, reading in readings.items() if reading.photos or reading.faults}


def _read_documents(
    files: Sequence[Path], load: Callable[[Path], Any], modules: Mapping[str, ModuleType]
) -> dict[str, Reading]:
    readings, broken = {name: Reading() for name in modules}, Reading()
    for path in files:
        with broken.collecting(path):
            content = load(path)
            name = next(
                (name for name, module in modules.items() if module.recognises(content)), None
            )
            if name and not (
                len(files) > 1 and coco.has_scores(content)
            ):  # detections beside the labels aren't truth
                with readings[name].collecting(path):
                    modules[name].read_document(path, content, readings[name])
    # A file that doesn't parse can't tell its format; it is most likely that of the others.
    max(readings.values(), key=lambda reading: len(reading.photos)).faults[:0] = broken.faults
    return readings


def _photos_beside(folder: Path) -> list[Path]:
    """The photos of a folder that holds labels only, such as `annotations` beside `images`."""
    if folder == folder.parent or not os.access(folder.parent, os.R_OK):
        return []
    siblings = [
        path
        for path in sorted(folder.parent.iterdir())
        if PHOTO_FOLDER.fullmatch(path.name) or split_of_folder(path.name)
    ]
    nested = [file for sibling in siblings if sibling.is_dir() for file in walk_files(sibling)]
    return [file for file in [*sorted(folder.parent.glob("[!.]*")), *nested] if is_photo(file)]


def _completeness(reading: Reading) -> tuple[int, bool]:
    """Of several formats in one folder we take that with the most photos, and then one with splits."""
    photos = {
        (raw.source, "") if raw.sidecar else (raw.source.parent, raw.reference)
        for raw in reading.photos
    }
    return len(photos), bool(reading.split_lists) or any(raw.split for raw in reading.photos)
