"""Measurements as the rows of `photos.csv`, `leaves.csv` and `lesions.csv`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detect.core.geometry import Floats
from detect.core.instances import Detections, Names
from detect.measuring.severity import Leaf, Measurement, Record


@dataclass(frozen=True)
class Tables:
    """Every photo gets the same columns.

    With `pixels_per_mm`, sizes are in millimetres. Without it they are in pixels, and also in
    millimetres on the photos that show a marker.
    """

    classes: Sequence[str]
    pixels_per_mm: float | None = None

    def photo(self, name: str, measurement: Measurement) -> Record:
        scale = self._scale(measurement)
        summary = self._summary(
            measurement.lesions.labels,
            measurement.lesion_areas,
            measurement.diseased_area,
            measurement.leaves,
            scale,
        )
        return {
            "filename": name,
            **(summary if measurement.is_counted else dict.fromkeys(summary)),
            "leaves": len(measurement.leaves) or None,
            "note": measurement.note,
            **measurement.capture._asdict(),
            "pixels_per_mm": scale and round(scale, 4),
            "unfamiliar": measurement.unfamiliar,
        }

    def leaves(self, name: str, measurement: Measurement) -> list[Record]:
        rows = []
        for number, leaf in enumerate(measurement.leaves, 1):
            on_it = measurement.lesion_leaves == number
            summary = self._summary(
                measurement.lesions.labels[on_it],
                measurement.lesion_areas[on_it],
                leaf.diseased_area,
                [leaf],
                self._scale(measurement),
            )
            place = _corners(leaf.outline.bounds) | {"cut": leaf.is_cut}
            flag = {"unfamiliar": measurement.unfamiliar}
            rows.append({"filename": name, "leaf": number} | summary | place | flag)
        return rows

    def lesions(self, name: str, measurement: Measurement) -> list[Record]:
        lesions = measurement.lesions
        scores = lesions.scores.round(5).tolist() if isinstance(lesions, Detections) else None
        return [
            {
                "filename": name,
                "class": lesions.labels[row],
                "score": scores[row] if scores else None,
                **_corners(lesions.xyxy[row]),
                "leaf": int(measurement.lesion_leaves[row]) or None,
                **self._sizes(float(measurement.lesion_areas[row]), self._scale(measurement)),
            }
            for row in range(len(lesions))
        ]

    def columns(self, table: str) -> list[str]:
        """The header of `leaves` or `lesions`, which may have no rows."""
        corners = _corners(np.zeros(4))
        if table == "lesions":
            return ["filename", "class", "score", *corners, "leaf", *self._sizes(0, None)]
        summary = self._summary(np.zeros(0, object), np.zeros(0), 0, [], None)
        return ["filename", "leaf", *summary, *corners, "cut", "unfamiliar"]

    def _scale(self, measurement: Measurement) -> float | None:
        return self.pixels_per_mm or measurement.pixels_per_mm

    def _summary(
        self,
        labels: Names,
        lesion_areas: Floats,
        diseased_area: float,
        leaves: Sequence[Leaf],
        scale: float | None,
    ) -> Record:
        leaf_area = sum(leaf.area for leaf in leaves) if leaves else None

        def percent(area: float) -> float | None:
            return round(100 * area / leaf_area, 3) if leaf_area else None

        counts = Counter(labels.tolist())
        class_areas = {
            name: sum(leaf.class_areas.get(name, 0) for leaf in leaves) for name in self.classes
        }
        areas = {
            "leaf_area": leaf_area,
            "lesion_area": diseased_area,
            "median_lesion_area": float(np.median(lesion_areas)) if len(labels) else 0,
        }
        holes = {"hole_area": sum(leaf.hole_area for leaf in leaves) if leaves else None}
        return {
            "lesions": len(labels),
            "percent_leaf_area": percent(sum(leaf.diseased_area for leaf in leaves)),
            **(_in_mm2(areas, scale) if self.pixels_per_mm else _in_pixels(areas)),
            **{f"lesions({name})": counts[name] for name in self.classes},
            **{f"percent_leaf_area({name})": percent(area) for name, area in class_areas.items()},
            **({} if self.pixels_per_mm else _in_pixels(holes) | _in_mm2(areas, scale)),
            **_in_mm2(holes, scale),
        }

    def _sizes(self, area: float, scale: float | None) -> Record:
        diameter = 2 * (area / np.pi) ** 0.5  # of a circle as large
        in_pixels = _in_pixels({"area": area}) | {"diameter_px": round(diameter, 3)}
        in_mm = _in_mm2({"area": area}, scale)
        in_mm["diameter_mm"] = scale and round(diameter / scale, 3)
        return in_mm if self.pixels_per_mm else in_pixels | in_mm


def _corners(box: Floats) -> Record:
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), box.round(2).tolist(), strict=True))


def _in_pixels(areas: Record) -> Record:
    return {f"{name}_px": area and round(area) for name, area in areas.items()}


def _in_mm2(areas: Record, scale: float | None) -> Record:
    return {
        f"{name}_mm2": scale and area and round(area / scale**2, 4) for name, area in areas.items()
    }
