"""Pascal VOC XML as labelImg writes it, in flat folders or in the devkit's layout."""

from collections.abc import Sequence
from pathlib import Path

from lxml import etree

from detect.core.dataset import split_named
from detect.core.errors import LesionError
from detect.core.files import decoded, read_bytes, read_text
from detect.formats.raw import RawBox, RawPhoto, Reading, number, stated_size

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, remove_comments=True)
    for path in files:
        if path.suffix.lower() == ".xml":
            with reading.collecting(path):
                root = _parse(path, parser)
                if root.tag == "annotation" and root.find("imagesize") is None:  # LabelMe 3 shares the root tag
                    reading.photos.append(_photo(path, root, reading))
    if reading.photos:
        reading.split_lists = _image_sets(files)
    return reading


def _parse(path: Path, parser: etree.XMLParser) -> etree._Element:
    data = read_bytes(path)
    # labelImg on Windows wrote the local code page, and editors leave a declaration that is no longer true.
    text = data.decode() if data.isascii() else decoded(data)
    try:
        root = etree.fromstring(_without_declaration(text), parser)
    except etree.XMLSyntaxError as error:
        raise LesionError(f"{path}: broken XML ({error.msg})") from error
    if root.getroottree().docinfo.internalDTD is not None and next(root.iter(etree.Entity), None) is not None:
        raise LesionError(f"{path}: uses XML entities, which are never expanded; write the text out")
    return root


def _without_declaration(text: str) -> str:
    return text.partition("?>")[2] if text.lstrip().startswith("<?xml") else text


def _photo(path: Path, root: etree._Element, reading: Reading) -> RawPhoto:
    size = stated_size(root.findtext("size/width", "").strip(), root.findtext("size/height", "").strip())
    photo = RawPhoto(path, root.findtext("filename", "").strip(), size=size, sidecar=True, sideways_frame="stored")
    for element in root.iterfind("object"):
        place = f"line {element.sourceline}"
        with reading.collecting(f"{path}, {place}"):
            fields = {child.tag: child for child in element}
            edges = {child.tag: child.text for child in fields["bndbox"]}
            xmin, ymin, xmax, ymax = (number(edges[corner]) for corner in _CORNERS)
            difficult = "difficult" in fields and (fields["difficult"].text or "").strip().lower() in ("1", "true")
            photo.boxes.append(RawBox((xmin, ymin, xmax, ymax), fields["name"].text or "", place, difficult))
    return photo


def _image_sets(files: Sequence[Path]) -> list[tuple[str, Path, list[str]]]:
    """The devkit's lists. `trainval` comes first, so that `train` and `val` refine it."""
    lists = [
        (split, path, read_text(path).splitlines())
        for path in files
        if path.suffix == ".txt" and path.parent.name in ("Main", "ImageSets") and (split := split_named(path.stem))
    ]
    return sorted(lists, key=lambda entry: entry[1].stem != "trainval")
