"""Photos with more than 8 bits a sample.

Cameras and microscopes store 10, 12 or 14 bits in 16-bit files, and seldom say so. White is taken
to be the top of the smallest usual range that holds every value.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin

_USUAL_BITS = (8, 10, 12, 14, 16, 24, 32)
_UNSIGNED, _FLOAT = 1, 3  # TIFF's SampleFormat
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # TIFF's PhotometricInterpretation
# The layouts that OpenCV decodes and Pillow doesn't, as (sample format, bits).
_OPENCV_ONLY = ((_UNSIGNED, 10), (_UNSIGNED, 12), (_UNSIGNED, 14), (_FLOAT, 32), (_FLOAT, 64))


def register_deep_tiff_layouts() -> None:
    """Let Pillow read the headers of the TIFFs whose pixels only OpenCV decodes."""
    orders, layouts = (TiffImagePlugin.II, TiffImagePlugin.MM), TiffImagePlugin.OPEN_INFO
    for order, (kind, bits) in product(orders, _OPENCV_ONLY):
        # No unpacker has the name "?", so Pillow itself still refuses the pixels.
        layouts.setdefault((order, _BLACK_IS_ZERO, (kind,), 1, (bits,), ()), ("L", "?"))
        layouts.setdefault((order, _RGB, (kind,), 1, (bits,) * 3, ()), ("RGB", "?"))


def eight_bit(image: Image.Image, content: Callable[[], bytes] | None = None) -> Image.Image:
    """`image`, or an 8-bit copy if it is deeper.

    Pillow keeps only the high byte of deep colour. `content` gives the file, to decode the rest.
    """
    tags, bits = getattr(image, "tag_v2", {}), _stored_bits(image)
    stated_white = tags.get(ExifTags.Base.MaxSampleValue)
    if image.mode.startswith(("I", "F")):
        grey = _scaled(np.asarray(image), stated_white, bits)
        inverted = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        shallow = Image.fromarray(255 - grey if inverted else grey)
    elif content and image.mode in ("L", "RGB", "RGBA") and _needs_opencv(image, bits):
        if tags.get(ExifTags.Base.PlanarConfiguration) == 2:  # OpenCV jumbles them
            raise ValueError("deep colour in separate planes; save it with interleaved pixels")
        samples = _decoded_by_opencv(content(), image.tell())
        colour = samples[..., 2::-1] if samples.ndim == 3 else samples
        if bits < 16:  # OpenCV shifts packed samples up
            colour = colour >> 16 - bits
        shallow = Image.fromarray(_scaled(colour, stated_white, bits))
        if image.mode == "RGBA" and samples.shape[2:] == (4,):
            shallow.putalpha(Image.fromarray(_scaled(samples[..., 3], None, bits)))
    else:
        return image
    if image.format != "TIFF":  # both decoders turn a TIFF upright
        shallow.info["exif"] = image.info.get("exif", b"")
    return shallow


def _stored_bits(image: Any) -> int:
    if image.format == "TIFF":
        return int(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))))
    return 16 if image.format == "PNG" and image.tile and ";16" in str(image.tile[0].args) else 8


def _needs_opencv(image: Image.Image, bits: int) -> bool:
    if bits == 16:  # the high bytes will do if the values pass 14 bits
        return bool(np.asarray(image)[..., :3].max() < 1 << (14 - 8))
    return bits > 8


def _decoded_by_opencv(content: bytes, page: int) -> NDArray[Any]:
    """Grey, BGR or BGRA samples."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        pages = cv2.imdecodemulti(
            np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED, range=(page, page + 1)
        )[1]
    except cv2.error as error:
        raise ValueError(error.err) from error
    if not pages:
        raise ValueError("damaged, or an unusual layout of samples")
    return np.asarray(pages[0])


def _scaled(samples: NDArray[Any], stated_white: Any, bits: int) -> NDArray[np.uint8]:
    values = np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
    values *= 255 / _white(samples, float(values.max()), stated_white, bits)
    return np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8)


def _white(samples: NDArray[Any], brightest: float, stated: Any, bits: int) -> float:
    if samples.dtype.kind == "f" and brightest < 4:  # 0 to 1, with highlights beyond
        return 1
    if 8 < bits < 16:
        return float((1 << bits) - 1)
    # Many programs state the file's range, whatever the data's.
    if stated and max(brightest, 255) <= np.max(stated) < 65535:
        return float(np.max(stated))
    if samples.dtype == np.uint16 and not (samples[::8, ::8] % 257).any() and brightest % 257 == 0:
        return 65535  # 8 bits that were stretched to 16, however dark the photo
    ranges = ((1 << usual) - 1 for usual in _USUAL_BITS)
    return float(next((white for white in ranges if brightest <= white), brightest))
