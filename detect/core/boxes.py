"""`Boxes` (truth) and `Detections` (boxes with scores), each for one photo."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Size

Names = NDArray[np.object_]


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """What spellings of one class share: letter case, spacing and Unicode composition don't count."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _freeze(target: Any, xyxy: ArrayLike, **columns: tuple[Any, type]) -> None:
    """Set read-only, validated copies of the boxes and of each per-box column on a frozen instance."""
    arrays: dict[str, np.ndarray] = {name: np.array(values, dtype=dtype) for name, (values, dtype) in columns.items()}
    corners = np.array(xyxy, dtype=np.float64).reshape(-1, 4)
    if not (np.isfinite(corners).all() and (corners[:, 2:] >= corners[:, :2]).all()):
        raise ValueError("boxes must be finite, with xmin <= xmax and ymin <= ymax")
    for name, array in arrays.items():
        if array.shape != (len(corners),):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(corners)} boxes")
    for name, array in {"xyxy": corners, **arrays}.items():
        array.flags.writeable = False
        object.__setattr__(target, name, array)


@dataclass(frozen=True, eq=False, init=False)
class Boxes:
    """The labelled lesions of a photo; none means healthy.

    `xyxy` is (N, 4), in pixels of the upright photo, and `labels` holds N class names. `difficult` is VOC's flag,
    `crowd` is COCO's, and `areas` (the box's own, unless a COCO file gave a mask's) decides COCO's size ranges.
    """

    xyxy: Floats
    labels: Names
    difficult: Flags
    crowd: Flags
    areas: Floats

    def __init__(
        self,
        xyxy: ArrayLike = (),
        labels: Sequence[str] | Names = (),
        difficult: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        areas: ArrayLike | None = None,
    ) -> None:
        unset = [False] * len(labels)
        if areas is None:
            areas = geometry.area(np.asarray(xyxy, dtype=np.float64).reshape(-1, 4))
        _freeze(
            self,
            xyxy,
            labels=(labels, object),
            difficult=(unset if difficult is None else difficult, bool),
            crowd=(unset if crowd is None else crowd, bool),
            areas=(areas, np.float64),
        )

    def __len__(self) -> int:
        return len(self.xyxy)


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """What a detector found on a photo: `xyxy` (N, 4) in pixels of the upright photo, N class names and N scores.

    `capped` says that the detector reached its limit of boxes, so that the photo may show more.
    """

    xyxy: Floats
    labels: Names
    scores: Floats
    capped: bool

    def __init__(
        self, xyxy: ArrayLike = (), labels: Sequence[str] | Names = (), scores: ArrayLike = (), capped: bool = False
    ) -> None:
        _freeze(self, xyxy, labels=(labels, object), scores=(scores, np.float64))
        if not np.isfinite(self.scores).all():
            raise ValueError("scores must be finite")
        object.__setattr__(self, "capped", capped)

    def __len__(self) -> int:
        return len(self.xyxy)

    def rescaled(self, source: Size, target: Size) -> "Detections":
        """On the same photo at another size."""
        return Detections(geometry.rescaled(self.xyxy, source, target), self.labels, self.scores, self.capped)

    def above(self, min_score: float) -> "Detections":
        """Those that score `min_score` or more."""
        keep = self.scores >= min_score
        return Detections(self.xyxy[keep], self.labels[keep], self.scores[keep], self.capped)
