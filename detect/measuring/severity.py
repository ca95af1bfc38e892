"""`Measurement`: the lesions and leaves of one photo, with their areas.

Areas are counted on run-length encodings at the photo's full size, so no instance needs a map.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints, Size
from detect.core.instances import Instances
from detect.core.outline import Outline
from detect.core.run_lengths import Rle, union, union_area
from detect.images import Capture
from detect.measuring.leaves import in_reading_order, is_cut
from detect.measuring.lesions import outlined_by_colour
from detect.measuring.marker import Marker

Record = dict[str, Any]
_ON_LEAF = 0.2  # the share of a lesion that must lie on a leaf; at its edge, outlines disagree


@dataclass(frozen=True, eq=False)
class Leaf:
    """One leaf, or another organ. Areas are in pixels of the photo.

    Attributes:
        area: of its tissue, which includes its lesions and not its holes.
        diseased_area: where lesions overlap, counted once.
        class_areas: the same for each class of its lesions.
    """

    outline: Outline = field(repr=False)
    area: float
    hole_area: float
    diseased_area: float
    class_areas: Mapping[str, float]
    is_cut: bool

    @property
    def percent(self) -> float:
        return 100 * self.diseased_area / self.area


@dataclass(frozen=True, eq=False)
class Measurement:
    """What was measured on a photo of `size`, of which `pixels` may be a smaller copy.

    Attributes:
        lesions: all with outlines, and without organs.
        lesion_leaves: the number of the leaf that each lesion lies on, from 1, or 0.
        diseased_area: of all lesions, on a leaf or not; overlaps count once.
        leaves: in reading order.
        left_out: leaves that are mostly hidden, cut off or out of focus.
        is_counted: False if the photo gives no figure at all, for the reason in `note`.
        unfamiliar: whether it is unlike the model's training photos; None if that can't be told.
    """

    pixels: Pixels = field(repr=False)
    size: Size
    lesions: Instances = field(repr=False)
    lesion_areas: Floats = field(repr=False)
    lesion_leaves: Ints = field(repr=False)
    diseased_area: float
    leaves: tuple[Leaf, ...]
    left_out: tuple[Outline, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    is_counted: bool = True
    unfamiliar: bool | None = None
    marker: Marker | None = None
    capture: Capture = Capture()

    @property
    def lesion_count(self) -> int | None:
        return len(self.lesions) if self.is_counted else None

    @property
    def percent(self) -> float | None:
        """The percent of all leaves' area that is diseased."""
        area = sum(leaf.area for leaf in self.leaves)
        return 100 * sum(leaf.diseased_area for leaf in self.leaves) / area if area else None

    @property
    def pixels_per_mm(self) -> float | None:
        return self.marker.pixels_per_mm if self.marker else None

    @property
    def note(self) -> str:
        return "; ".join(self.notes)


def measure_photo(
    pixels: Pixels, size: Size, lesions: Instances, leaves: Sequence[Outline]
) -> Measurement:
    """The areas of `lesions` and `leaves` on a photo of `size`. `pixels` may be a smaller copy."""
    lesions = outlined_by_colour(pixels, lesions, size, leaves)
    encoded = np.array([outline.rle(size) for outline in lesions.outlines], object)
    leaves = [leaf for leaf in in_reading_order(leaves) if union_area([leaf.rle(size)])]
    numbers = _leaf_numbers(encoded.tolist(), leaves, size)
    measured = tuple(
        _leaf(leaf, size, encoded[numbers == number], lesions.labels[numbers == number])
        for number, leaf in enumerate(leaves, 1)
    )
    notes = []
    if any(leaf.is_cut for leaf in measured):
        notes.append("a leaf is cut by the photo's edge")
    if measured and (stray := int((numbers == 0).sum())):
        notes.append(f"lesions on no leaf, and outside the percent: {stray}")
    return Measurement(
        pixels=pixels,
        size=size,
        lesions=lesions,
        lesion_areas=np.array([union_area([lesion]) for lesion in encoded], float),
        lesion_leaves=numbers,
        diseased_area=union_area(encoded),
        leaves=measured,
        notes=tuple(notes),
    )


def _leaf_numbers(lesions: list[Rle], leaves: Sequence[Outline], size: Size) -> Ints:
    """For each lesion the number, from 1, of the leaf that holds most of it; 0 if none does."""
    if not (lesions and leaves):
        return np.zeros(len(lesions), np.int64)
    # Against a "crowd", COCO's IoU is the share of the first that lies inside the second.
    shares = coco_mask.iou(lesions, [_blade(leaf, size) for leaf in leaves], [True] * len(leaves))
    return np.where(shares.max(axis=1) >= _ON_LEAF, shares.argmax(axis=1) + 1, 0)


def _leaf(outline: Outline, size: Size, lesions: np.ndarray, labels: np.ndarray) -> Leaf:
    diseased = union(lesions)
    # Dead tissue may look like the background, so its lesions are part of a leaf.
    area = union_area([outline.rle(size), *diseased])
    return Leaf(
        outline=outline,
        area=area,
        hole_area=max(0, union_area([_blade(outline, size), *diseased]) - area),
        diseased_area=union_area(diseased),
        class_areas={name: union_area(lesions[labels == name]) for name in set(labels)},
        is_cut=is_cut(outline, size),
    )


def _blade(leaf: Outline, size: Size) -> Rle:
    """A leaf with its holes filled."""
    return union(Outline([ring]).rle(size) for ring in leaf.rings)[0]
