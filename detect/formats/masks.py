"""Lesion masks: an image a photo, in a folder named `masks`. Each connected region becomes a box."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from detect.core.errors import LesionError, counted
from detect.formats.pairing import is_mask
from detect.formats.raw import RawBox, RawPhoto, Reading
from detect.images import is_photo, read_mask

_MIN_SIDE = 3
_LOSSY = (".jpg", ".jpeg")


def read(files: Sequence[Path], classes: Mapping[str, str] | None = None) -> Reading:
    """`classes` names the values (`2`) or colours (`#ff0000`) that are lesions; without it, all but black is."""
    reading = Reading()
    named = {_value(text): name for text, name in (classes or {}).items()}
    values: set[int] = set()
    specks = 0
    for path in filter(is_mask, filter(is_photo, files)):
        with reading.collecting(path):
            mask = read_mask(path)
            if (
                path.suffix.lower() in _LOSSY
            ):  # compression leaves a haze of values around black and white
                mask = np.where(mask % 256 > 127, 255, 0)
            present = set(np.unique(mask).tolist()) - {0}
            values |= present
            if len(values) > 1 and not named:
                break
            stem = path.stem.removesuffix("_mask")
            photo = RawPhoto(
                path,
                f"{stem}.jpg",
                size=(mask.shape[1], mask.shape[0]),
                sidecar=True,
                sideways_frame="stored",
            )
            reading.photos.append(photo)
            for value in sorted(present & named.keys() if named else present):
                regions = cv2.connectedComponentsWithStats((mask == value).astype(np.uint8))[2][
                    1:, :4
                ]
                large = regions[regions[:, 2:].min(axis=1) >= _MIN_SIDE]
                specks += len(regions) - len(large)
                photo.boxes += (
                    RawBox(
                        (left, top, left + width, top + height),
                        named.get(value, "lesion"),
                        f"at {left}, {top}",
                    )
                    for left, top, width, height in large.tolist()
                )
    if (len(values) > 1 and not named) or (named and values and not values & named.keys()):
        shown = [
            str(value) if value < 1 << 24 else f"#{value % (1 << 24):06x}"
            for value in sorted(values)[:12]
        ]
        raise LesionError(
            f"{path.parent}: the masks have the values {', '.join(shown)}. Say which are lesions, such as with "
            f"--mask-class '{shown[-1]}=lesion'"
        )
    if specks:
        reading.notes.append(
            f"{counted(specks, 'mask region')} under {_MIN_SIDE} px wide or high left out"
        )
    return reading


def _value(text: str) -> int:
    """As `read_mask` gives it."""
    try:
        if not text.startswith("#"):
            return int(text)
        red, green, blue = bytes.fromhex(text[1:])
    except ValueError as error:
        raise LesionError(
            f"'{text}' is neither a mask value such as 2 nor a colour such as #ff0000"
        ) from error
    return red if red == green == blue else 1 << 24 | int(text[1:], 16)
