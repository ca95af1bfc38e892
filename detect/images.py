"""The only image decoder. Sizes and pixels are always those of the upright photo."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.PngImagePlugin import PngInfo

from detect.core.atomic import atomic_path
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.geometry import Floats, Size

PHOTO_SUFFIXES = frozenset(
    {
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".mpo",
        ".png",
        ".tif",
        ".tiff",
        ".bmp",
        ".webp",
        ".heic",
        ".heif",
        ".avif",
    }
)
_SUFFIX_TUPLE = tuple(PHOTO_SUFFIXES)
MAX_PIXELS = 500_000_000
CLAHE_TILES, CLAHE_CLIP = 7, 3
_OUR_MARK = "Drawn by Lesion Detect"
_DECODERS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF", "AVIF", "GIF")


class UnreadablePhotoError(LesionError):
    """A photo that is missing, damaged or too large. A batch names it and goes on."""


@dataclass(frozen=True)
class Frame:
    """A photo's upright size, and the EXIF orientation (1 to 8) that turns its stored pixels upright."""

    size: Size
    orientation: int = 1

    @property
    def stored_size(self) -> Size:
        return _swapped(self.size, self.orientation)


class Capture(NamedTuple):
    """When, by the camera's clock, and where a photo was taken."""

    taken: datetime | None = None
    latitude: float | None = None
    longitude: float | None = None


class Upload(io.BytesIO):
    """A photo file in memory, with its name for messages."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name

    def __str__(self) -> str:
        return self.name


PhotoSource = Path | Upload


def is_photo(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIX_TUPLE)


def read_frame(path: PhotoSource) -> Frame:
    """The size of a photo, from its header alone."""
    with _opened(path) as image:
        return _frame(image)


def read_photo(path: PhotoSource, fit: Callable[[Size], Size] | None = None) -> tuple[Pixels, Size]:
    """A photo's 8-bit RGB pixels and its full size.

    `fit` maps the full size to the size wanted; a JPEG is then decoded no larger than that needs.
    """
    with _opened(path) as image:
        frame = _frame(image)
        wanted = fit(frame.size) if fit else frame.size
        image.draft(None, _swapped(wanted, frame.orientation))
        if frame.orientation != 1:
            ImageOps.exif_transpose(image, in_place=True)
        return resized(_rgb_pixels(image), wanted), frame.size


def fit_within(side: float) -> Callable[[Size], Size]:
    """A `fit` that shrinks a photo until its long side is at most `side`."""

    def fit(size: Size) -> Size:
        scale = min(1, side / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    return fit


def read_capture(path: PhotoSource) -> Capture:
    with _opened(path) as image:
        exif = Image.Image.getexif(image)
        try:
            details, gps = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.GPSInfo)
        except (
            ValueError,
            TypeError,
            KeyError,
            SyntaxError,
            OSError,
        ):  # broken tags don't spoil the photo
            return Capture()
    taken = place = None
    with suppress(ValueError):
        taken = datetime.strptime(
            str(details.get(ExifTags.Base.DateTimeOriginal))[:19], "%Y:%m:%d %H:%M:%S"
        )
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        latitude, longitude = (
            sum(float(part) / 60**power for power, part in enumerate(gps[tag + 1]))
            * (-1 if gps[tag][:1] in "SW" else 1)
            for tag in (ExifTags.GPS.GPSLatitudeRef, ExifTags.GPS.GPSLongitudeRef)
        )
        if (
            (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
        ):  # phones without a fix write 0
            place = round(latitude, 7), round(longitude, 7)
    return Capture(taken, *(place or ()))


def is_plain_jpeg(path: PhotoSource) -> bool:
    """Whether a browser shows this file as we read it, and whether it can be decoded at a reduced size."""
    with _opened(path) as image:
        return image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L")


def read_mask(path: Path) -> NDArray[np.int32]:
    """A mask's values, upright: its grey levels or palette indexes, and for a colour 0x1RRGGBB."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if len(image.getbands()) == 1:
            return np.asarray(image).astype(np.int32)
        red, green, blue = np.moveaxis(np.asarray(image.convert("RGB")).astype(np.int32), 2, 0)
        return np.where(
            (red == green) & (red == blue), red, 1 << 24 | red << 16 | green << 8 | blue
        )


def upright_pixels(image: Image.Image) -> Pixels:
    """The pixels of an image that the caller opened, as `read_photo` would give them."""
    _forget_xmp_orientation(image)
    return _rgb_pixels(ImageOps.exif_transpose(image))


def _rgb_pixels(image: Image.Image) -> Pixels:
    """Any Pillow mode as 8-bit RGB: deep greys are scaled, and transparency is laid on white."""
    if image.mode.startswith(("I", "F")):
        grey = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" or grey.max() > 255 else 255 if grey.max() > 1 else 1
        image = Image.fromarray(np.rint(grey * (255 / white)).clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def resized(pixels: Pixels, size: Size) -> Pixels:
    """Resize without aliasing."""
    # Halving is OpenCV's fast case of area averaging; the rest, under a factor of two, is bilinear.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = np.asarray(cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2)))
    return pixels if size_of(pixels) == size else np.asarray(cv2.resize(pixels, size))


def warped(
    pixels: Pixels, linear: Floats, shift: Floats, size: Size, fill: int | None = None
) -> Pixels:
    """A photo under the affine map of `geometry.mapped`. Beyond its edge lies the grey `fill`, or the edge's colour."""
    # OpenCV puts pixel centres at whole numbers; our boxes put pixel edges there.
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    mode = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    return np.asarray(
        cv2.warpAffine(pixels, matrix, size, borderMode=mode, borderValue=[float(fill or 0)] * 3)
    )


def equalised(pixels: Pixels) -> Pixels:
    """CLAHE on the lightness channel."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(CLAHE_CLIP, (CLAHE_TILES, CLAHE_TILES)).apply(lab[..., 0])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB))


def size_of(pixels: Pixels) -> Size:
    return pixels.shape[1], pixels.shape[0]


def write_photo(path: Path, image: Image.Image) -> None:
    """Save a picture that we made, as JPEG or PNG by its suffix."""
    with atomic_path(path, durable=False) as temporary:
        if path.suffix.lower() == ".png":
            (text := PngInfo()).add_text("comment", _OUR_MARK)
            image.save(temporary, "PNG", compress_level=1, pnginfo=text)
        else:
            image.save(temporary, "JPEG", quality=90, subsampling=0, comment=_OUR_MARK)


def is_our_picture(path: Path) -> bool:
    """Whether `write_photo` wrote this file, so that replacing it loses nothing."""
    try:
        with _opened(path) as image:
            return image.info.get("comment") in (_OUR_MARK, _OUR_MARK.encode())
    except UnreadablePhotoError:
        return False


def _swapped(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def _frame(image: Image.Image) -> Frame:
    # Pillow's PNG class would decode the whole file in search of EXIF; its base class reads the header only.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    orientation = int(tag) if tag in range(1, 9) else 1
    already_upright = image.format == "TIFF"
    return Frame(image.size if already_upright else _swapped(image.size, orientation), orientation)


def _forget_xmp_orientation(image: Image.Image) -> None:
    """Pillow turns a photo by its XMP where EXIF is silent. Labelling tools (browsers, Qt, OpenCV) don't."""
    if image.info.get("xmp"):
        (stated := Image.Exif()).load(image.info.get("exif", b""))
        if ExifTags.Base.Orientation not in getattr(image, "tag_v2", stated):
            Image.Image.getexif(image).pop(ExifTags.Base.Orientation, None)


@cache
def _set_up_pillow() -> None:
    pillow_heif.register_heif_opener(thumbnails=False)
    # Pillow's own limit refuses a 200 MP phone photo.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(path: PhotoSource) -> Iterator[Image.Image]:
    _set_up_pillow()
    try:
        with Image.open(path, formats=_DECODERS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            _forget_xmp_orientation(image)
            yield image
    except Image.DecompressionBombError as error:
        raise UnreadablePhotoError(
            f"{path}: more than the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from error
    except MemoryError as error:
        raise UnreadablePhotoError(
            f"{path}: too large for the free memory; scale it down"
        ) from error
    except UnidentifiedImageError as error:
        raise UnreadablePhotoError(f"{path}: empty, or not a photo") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UnreadablePhotoError(
            f"{path}: can't be read ({getattr(error, 'strerror', None) or error})"
        ) from error
