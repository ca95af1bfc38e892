"""Bringing boxes from the frame in which a tool drew them into that of the upright photo."""

from collections.abc import Iterable, Sequence

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.instances import Boxes
from detect.formats.raw import BoxFrame, RawPhoto
from detect.images import Frame

_NO_BOXES = Boxes()


def is_sideways(raw: RawPhoto, frame: Frame) -> bool:
    """Whether the label states the stored size of a photo that EXIF turns by a quarter."""
    if raw.normalised or frame.orientation < 5:
        return False
    return (
        raw.size is not None
        and not _same_aspect(raw.size, frame.size)
        and _same_aspect(raw.size, frame.stored_size)
    )


def frame_by_bounds(raw: RawPhoto) -> BoxFrame | None:
    """For a sideways size: the frame that holds all the boxes, if only one does."""
    assert raw.size is not None
    reach = _corners(raw).reshape(-1, 2).max(axis=0, initial=0) - 2
    fits_stored, fits_upright = (reach <= raw.size).all(), (reach <= raw.size[::-1]).all()
    return None if fits_stored == fits_upright else "stored" if fits_stored else "upright"


def common_frame(sideways: Iterable[RawPhoto]) -> BoxFrame | None:
    """The frame that the boxes' bounds show for a set of photos, if none shows the other."""
    shown = {frame_by_bounds(raw) for raw in sideways} - {None}
    return shown.pop() if len(shown) == 1 else None


def upright_map(raw: RawPhoto, frame: Frame, drawn_in: BoxFrame) -> tuple[Floats, Floats] | None:
    """The affine map from `raw`'s coordinates to the upright photo's; None if they are alike."""
    if raw.normalised:
        return _scaling((1, 1), frame.size), np.zeros(2)
    if raw.size is None or not raw.boxes:
        return None
    if drawn_in == "stored":
        flips = np.array([frame.orientation in (2, 3, 7, 8), frame.orientation in (3, 4, 6, 7)])
        linear = _scaling(raw.size, frame.stored_size) * np.where(flips, -1, 1)
        shift = flips * np.array(frame.stored_size, np.float64)
        return (linear[::-1], shift[::-1]) if frame.orientation >= 5 else (linear, shift)
    stated = raw.size[::-1] if is_sideways(raw, frame) else raw.size
    if stated == frame.size:
        return None
    if not _same_aspect(stated, frame.size):
        raise ValueError(
            f"labelled at {stated[0]:g}×{stated[1]:g}, but the photo is "
            f"{frame.size[0]}×{frame.size[1]}: it was cropped or turned since. "
            "Restore the photo, or correct the size"
        )
    return _scaling(stated, frame.size), np.zeros(2)


def upright_boxes(
    raw: RawPhoto, frame: Frame, drawn_in: BoxFrame, labels: Sequence[str] | None = None
) -> Boxes:
    """The boxes of `raw` in pixels of the upright photo, ordered but not clipped."""
    if not raw.boxes:
        return _NO_BOXES
    stated, names, _, difficult, crowd, stated_areas, outlines = zip(*raw.boxes, strict=True)
    corners = geometry.ordered(np.array(stated, np.float64))
    areas = geometry.area(corners)
    if any(stated_areas):
        areas = np.array([given or area for given, area in zip(stated_areas, areas, strict=True)])
    boxes = Boxes(
        corners,
        labels or names,
        difficult=difficult,
        crowd=crowd,
        areas=areas,
        outlines=outlines if any(outlines) else None,
    )
    affine = upright_map(raw, frame, drawn_in)
    return boxes.transformed(*affine) if affine else boxes


def _scaling(source: tuple[float, float], target: tuple[float, float]) -> Floats:
    return np.diag([target[0] / source[0], target[1] / source[1]])


def _corners(raw: RawPhoto) -> Floats:
    return np.array([box.corners for box in raw.boxes], dtype=np.float64).reshape(-1, 4)


def _same_aspect(first: tuple[float, float], second: tuple[float, float]) -> bool:
    # Resizing rounds each side of the smaller photo by up to a pixel.
    rounding = 1 / min(first[0], second[0]) + 1 / min(first[1], second[1])
    return abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= rounding
