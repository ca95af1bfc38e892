"""The only image decoder. Sizes and pixels are always those of the upright photo, in 8-bit sRGB."""

from detect.images.capture import Capture, read_capture
from detect.images.opening import (
    MAX_PIXELS,
    PHOTO_SUFFIXES,
    RAW_SUFFIXES,
    PhotoSource,
    UnreadablePhotoError,
    Upload,
    file_of,
    is_photo,
    page_count,
    pages_of,
)
from detect.images.reading import (
    Frame,
    is_plain_jpeg,
    read_frame,
    read_mask,
    read_photo,
    upright_pixels,
)
from detect.images.transforms import (
    CLAHE_CLIP,
    CLAHE_TILES,
    equalised,
    fit_within,
    resized,
    size_of,
    warped,
)
from detect.images.writing import is_our_picture, write_photo

__all__ = [
    "CLAHE_CLIP",
    "CLAHE_TILES",
    "MAX_PIXELS",
    "PHOTO_SUFFIXES",
    "RAW_SUFFIXES",
    "Capture",
    "Frame",
    "PhotoSource",
    "UnreadablePhotoError",
    "Upload",
    "equalised",
    "file_of",
    "fit_within",
    "is_our_picture",
    "is_photo",
    "is_plain_jpeg",
    "page_count",
    "pages_of",
    "read_capture",
    "read_frame",
    "read_mask",
    "read_photo",
    "resized",
    "size_of",
    "upright_pixels",
    "warped",
    "write_photo",
]
