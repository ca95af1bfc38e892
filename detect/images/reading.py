"""A photo's size and pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.images.colour import conversion_of, icc_transform
from detect.images.depth import eight_bit
from detect.images.opening import PhotoSource, forget_xmp_orientation, opened, read_start
from detect.images.transforms import resized

_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Frame:
    """A photo's upright size, and the EXIF orientation (1 to 8) that makes it so."""

    size: Size
    orientation: int = 1

    @property
    def stored_size(self) -> Size:
        return _swapped(self.size, self.orientation)


def read_frame(path: PhotoSource) -> Frame:
    """The size of a photo, from its header alone."""
    with opened(path) as image:
        return _frame(image)


def read_photo(
    path: PhotoSource | str, fit: Callable[[Size], Size] | None = None
) -> tuple[Pixels, Size]:
    """A photo's 8-bit sRGB pixels and its full size.

    `fit` maps the full size to the size wanted; a JPEG is then decoded no larger than that needs.
    """
    path = Path(path) if isinstance(path, str) else path
    with opened(path) as image:
        frame = _frame(image)
        wanted = fit(frame.size) if fit else frame.size
        image.draft(None, _swapped(wanted, frame.orientation))
        to_srgb = conversion_of(image, header=partial(read_start, path, _HEADER_BYTES))
        shallow = eight_bit(image, content=partial(read_start, path))
        if frame.orientation != 1:
            ImageOps.exif_transpose(shallow, in_place=True)
        pixels = resized(_rgb_pixels(shallow, image.info.get("icc_profile")), wanted)
        return to_srgb(pixels) if to_srgb else pixels, frame.size


def upright_pixels(image: Image.Image) -> Pixels:
    """The pixels of an image that the caller opened, as `read_photo` would give them."""
    forget_xmp_orientation(image)
    to_srgb = conversion_of(image)
    upright = ImageOps.exif_transpose(eight_bit(image))
    pixels = _rgb_pixels(upright, image.info.get("icc_profile"))
    return to_srgb(pixels) if to_srgb else pixels


def is_plain_jpeg(path: PhotoSource) -> bool:
    """Whether a browser shows this file as we read it, and it can be decoded at a reduced size."""
    with opened(path) as image:
        if image.format not in ("JPEG", "MPO") or image.mode not in ("RGB", "L"):
            return False
        # Browsers obey a profile, but not a colour space that only EXIF states.
        return bool(image.info.get("icc_profile")) or conversion_of(image) is None


def read_mask(path: Path) -> NDArray[np.int32]:
    """A mask's values, upright: its grey levels or palette indexes, and for a colour 0x1RRGGBB."""
    with opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if len(image.getbands()) == 1:
            return np.asarray(image).astype(np.int32)
        red, green, blue = np.moveaxis(np.asarray(image.convert("RGB")).astype(np.int32), 2, 0)
        return np.where(
            (red == green) & (red == blue), red, 1 << 24 | red << 16 | green << 8 | blue
        )


def _rgb_pixels(image: Image.Image, profile: bytes | None) -> Pixels:
    """Any 8-bit mode as RGB, with transparency laid on white. An RGB profile isn't applied here."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    elif profile and image.mode in ("L", "CMYK"):
        transform = icc_transform(profile, image.mode)
        image = transform.apply(image) if transform else image
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _swapped(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def _frame(image: Image.Image) -> Frame:
    # Pillow's PNG class would decode the whole file in search of EXIF; its base class doesn't.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    orientation = int(tag) if tag in range(1, 9) else 1
    already_upright = image.format == "TIFF"
    return Frame(image.size if already_upright else _swapped(image.size, orientation), orientation)
