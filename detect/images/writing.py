"""Saving the pictures that we draw, with a mark by which they are never taken for photos."""

from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from detect.core.atomic import atomic_path
from detect.images.opening import PhotoSource, read_start

_OUR_MARK = "Drawn by Lesion Detect"
_MARK_WITHIN = 4096  # bytes from the file's start


def write_photo(path: Path, image: Image.Image) -> None:
    """Save a picture that we made, as JPEG or PNG by its suffix."""
    with atomic_path(path, durable=False) as temporary:
        if path.suffix.lower() == ".png":
            (text := PngInfo()).add_text("comment", _OUR_MARK)
            image.save(temporary, "PNG", compress_level=1, pnginfo=text, icc_profile=None)
        else:
            image.save(temporary, "JPEG", quality=90, subsampling=0, comment=_OUR_MARK)


def is_our_picture(source: PhotoSource) -> bool:
    """Whether `write_photo` made this picture. Cheap enough to ask of every photo."""
    return _OUR_MARK.encode() in read_start(source, _MARK_WITHIN)
