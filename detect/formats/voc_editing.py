"""Editing one photo's VOC file in place, with all that we don't know left as it is."""

import hashlib
import os
from pathlib import Path, PurePosixPath

import numpy as np
from lxml import etree
from pydantic import BaseModel, ConfigDict, Field

from detect.core.atomic import write_bytes
from detect.core.dataset import Photo
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.instances import Boxes
from detect.core.text import read_bytes
from detect.formats import frames, voc
from detect.formats.assemble import MAX_BOXES_A_PHOTO
from detect.formats.documents import Element, parse_xml
from detect.formats.raw import Corners, Reading
from detect.images import read_frame


class EditedBox(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    corners: Corners
    label: str = Field(pattern=r"\S")
    difficult: bool = False
    # The <object> as it was read. It travels with the box, so its other fields outlast even a deletion that is undone.
    xml: str = ""


class Labels(BaseModel):
    """Without boxes, a photo is `healthy` or else unlabelled. `version` changes with any change to the file."""

    boxes: list[EditedBox] = Field(default=[], max_length=MAX_BOXES_A_PHOTO)
    healthy: bool = False
    verified: bool = False
    by_model: bool = False
    size: Size = (0, 0)
    version: str = ""


class ChangedMeanwhileError(LesionError):
    """The file is no longer the one that the edit started from."""


def read_labels(photo: Path, path: Path) -> Labels:
    """The labels in `path`, in pixels of the upright photo."""
    frame = read_frame(photo)
    if not path.exists():
        return Labels(size=frame.size)
    data, reading = read_bytes(path), Reading()
    if not voc.recognises(root := parse_xml(path, data)):
        raise LesionError(f"{path}: not a Pascal VOC file")
    with reading.collecting(path):
        voc.read_document(path, root, reading)
        (raw,) = reading.photos
        drawn_in = (
            (frames.frame_by_bounds(raw) or "stored")
            if frames.is_sideways(raw, frame)
            else "upright"
        )
        corners = frames.upright_corners(raw, frame, drawn_in).tolist()
    if reading.faults:
        raise LesionError(reading.faults[0])
    boxes = [
        EditedBox(
            corners=own, label=box.label.strip() or "?", difficult=box.difficult, xml=_text(element)
        )
        for own, box, element in zip(corners, raw.boxes, root.findall("object"), strict=True)
    ]
    flags = {"verified": root.get("verified") == "yes", "by_model": voc.is_model_labelled(root)}
    return Labels(boxes=boxes, healthy=not boxes, size=frame.size, version=_version(data), **flags)


def write_labels(photo: Path, path: Path, labels: Labels) -> str:
    """Save `labels` if the file is still at their version, and return the new one."""
    data = read_bytes(path) if path.exists() else None
    if _version(data) != labels.version:
        raise ChangedMeanwhileError(f"{path}: was changed in another tab or tool")
    # An empty file would say "healthy", so that of a photo which lost its last box is put aside until it gets one.
    aside = path.with_name(f".{path.name}.removed")
    if not (labels.boxes or labels.healthy):
        if data is not None:
            os.replace(path, aside)
        return _version(None)
    corners = np.reshape([box.corners for box in labels.boxes], (-1, 4))
    boxes = Boxes(
        corners, [box.label for box in labels.boxes], [box.difficult for box in labels.boxes]
    )
    fresh = voc.annotation(
        Photo(photo.name, photo, read_frame(photo).size, boxes), PurePosixPath(photo.as_posix())
    )
    objects = [
        _updated(parse_xml(path, box.xml.encode(), "utf-8"), new) if box.xml else new
        for box, new in zip(labels.boxes, fresh.findall("object"), strict=True)
    ]
    earlier = read_bytes(aside) if data is None and aside.exists() else data
    root = fresh if earlier is None else parse_xml(path, earlier, comments=True)
    _copy_fields(fresh, root, "size/width", "size/height")
    if voc.is_model_labelled(root) and labels.verified:
        _copy_fields(fresh, root, "source/database")
    root[:] = [*(child for child in root if child.tag != "object"), *objects]
    root.set("verified", "yes") if labels.verified else root.attrib.pop("verified", None)
    etree.indent(root, "\t")
    write_bytes(path, written := voc.serialised(root))
    aside.unlink(missing_ok=True)
    return _version(written)


def _updated(old: Element, new: Element) -> Element:
    if old.tag != "object":
        raise ValueError("a box's xml must be an <object>")
    _copy_fields(
        new, old, "name", "difficult", *(f"bndbox/{corner.tag}" for corner in new.find("bndbox"))
    )
    old.find("bndbox").attrib.pop("exact", None)
    old.find("bndbox").attrib.update(new.find("bndbox").attrib)
    return old


def _copy_fields(source: Element, target: Element, *paths: str) -> None:
    for path in paths:
        element = target
        for tag in path.split("/"):
            element = (
                etree.SubElement(element, tag) if element.find(tag) is None else element.find(tag)
            )
        element.text = source.findtext(path)


def _text(element: Element) -> str:
    return etree.tostring(element, encoding="unicode", with_tail=False)


def _version(data: bytes | None) -> str:
    return "" if data is None else hashlib.blake2b(data, digest_size=12).hexdigest()
