"""`Measurement`: the lesions and leaves of one photo, with their areas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints, Size
from detect.core.instances import Detections
from detect.images import size_of
from detect.measuring.leaves import NoLeafError, leaf_mask, numbered, window
from detect.measuring.lesions import lesion_map

Record = dict[str, Any]
_SAME_LESION_IOU = 0.7


@dataclass(frozen=True, eq=False)
class Measurement:
    """Areas are in pixels of the full photo; `lesion_map` and `leaf_map` number those of the measured copy from 1."""

    detections: Detections
    size: Size
    lesion_map: NDArray[np.int32]
    leaf_map: NDArray[np.int32]
    lesion_areas: Floats
    lesion_leaves: Ints  # the leaf that each lesion lies on, or 0
    leaf_areas: Floats
    diseased_areas: Floats  # of each leaf
    note: str


def measure_photo(pixels: Pixels, size: Size, detections: Detections) -> Measurement:
    """`pixels` may be a smaller copy of the photo of `size` that `detections` lie on."""
    detections = _one_class_each(detections)
    boxes = geometry.rescaled(detections.xyxy, size, size_of(pixels))
    notes = []
    try:
        green = leaf_mask(pixels, boxes)
    except NoLeafError as error:
        green = np.zeros(pixels.shape[:2], bool)
        notes.append(f"no percent: {error}")
    lesions = lesion_map(pixels, boxes, green)
    # Dead tissue at a leaf's edge may have the background's tint, so lesions that touch a leaf are part of it.
    regions, count = numbered(green | (lesions > 0)) if green.any() else (np.zeros_like(lesions), 0)
    is_leaf = np.bincount(regions[green], minlength=count + 1) > 0
    leaves = (np.cumsum(is_leaf) * is_leaf).astype(np.int32)[regions]
    on_leaf = np.array(
        [np.bincount(leaves[window(box)].ravel(), minlength=2)[1:].argmax() + 1 for box in boxes],
        int,
    )
    on_leaf *= np.array([leaves[window(box)].any() for box in boxes], bool)
    if any(
        edge.astype(bool).mean() > 0.05
        for edge in (leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1])
    ):
        notes.append("a leaf is cut by the photo's edge")
    if is_leaf.any() and (stray := int((on_leaf == 0).sum())):
        notes.append(f"lesions on no leaf, and outside the percent: {stray}")
    if detections.capped:
        notes.append("the model reached its limit of boxes")
    pixel_area = size[0] * size[1] / lesions.size

    def areas(numbers: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(numbers.ravel(), minlength=count + 1)[1:] * pixel_area

    leaf_areas, diseased = (areas(own, int(is_leaf.sum())) for own in (leaves, leaves[lesions > 0]))
    return Measurement(
        detections,
        size,
        lesions,
        leaves,
        areas(lesions, len(boxes)),
        on_leaf,
        leaf_areas,
        diseased,
        "; ".join(notes),
    )


def _one_class_each(found: Detections) -> Detections:
    """Some detectors give one lesion a box for each class that it might be. The best counts."""
    keep = np.ones(len(found), bool)
    for row in np.argsort(-found.scores, kind="stable") if len(set(found.labels)) > 1 else ():
        if keep[row]:
            same = geometry.iou(found.xyxy[row], found.xyxy) > _SAME_LESION_IOU
            keep &= ~same | (found.labels == found.labels[row])
    return Detections(found.xyxy[keep], found.labels[keep], found.scores[keep], found.capped)


@dataclass(frozen=True)
class Tables:
    """Measurements as rows. With `pixels_per_mm`, areas are in mm²."""

    classes: Sequence[str]
    pixels_per_mm: float | None = None

    def photo(self, name: str, own: Measurement) -> Record:
        found = bool(len(own.leaf_areas))
        leaf_area, diseased = (
            float(areas.sum()) if found else None for areas in (own.leaf_areas, own.diseased_areas)
        )
        summary = self._summary(own, np.ones(len(own.detections), bool), leaf_area, diseased)
        return {
            "filename": name,
            **summary,
            "leaves": len(own.leaf_areas) or None,
            "note": own.note,
        }

    def leaves(self, name: str, own: Measurement) -> list[Record]:
        areas = zip(own.leaf_areas.tolist(), own.diseased_areas.tolist(), strict=True)
        return [
            {
                "filename": name,
                "leaf": number,
                **self._summary(own, own.lesion_leaves == number, *pair),
            }
            for number, pair in enumerate(areas, 1)
        ]

    def lesions(self, name: str, own: Measurement) -> list[Record]:
        found = own.detections
        columns = (
            own.lesion_leaves,
            found.labels,
            found.scores.round(5),
            found.xyxy.round(2),
            own.lesion_areas,
        )
        return [
            self._lesion(name, leaf or None, *rest)
            for leaf, *rest in zip(*(c.tolist() for c in columns), strict=True)
        ]

    def columns(self, table: str) -> list[str]:
        """The header of `leaves` or `lesions`, which may have no rows."""
        if table == "lesions":
            return list(self._lesion("", None, "", 0, [0] * 4, 0))
        return ["filename", "leaf", *self._counted([], np.zeros(0), None, None)]

    def _lesion(
        self, name: str, leaf: int | None, label: str, score: float, box: list[float], area: float
    ) -> Record:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        diameter = round(
            2 * (area / np.pi) ** 0.5 / (self.pixels_per_mm or 1), 3
        )  # of a circle as large
        sizes = self._area("area", area) | {
            f"diameter_{'mm' if self.pixels_per_mm else 'px'}": diameter
        }
        return {"filename": name, "class": label, "score": score, **corners, "leaf": leaf, **sizes}

    def _summary(
        self, own: Measurement, rows: np.ndarray, leaf_area: float | None, diseased: float | None
    ) -> Record:
        return self._counted(
            own.detections.labels[rows].tolist(), own.lesion_areas[rows], leaf_area, diseased
        )

    def _counted(
        self, labels: list[str], areas: Floats, leaf_area: float | None, diseased: float | None
    ) -> Record:
        counts = Counter(labels)
        return {
            "lesions": len(labels),
            "percent_leaf_area": round(100 * (diseased or 0) / leaf_area, 3) if leaf_area else None,
            **self._area("leaf_area", leaf_area),
            **self._area("lesion_area", float(areas.sum())),
            **self._area("median_lesion_area", float(np.median(areas)) if len(areas) else 0),
            **{f"lesions({name})": counts[name] for name in self.classes},
        }

    def _area(self, name: str, pixels: float | None) -> Record:
        if self.pixels_per_mm:
            return {f"{name}_mm2": pixels and round(pixels / self.pixels_per_mm**2, 4)}
        return {f"{name}_px": None if pixels is None else round(pixels)}
