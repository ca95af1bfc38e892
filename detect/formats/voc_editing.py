"""Editing one photo's VOC file in place, with all that we don't know left as it is."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from lxml import etree
from pydantic import BaseModel, ConfigDict, Field

from detect.core.atomic import write_bytes
from detect.core.dataset import Photo
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.instances import Boxes
from detect.core.outline import Outline
from detect.core.text import read_bytes
from detect.formats import frames, review, voc, voc_outlines
from detect.formats.assemble import MAX_BOXES_A_PHOTO
from detect.formats.documents import Element, parse_xml
from detect.formats.raw import BoxFrame, Corners, Reading
from detect.images import read_frame

Rings = list[list[tuple[float, float]]]
# Other tools' shapes, which readers prefer to the <bndbox>.
_RIVAL_SHAPES = "polygon | robndbox | attributes/attribute[name='rotation']"


class StoredObject(BaseModel):
    """An <object> as it was read, and the corners that it states."""

    xml: str
    corners: Corners


class EditedBox(BaseModel):
    """`stored` travels with the box, so its other fields outlast even a deletion that is undone."""

    model_config = ConfigDict(allow_inf_nan=False)

    corners: Corners
    label: str = Field(pattern=r"\S")
    difficult: bool = False
    outline: Rings | None = None
    stored: StoredObject | None = None


class Labels(BaseModel):
    """Without boxes, a photo is `healthy` or else unlabelled.

    `by_model` says who made the labels, and stays when they are `verified`.
    """

    boxes: list[EditedBox] = Field(default=[], max_length=MAX_BOXES_A_PHOTO)
    healthy: bool = False
    verified: bool = False
    by_model: bool = False
    size: Size = (0, 0)

    @property
    def is_labelled(self) -> bool:
        return bool(self.boxes) or self.healthy

    def instances(self) -> Boxes:
        return Boxes(
            [box.corners for box in self.boxes],
            [box.label for box in self.boxes],
            difficult=[box.difficult for box in self.boxes],
            outlines=[Outline(box.outline) if box.outline else None for box in self.boxes],
        )


def rings_of(outline: Outline | None) -> Rings | None:
    return [list(map(tuple, ring.round(2).tolist())) for ring in outline.rings] if outline else None


def edited_boxes(boxes: Boxes, stored: Sequence[StoredObject] = ()) -> list[EditedBox]:
    """VOC has no crowds, so a region to ignore becomes `difficult`."""
    return [
        EditedBox(
            corners=boxes.xyxy[row].round(3).tolist(),
            label=boxes.labels[row].strip() or "?",
            difficult=bool(boxes.difficult[row] or boxes.crowd[row]),
            outline=rings_of(boxes.outlines[row]),
            stored=stored[row] if stored else None,
        )
        for row in range(len(boxes))
    ]


def put_aside(path: Path) -> Path:
    """Where the file of a photo that lost its last box waits, since an empty one says "healthy"."""
    return path.with_name(f".{path.name}.removed")


def read_voc(path: Path, *, comments: bool = False) -> Element:
    root = parse_xml(path, read_bytes(path), comments=comments)
    if not voc.recognises(root):
        raise LesionError(f"{path}: not a Pascal VOC file")
    return root


def read_labels(photo: Path, path: Path) -> Labels:
    """The labels in `path`, in pixels of the upright photo."""
    frame = read_frame(photo)
    if not path.exists():
        return Labels(size=frame.size)
    root, reading = read_voc(path), Reading()
    with reading.collecting(path):
        voc.read_document(path, root, reading)
        (raw,) = reading.photos
        drawn_in: BoxFrame = "upright"
        if frames.is_sideways(raw, frame):
            drawn_in = frames.frame_by_bounds(raw) or "stored"
        boxes = frames.upright_boxes(raw, frame, drawn_in)
    if reading.faults:
        raise LesionError(reading.faults[0])
    stored = [
        StoredObject(xml=_text(element), corners=box.corners)
        for box, element in zip(raw.boxes, root.findall("object"), strict=True)
    ]
    return Labels(
        boxes=edited_boxes(boxes, stored),
        healthy=not boxes,
        verified=root.get("verified") == "yes",
        by_model=root.findtext("source/database") == voc.MODEL_MARK,
        size=frame.size,
    )


def write_labels(photo: Path, path: Path, labels: Labels) -> None:
    """Store `labels` in `path`, or in the file that it links to."""
    boxes, size, aside = labels.instances(), read_frame(photo).size, put_aside(path)
    record = Photo(name=photo.name, path=photo, size=size, boxes=boxes, by_model=labels.by_model)
    fresh = voc.annotation(record, PurePosixPath(photo.as_posix()))
    if not labels.is_labelled:
        if path.exists():
            os.replace(path, aside)
        else:  # which hides the labels that it has in another format
            write_bytes(aside, voc.serialised(fresh))
        voc_outlines.write_outlines(path, boxes, size)
        return
    objects = [
        _updated(path, box.stored, new, box.corners) if box.stored else new
        for box, new in zip(labels.boxes, fresh.findall("object"), strict=True)
    ]
    target = aside if aside.exists() and not path.exists() else path
    root = read_voc(target, comments=True) if target.exists() else fresh
    _copy_fields(fresh, root, "size/width", "size/height")
    if labels.by_model != (root.findtext("source/database") == voc.MODEL_MARK):
        _copy_fields(fresh, root, "source/database")
    root[:] = [*(child for child in root if child.tag != "object"), *objects]
    if labels.verified:
        root.set("verified", "yes")
    else:
        root.attrib.pop("verified", None)
    etree.indent(root, "\t")
    content = voc.serialised(root)
    if voc.is_model_labelled(root):
        _keep_unreviewed(path, content)
    # Outlines come first: after a crash between the two, the page's next try completes the save.
    voc_outlines.write_outlines(path, boxes, size)
    write_bytes(target.resolve(), content)
    if target == aside:
        os.replace(aside, path)


def _keep_unreviewed(path: Path, content: bytes) -> None:
    """Readers take a changed pre-label for reviewed, unless its manifest knows the new content."""
    for folder in path.parents:
        if (manifest := folder / review.MANIFEST).is_file():
            entry = review.Entry(
                path.relative_to(folder).as_posix(), digest=review.file_digest(content)
            )
            with open(manifest, "a", encoding="utf-8") as lines:
                lines.write(entry.line())


def _updated(path: Path, stored: StoredObject, new: Element, corners: Corners) -> Element:
    element = parse_xml(path, stored.xml.encode(), "utf-8")
    if element.tag != "object":
        raise ValueError("a box's xml must be an <object>")
    _copy_fields(new, element, "name", "difficult")
    if np.allclose(corners, stored.corners, rtol=0, atol=1e-3):
        return element
    for shape in element.xpath(_RIVAL_SHAPES):
        shape.getparent().remove(shape)
    _copy_fields(new, element, *(f"bndbox/{corner.tag}" for corner in new.find("bndbox")))
    element.find("bndbox").attrib.pop("exact", None)
    element.find("bndbox").attrib.update(new.find("bndbox").attrib)
    return element


def _copy_fields(source: Element, target: Element, *paths: str) -> None:
    for path in paths:
        element = target
        for tag in path.split("/"):
            child = element.find(tag)
            element = etree.SubElement(element, tag) if child is None else child
        element.text = source.findtext(path)


def _text(element: Element) -> str:
    return etree.tostring(element, encoding="unicode", with_tail=False)
