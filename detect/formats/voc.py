"""Pascal VOC XML as labelImg writes it, in flat folders or in the devkit's layout."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from lxml import etree
from lxml.builder import E

from detect.core.dataset import Dataset, Photo, split_named
from detect.core.errors import LesionError
from detect.core.text import read_text
from detect.formats import labelme_xml, shapes, voc_outlines
from detect.formats.documents import Element
from detect.formats.layout import LabelFiles, short_number, write_with_sidecars
from detect.formats.raw import (
    Corners,
    RawBox,
    RawPhoto,
    Reading,
    SplitList,
    four_numbers,
    is_set,
    number,
    stated_size,
)

MODEL_MARK = "Model-labelled by Lesion Detect"
# In a folder whose XML files are the annotator's corrections of labels in another format.
EDITS_MARK = ".lesion-edits"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_IMAGE_SET_FOLDERS = ("Main", "ImageSets", "Segmentation")


def recognises(root: Element) -> bool:
    return root.tag == "annotation" and not labelme_xml.recognises(root)


def read_document(path: Path, root: Element, reading: Reading) -> None:
    photo = RawPhoto(path, "", sidecar=True, sideways_frame="stored")
    reading.photos.append(photo)
    for element in root:
        if (tag := element.tag) == "object":
            place = f"line {element.sourceline}"
            try:
                photo.boxes.append(_box(element, place))
            except Exception:  # a context for every box would cost a twentieth of the load
                with reading.collecting(path, place):
                    raise
        elif tag == "size":
            sides = {child.tag: (child.text or "").strip() for child in element}
            photo.size = stated_size(sides.get("width"), sides.get("height"))
        elif tag == "filename":
            photo.reference = (element.text or "").strip()
        elif tag == "source":
            photo.by_model = is_model_labelled(root)
    if photo.boxes and os.access(str(path).rpartition(".")[0] + voc_outlines.SUFFIX, os.F_OK):
        with reading.collecting(voc_outlines.path_for(path)):
            photo.boxes = voc_outlines.with_outlines(path, photo.boxes, photo.size)


def _box(element: Element, place: str) -> RawBox:
    fields = {child.tag: child for child in element}
    outline = None
    if "polygon" in fields:  # Roboflow's <x1>, <y1>, <x2>, ...
        points = (point.text for point in fields["polygon"].iter() if not len(point))
        corners, outline = shapes.polygon(points)
    if "robndbox" in fields:
        corners = _around_rolabelimg_box(fields["robndbox"])
    elif "bndbox" in fields or "polygon" not in fields:
        corners = _corners(fields["bndbox"])
    if "attributes" in fields:  # CVAT's
        turn = fields["attributes"].findtext("attribute[name='rotation']/value")
        corners = shapes.around_turned(corners, number(turn or 0))
    flag = fields["difficult"].text if "difficult" in fields else "0"
    difficult = flag != "0" and is_set(flag)
    return RawBox(corners, fields["name"].text or "", place, difficult, outline=outline)


def _corners(bndbox: Element) -> Corners:
    edges = {child.tag: child.text for child in bndbox}
    corners = four_numbers(edges["xmin"], edges["ymin"], edges["xmax"], edges["ymax"])
    if stated := bndbox.get("exact"):
        exact = shapes.enclosing(stated.split())
        if tuple(map(round, exact)) == corners:  # or else the box was edited since
            return exact
    return corners


def _around_rolabelimg_box(robndbox: Element) -> Corners:
    values = {child.tag: child.text for child in robndbox}
    upright = shapes.corners_from_centre(*(number(values[key]) for key in ("cx", "cy", "w", "h")))
    return shapes.around_turned(upright, math.degrees(number(values["angle"])))


def image_sets(files: Sequence[Path], *, for_masks: bool = False) -> list[SplitList]:
    """The devkit's lists. `trainval` comes first, so that `train` and `val` refine it.

    Boxes go by the lists in `Main` and masks by those in `Segmentation`, if there are both.
    """
    paths = [
        path
        for path in files
        if path.name.endswith(".txt")
        and path.parent.name in _IMAGE_SET_FOLDERS
        and split_named(path.stem)
    ]
    fitting = [path for path in paths if (path.parent.name == "Segmentation") == for_masks]
    lists = [
        SplitList(split, path, read_text(path).splitlines())
        for path in fitting or paths
        if (split := split_named(path.stem))
    ]
    return sorted(lists, key=lambda entry: entry.source.stem != "trainval")


def write(dataset: Dataset, folder: Path) -> None:
    """Each photo with its XML beside it, as labelImg opens them."""
    write_with_sidecars(
        dataset,
        folder,
        lambda photo, target: label_files(photo, target, target.with_suffix(".xml")),
    )


def label_files(
    photo: Photo, name: PurePosixPath, xml: PurePosixPath, *, always_outlines: bool = False
) -> LabelFiles:
    files = {xml: serialised(annotation(photo, name))}
    if always_outlines or photo.boxes.outlined.any():
        outlines = voc_outlines.text_of(photo.boxes, photo.size)
        files[xml.with_suffix(voc_outlines.SUFFIX)] = outlines.encode()
    return files


def serialised(root: Element) -> bytes:
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def is_model_labelled(root: Element) -> bool:
    """Whether it is a pre-label of ours that nobody has verified."""
    return root.findtext("source/database") == MODEL_MARK and root.get("verified") != "yes"


def annotation(photo: Photo, target: PurePosixPath) -> Element:
    try:
        return _annotation(photo, target)
    except ValueError as error:
        raise LesionError(f"{photo.path}: a class has a character that XML can't hold") from error


def _annotation(photo: Photo, target: PurePosixPath) -> Element:
    boxes, (width, height) = photo.boxes, photo.size
    objects = [
        E.object(
            E.name(label),
            E.pose("Unspecified"),
            E.truncated(str(int(min(box[:2]) <= 0 or box[2] >= width or box[3] >= height))),
            E.difficult(str(int(difficult))),
            _bndbox(box),
        )
        for label, box, difficult in zip(
            boxes.labels, boxes.xyxy.tolist(), boxes.difficult, strict=True
        )
    ]
    return E.annotation(
        E.folder(_printable(target.parent.name)),
        E.filename(_printable(target.name)),
        E.path(_printable(target.name)),
        E.source(E.database(MODEL_MARK if photo.by_model else "Unknown")),
        E.size(E.width(str(width)), E.height(str(height)), E.depth("3")),
        E.segmented("0"),
        *objects,
    )


def _printable(name: str) -> str:
    """A file's name without the bytes that XML can't hold; the XML's own name finds the photo."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", "\ufffd", name)


def _bndbox(box: list[float]) -> Element:
    """Many readers take whole numbers only, so fractions go into an attribute that they skip."""
    exact = [short_number(value) for value in box]
    element: Element = E.bndbox(
        *(E(corner, str(round(value))) for corner, value in zip(_CORNERS, exact, strict=True))
    )
    if any(isinstance(value, float) for value in exact):
        element.set("exact", " ".join(map(str, exact)))
    return element
