"""Which formats some files hold."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from detect.formats import (
    coco,
    createml,
    cvat,
    keras_yolo,
    label_studio,
    labelme,
    labelme_xml,
    table,
    via,
    voc,
    voc_outlines,
    yolo,
)
from detect.formats.documents import load_json, load_xml
from detect.formats.raw import Reading

# Formats that are told apart by the content of one file. Of equally complete ones the first wins.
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
_FILE_SET_FORMATS = ("yolo", "csv", "via-csv", "keras-yolo")
_FILE_SET_SUFFIXES = (".txt", ".csv", ".tsv")
FORMATS = (
    *(name for _, modules in _DOCUMENT_FORMATS.values() for name in modules),
    *_FILE_SET_FORMATS,
    "masks",
    "folders",
)


def read_formats(
    files: Sequence[Path], format: str | None = None, data_yaml: Path | None = None
) -> dict[str, Reading]:
    """The reading of each format but masks and class folders, or only that of `format`.

    `data_yaml` is a YOLO file that the user named.
    """
    by_suffix: dict[str, list[Path]] = {}
    for file in files:
        if not (name := file.name.lower()).endswith(voc_outlines.SUFFIX):
            by_suffix.setdefault(name[name.rfind(".") :], []).append(file)
    readings: dict[str, Reading] = {}
    for suffix, (load, modules) in _DOCUMENT_FORMATS.items():
        if wanted := {name: module for name, module in modules.items() if format in (None, name)}:
            readings |= _read_documents(by_suffix.get(suffix, []), load, wanted)
    if "voc" in readings and readings["voc"].photos:
        readings["voc"].split_lists = voc.image_sets(by_suffix.get(".txt", []))
    if by_suffix.keys() & _FILE_SET_SUFFIXES:
        tables = [*by_suffix.get(".csv", []), *by_suffix.get(".tsv", [])]
        texts = by_suffix.get(".txt", [])
        readers: dict[str, Callable[[], Reading]] = {
            "yolo": lambda: yolo.read(files, data_yaml) if texts else Reading(),
            "csv": lambda: table.read(tables),
            "via-csv": lambda: via.read(tables),
            "keras-yolo": lambda: keras_yolo.read(texts),
        }
        readings |= {name: read() for name, read in readers.items() if format in (None, name)}
    return {name: reading for name, reading in readings.items() if reading.photos or reading.faults}


def _read_documents(
    files: Sequence[Path], load: Callable[[Path], Any], modules: Mapping[str, ModuleType]
) -> dict[str, Reading]:
    readings, broken = {name: Reading() for name in modules}, Reading()
    for path in files:
        with broken.collecting(path):
            content = load(path)
            name = next((name for name in modules if modules[name].recognises(content)), None)
            is_detections = len(files) > 1 and coco.has_scores(content)
            if name and not is_detections:
                with readings[name].collecting(path):
                    modules[name].read_document(path, content, readings[name])
    # A file that doesn't parse can't tell its format; it is most likely that of the others.
    max(readings.values(), key=lambda reading: len(reading.photos)).faults[:0] = broken.faults
    return readings


def completeness(reading: Reading) -> tuple[int, bool]:
    """Of several formats we take that with the most reviewed photos, and then one with splits."""
    photos = {
        raw.source if raw.sidecar else (raw.source.parent, raw.reference)
        for raw in reading.photos
        if not raw.by_model
    }
    return len(photos), bool(reading.split_lists) or any(raw.split for raw in reading.photos)
