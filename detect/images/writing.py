"""Saving the pictures that we draw, with a mark by which they are never taken for photos."""

import re
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from detect.core.atomic import atomic_path
from detect.images.opening import PhotoSource, UnreadablePhotoError, opened, read_start

_OUR_MARK = "Drawn by Lesion Detect"
_MARK_WITHIN = 4096  # bytes from the file's start
# Stored demo data may carry the mark. A drawn copy has the same name, but is enlarged.
_DEMO_LEAF, _LARGEST_DEMO_SIDE = re.compile(r"synthetic-leaf-\d+\.jpg"), 384


def write_photo(path: Path, image: Image.Image, *, mark: bool = True) -> None:
    """Save a picture as JPEG or PNG, by its suffix. `mark` is off for one that is to be input."""
    comment = _OUR_MARK if mark else ""
    with atomic_path(path, durable=False) as temporary:
        if path.suffix.lower() == ".png":
            (text := PngInfo()).add_text("comment", comment)
            image.save(temporary, "PNG", compress_level=1, pnginfo=text, icc_profile=None)
        else:
            image.save(temporary, "JPEG", quality=90, subsampling=0, comment=comment)


def is_our_picture(source: PhotoSource) -> bool:
    """Whether we drew this picture. Cheap enough to ask of every photo."""
    return _OUR_MARK.encode() in read_start(source, _MARK_WITHIN) and not _is_demo_leaf(source)


def _is_demo_leaf(source: PhotoSource) -> bool:
    if not _DEMO_LEAF.fullmatch(source.name):
        return False
    try:
        with opened(source) as image:
            return max(image.size) <= _LARGEST_DEMO_SIDE
    except UnreadablePhotoError:
        return False
