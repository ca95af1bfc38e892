"""Opening a photo's file at the right page, with errors that name it."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.images.depth import register_deep_tiff_layouts

PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .tif .tiff .bmp .webp .heic .heif .hif .avif".split()  # noqa: SIM905
)
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dng .iiq .nef .nrw .orf .pef .raf .raw .rw2 .srw .x3f".split()  # noqa: SIM905
)
MAX_PIXELS = 500_000_000
_PHOTO_ENDINGS, _RAW_ENDINGS = tuple(PHOTO_SUFFIXES), tuple(RAW_SUFFIXES)
_DECODERS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "HEIF", "AVIF", "GIF")
_LATER_PAGE = re.compile(r"(?P<file>.+)#(?P<number>[1-9]\d*)", re.DOTALL)
_THUMBNAIL_SIDE = 320


class UnreadablePhotoError(LesionError):
    """A photo that is missing, damaged or too large. A batch names it and goes on."""


class Upload(io.BytesIO):
    """A photo file in memory, with its name for messages."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name

    def __str__(self) -> str:
        return self.name


PhotoSource = Path | Upload


def is_photo(path: Path) -> bool:
    return path.name.lower().endswith(_PHOTO_ENDINGS)


def pages_of(path: Path) -> list[Path]:
    """A path for each photo in a file: `scan.tif`, `scan.tif#2`, ... All readers here take them."""
    try:
        count = page_count(path) if file_of(path) == path else 1
    except UnreadablePhotoError:  # whoever reads it will say so
        count = 1
    return [path, *(path.with_name(f"{path.name}#{number}") for number in range(2, count + 1))]


def page_count(source: PhotoSource) -> int:
    """The photos in a file: its pages or frames, without previews."""
    if read_start(source, 2) == b"\xff\xd8":  # a JPEG's further pictures are previews or depth maps
        return 1
    with _opened_file(source, name=source) as image:
        return len(_full_pages(image, source))


def file_of(path: Path) -> Path:
    """The file that holds a photo: `path` itself, unless that names a later page."""
    return _split_page(path)[0]


def read_start(source: PhotoSource, size: int = -1) -> bytes:
    """The first bytes of a photo's file, or none if it can't be read."""
    if isinstance(source, Upload):
        return source.getvalue()[: None if size < 0 else size]
    try:
        with open(file_of(source), "rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""


@contextmanager
def opened(source: PhotoSource) -> Iterator[Image.Image]:
    """Yield the photo with its header read. Errors in the block count as the file's."""
    file, number = (source, 1) if isinstance(source, Upload) else _split_page(source)
    with _opened_file(file, name=source) as image:
        pages = _full_pages(image, file)
        if number > len(pages):
            raise UnreadablePhotoError(f"{source}: the file has no such page")
        if pages[number - 1] != image.tell():
            if image.format == "TIFF":  # Pillow would keep the first page's
                image.info.pop("icc_profile", None)
            image.seek(pages[number - 1])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        forget_xmp_orientation(image)
        yield image


def forget_xmp_orientation(image: Image.Image) -> None:
    """Pillow turns a photo by its XMP where EXIF is silent; browsers, Qt and OpenCV don't."""
    if image.info.get("xmp"):
        (stated := Image.Exif()).load(image.info.get("exif", b""))
        if ExifTags.Base.Orientation not in getattr(image, "tag_v2", stated):
            Image.Image.getexif(image).pop(ExifTags.Base.Orientation, None)
            if isinstance(image, TiffImageFile) and image.tile:  # its size was turned on opening
                tags = image.tag_v2
                image._size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]


def _split_page(path: Path) -> tuple[Path, int]:
    if (page := _LATER_PAGE.fullmatch(path.name)) and not path.exists():
        return path.with_name(page["file"]), int(page["number"])
    return path, 1


def _full_pages(image: Any, file: PhotoSource) -> list[int]:
    """Pillow's indexes of the frames that are photos of their own, the main one first."""
    if image.format == "TIFF":
        # A seek to a damaged page spoils the image for all others, so a second one looks ahead.
        with Image.open(file, formats=["TIFF"]) as scout:
            return _full_tiff_pages(scout)
    main = image.tell()
    if image.format == "MPO":
        return [main]
    return [main, *(index for index in range(getattr(image, "n_frames", 1)) if index != main)]


def _full_tiff_pages(image: Any) -> list[int]:
    sizes: dict[int, Size] = {}
    for index in itertools.count():
        try:
            image.seek(index)
        except EOFError:
            break
        except SyntaxError, TypeError, ValueError, OSError:
            # A damaged page counts, so that reading it names it. The chain of pages ends here.
            sizes[index] = (0, 0)
            break
        tags = image.tag_v2
        is_reduced_or_mask = (
            tags.get(ExifTags.Base.NewSubfileType, 0) & 0b101
            or tags.get(ExifTags.Base.SubfileType) == 2
        )
        if not is_reduced_or_mask:
            sizes[index] = image.size
    if not sizes:
        if ExifTags.Base.SubIFDs in image.tag_v2:
            raise ValueError("only its preview is an ordinary page; export it as a plain TIFF")
        return [0]
    largest = max(sizes.values(), key=max)
    return [index for index, size in sizes.items() if not _is_thumbnail(size, largest)]


def _is_thumbnail(size: Size, full: Size) -> bool:
    """Some programs don't flag their previews."""
    if not 0 < max(size) <= min(_THUMBNAIL_SIDE, max(full) / 4):
        return False
    return abs(size[0] * full[1] / full[0] - size[1]) <= 2


@cache
def _set_up_pillow() -> None:
    pillow_heif.register_heif_opener(thumbnails=False)
    register_deep_tiff_layouts()
    # Pillow's own limit refuses a 200 MP phone photo.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", "Corrupt EXIF data", module="PIL")


@contextmanager
def _opened_file(file: PhotoSource, name: PhotoSource) -> Iterator[Image.Image]:
    _set_up_pillow()
    if file.name.lower().endswith(_RAW_ENDINGS):  # Pillow would give the preview of many
        raise UnreadablePhotoError(f"{name}: a camera's raw file; export it as JPEG or TIFF")
    try:
        with Image.open(file, formats=_DECODERS) as image:
            yield image
    except Image.DecompressionBombError as error:
        limit = MAX_PIXELS // 10**6
        raise UnreadablePhotoError(f"{name}: more than the limit of {limit} megapixels") from error
    except MemoryError as error:
        message = f"{name}: too large for the free memory; scale it down"
        raise UnreadablePhotoError(message) from error
    except UnidentifiedImageError as error:
        raise UnreadablePhotoError(f"{name}: empty, or not a photo") from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadablePhotoError(f"{name}: can't be read ({reason})") from error
