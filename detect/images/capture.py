"""When and where a photo was taken, from its EXIF."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from detect.images.opening import PhotoSource, opened


class Capture(NamedTuple):
    """When, by the camera's clock, and where a photo was taken."""

    taken: datetime | None = None
    latitude: float | None = None
    longitude: float | None = None


def read_capture(path: PhotoSource) -> Capture:
    with opened(path) as image:
        exif = Image.Image.getexif(image)
        try:
            details, gps = exif.get_ifd(ExifTags.IFD.Exif), exif.get_ifd(ExifTags.IFD.GPSInfo)
        except ValueError, TypeError, KeyError, SyntaxError, OSError:
            return Capture()  # broken tags don't spoil the photo
    return Capture(_time(details), *_position(gps))


def _time(details: Mapping[int, Any]) -> datetime | None:
    stated = str(details.get(ExifTags.Base.DateTimeOriginal))
    try:
        return datetime.strptime(stated[:19], "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None


def _position(gps: Mapping[int, Any]) -> tuple[float, float] | tuple[None, None]:
    tag = ExifTags.GPS
    try:
        latitude = _degrees(gps[tag.GPSLatitude], gps[tag.GPSLatitudeRef], {"N": 1, "S": -1})
        longitude = _degrees(gps[tag.GPSLongitude], gps[tag.GPSLongitudeRef], {"E": 1, "W": -1})
    except KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError:
        return None, None
    # Without a fix, phones write zeros, and cameras the status V for "void".
    has_fix = (latitude or longitude) and gps.get(tag.GPSStatus) != "V"
    if has_fix and abs(latitude) <= 90 and abs(longitude) <= 180:
        return latitude, longitude
    return None, None


def _degrees(parts: Any, hemisphere: str, signs: Mapping[str, int]) -> float:
    degrees = sum(float(part) / 60**power for power, part in enumerate(parts))
    return float(round(signs[hemisphere.strip()[:1].upper()] * abs(degrees), 7))
