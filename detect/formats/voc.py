"""Pascal VOC XML as labelImg writes it, in flat folders or in the devkit's layout."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from lxml import etree
from lxml.builder import E

from detect.core.dataset import Dataset, Photo, split_named
from detect.core.errors import LesionError
from detect.core.text import read_text
from detect.formats import labelme_xml
from detect.formats.documents import Element
from detect.formats.layout import copy_photos, short_number
from detect.formats.raw import RawBox, RawPhoto, Reading, number, stated_size
from detect.formats.shapes import enclosing

MODEL_MARK = "Model-labelled by Lesion Detect"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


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


def _box(element: Element, place: str) -> RawBox:
    fields = {child.tag: child for child in element}
    edges = {child.tag: child.text for child in fields["bndbox"]}
    corners = (
        number(edges["xmin"]),
        number(edges["ymin"]),
        number(edges["xmax"]),
        number(edges["ymax"]),
    )
    if stated := fields["bndbox"].get("exact"):
        exact = enclosing(stated.split())
        corners = (
            exact if tuple(map(round, exact)) == corners else corners
        )  # unless the box was edited since
    difficult = "difficult" in fields and (fields["difficult"].text or "").strip().lower() in (
        "1",
        "true",
    )
    return RawBox(corners, fields["name"].text or "", place, difficult)


def image_sets(files: Sequence[Path]) -> list[tuple[str, Path, list[str]]]:
    """The devkit's lists. `trainval` comes first, so that `train` and `val` refine it."""
    lists = [
        (split, path, read_text(path).splitlines())
        for path in files
        if path.name.endswith(".txt")
        and path.parent.name in ("Main", "ImageSets")
        and (split := split_named(path.stem))
    ]
    return sorted(lists, key=lambda entry: entry[1].stem != "trainval")


def write(dataset: Dataset, folder: Path) -> None:
    """Each photo with its XML beside it, as labelImg opens them."""
    for photo, target in copy_photos(dataset, folder):
        (folder / target.with_suffix(".xml")).write_bytes(serialised(annotation(photo, target)))


def serialised(root: Element) -> bytes:
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def is_model_labelled(root: Element) -> bool:
    """Whether it is a pre-label of ours that nobody has verified."""
    return root.findtext("source/database") == MODEL_MARK and root.get("verified") != "yes"


def annotation(photo: Photo, target: PurePosixPath) -> Element:
    try:
        return _annotation(photo, target)
    except ValueError as error:
        raise LesionError(
            f"{photo.path}: its name or a class has a character that XML can't hold"
        ) from error


def _annotation(photo: Photo, target: PurePosixPath) -> Element:
    objects = [
        E.object(
            E.name(label),
            E.pose("Unspecified"),
            E.truncated(
                str(int(min(box[:2]) <= 0 or box[2] >= photo.size[0] or box[3] >= photo.size[1]))
            ),
            E.difficult(str(int(difficult))),
            _bndbox(box),
        )
        for label, box, difficult in zip(
            photo.boxes.labels, photo.boxes.xyxy.tolist(), photo.boxes.difficult, strict=True
        )
    ]
    return E.annotation(
        E.folder(target.parent.name),
        E.filename(target.name),
        E.path(target.name),
        E.source(E.database(MODEL_MARK if photo.by_model else "Unknown")),
        E.size(E.width(str(photo.size[0])), E.height(str(photo.size[1])), E.depth("3")),
        E.segmented("0"),
        *objects,
    )


def _bndbox(box: list[float]) -> Element:
    """Many readers take whole numbers only, so fractions go into an attribute that they pass over."""
    exact = [short_number(value) for value in box]
    element: Element = E.bndbox(
        *(E(corner, str(round(value))) for corner, value in zip(_CORNERS, exact, strict=True))
    )
    if any(isinstance(value, float) for value in exact):
        element.set("exact", " ".join(map(str, exact)))
    return element
