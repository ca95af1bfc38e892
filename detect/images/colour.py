"""From the colour space that a file states to sRGB, in which the models were trained."""

import io
import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from detect.core.detector import Pixels

Conversion = Callable[[Pixels], Pixels]

# Code points of ITU-T H.273, which HEIF's and AVIF's nclx, PNG's cICP and videos share.
_BT709, _GAMMA_22, _LINEAR, _PQ, _HLG = 1, 4, 8, 16, 18
_ADOBE_RGB = -1  # has no code point
_P3 = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_PRIMARIES = {
    _BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    _ADOBE_RGB: ((0.640, 0.330), (0.210, 0.710), (0.150, 0.060)),
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    11: _P3,
    12: _P3,
}
_D65 = (0.3127, 0.3290)
_HDR_WHITE_NITS = 203  # ITU-R BT.2408
_CODE_POINTS = {
    "AVIF": re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL),
    "PNG": re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL),
}
_ADOBE_RGB_IN_EXIF = re.compile(  # the interoperability index "R03", in either byte order
    rb"(\0\x01\0\x02\0\0\0\x04|\x01\0\x02\0\x04\0\0\0)R03\0"
)


def conversion_of(image: Image.Image, header: Callable[[], bytes] = bytes) -> Conversion | None:
    """What takes this photo's RGB pixels to sRGB. None if they are sRGB, or nothing is stated.

    `header` gives the start of the file, for the tags that Pillow doesn't read.
    """
    if profile := image.info.get("icc_profile"):
        transform = icc_transform(profile, "RGB")
        return partial(_transformed, transform) if transform else None
    if nclx := image.info.get("nclx_profile"):
        return coded_conversion(nclx["color_primaries"], nclx["transfer_characteristics"])
    if (pattern := _CODE_POINTS.get(image.format or "")) and (codes := pattern.search(header())):
        return coded_conversion(ord(codes[1]), ord(codes[2]))
    if _ADOBE_RGB_IN_EXIF.search(image.info.get("exif") or b""):  # cameras embed no profile
        return coded_conversion(_ADOBE_RGB, _GAMMA_22)
    return None


@lru_cache(maxsize=32)
def icc_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB. Like browsers, we ignore a damaged one or another mode's."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # threads share the transform
        )
    except ImageCms.PyCMSError, OSError, TypeError:
        return None
    if mode == "RGB":
        probe = np.mgrid[:256:17, :256:17, :256:17].reshape(3, 64, 64).T.astype(np.uint8)
        if np.abs(_transformed(transform, probe).astype(int) - probe).mean() < 0.5:
            return None
    return transform


@cache
def coded_conversion(primaries: int, transfer: int) -> Conversion | None:
    """The conversion for H.273's code points. Standard-definition primaries count as sRGB's."""
    primaries = primaries if primaries in _PRIMARIES else _BT709
    if primaries == _BT709 and transfer not in (_LINEAR, _PQ, _HLG):
        return None
    to_linear = _linear_light(np.linspace(0, 1, 256), transfer).astype(np.float32)
    matrix = np.linalg.solve(_to_xyz(_BT709), _to_xyz(primaries))
    light = np.linspace(0, 1, 1 << 16)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    to_srgb = np.rint(255 * encoded).astype(np.uint8)

    def convert(pixels: Pixels) -> Pixels:
        converted = np.empty_like(pixels)
        for top in range(0, len(pixels), 64):  # in strips, whose floats stay in the cache
            linear = cv2.transform(cv2.LUT(pixels[top : top + 64], to_linear), matrix * 65535)
            converted[top : top + 64] = to_srgb.take(linear.clip(0, 65535).astype(np.uint16))
        return converted

    return convert


def _transformed(transform: ImageCms.ImageCmsTransform, pixels: Pixels) -> Pixels:
    return np.asarray(transform.apply(Image.fromarray(pixels)))


def _linear_light(signal: NDArray[np.float64], transfer: int) -> NDArray[np.float64]:
    """1 is the white of paper. The curves of ordinary video count as sRGB's, as in browsers."""
    if transfer == _LINEAR:
        return signal
    if transfer == _GAMMA_22:
        return signal**2.2
    if transfer == _PQ:  # ITU-R BT.2100, table 4
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        return np.asarray(10_000 * ratio ** (1 / 0.1593017578125) / _HDR_WHITE_NITS)
    if transfer == _HLG:  # table 5, on a display of 1,000 nits
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2 / _HDR_WHITE_NITS
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _to_xyz(primaries: int) -> NDArray[np.float64]:
    corners = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*_PRIMARIES[primaries], _D65)])
    colours, white = corners[:3].T, corners[3]
    return np.asarray(colours * np.linalg.solve(colours, white))
