"""The instances on one photo: `Boxes` are its truth, and `Detections` what a model found."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detect.core import geometry
from detect.core.geometry import Flags, Floats, Size
from detect.core.outline import Outline

Names = NDArray[np.object_]
Outlines = NDArray[np.object_]  # an `Outline` each, or None for an instance that has only its box
Rows = int | slice | Sequence[int] | np.ndarray
MIN_SCORE = 0.01  # every detector reports its candidates from here up
# A lesion's other classes rank below a best class of the same probability, which helps AP.
_RUNNER_UP_SHARE = 0.5


@dataclass(frozen=True, eq=False, init=False)
class Instances:
    """Read-only columns with a row an instance. Indexing, joining and moving carry every column.

    Attributes:
        xyxy: (N, 4) continuous `xmin, ymin, xmax, ymax` in pixels of the upright photo.
        labels: N class names.
        outlines: N of `Outline` or None, in the same pixels.
    """

    xyxy: Floats
    labels: Names
    outlines: Outlines

    _columns: ClassVar[dict[str, type]] = {"labels": object, "outlines": object}
    _shared: ClassVar[tuple[str, ...]] = ()  # attributes of the whole photo

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Rows) -> Self:
        """Those at a mask, a slice or row numbers. One number gives a table of one row."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else slice(0)
        part = copy.copy(self)  # rows of valid columns need no second check
        for name in self._row_names():
            part._set(name, getattr(self, name)[rows])
        return part

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some attributes."""
        kept = {name: getattr(self, name) for name in (*self._row_names(), *self._shared)}
        return type(self)(**kept | changes)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if not parts:
            return cls()
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._row_names()
        }
        return parts[0].replace(**columns)

    @property
    def outlined(self) -> Flags:
        """Which instances have an outline."""
        return np.array([outline is not None for outline in self.outlines], bool)

    def of_classes(self, names: Collection[str]) -> Self:
        return self[self.is_of(names)]

    def without_classes(self, names: Collection[str]) -> Self:
        return self[~self.is_of(names)] if names else self

    def is_of(self, names: Collection[str]) -> Flags:
        return np.array([label in names for label in self.labels], bool)

    def transformed(self, linear: ArrayLike, shift: ArrayLike = (0, 0)) -> Self:
        """Under the affine map `point @ linear.T + shift`.

        Where it turns or shears, an outline gives the new box, and a bare box moves as its ellipse.
        """
        matrix, offset = np.asarray(linear, np.float64), np.asarray(shift, np.float64)
        outlines = [outline and outline.transformed(matrix, offset) for outline in self.outlines]
        if geometry.keeps_axes(matrix):
            corners = self.xyxy.reshape(-1, 2, 2) @ matrix.T + offset
            return self.replace(xyxy=geometry.ordered(corners.reshape(-1, 4)), outlines=outlines)
        boxes = geometry.mapped(self.xyxy, matrix, offset)
        for row, outline in enumerate(outlines):
            if outline:
                boxes[row] = outline.bounds
        return self.replace(xyxy=boxes, outlines=outlines)

    def rescaled(self, source: tuple[float, float], target: tuple[float, float]) -> Self:
        """On the same photo at another size."""
        if source == target:
            return self
        return self.transformed(np.diag([target[0] / source[0], target[1] / source[1]]))

    def shifted(self, right: float, down: float) -> Self:
        return self.transformed(np.eye(2), (right, down))

    def clipped(self, size: Size) -> Self:
        """With boxes cut to a photo of `size`. Outlines stay whole; their masks end at its edge."""
        return self.replace(xyxy=geometry.clipped(self.xyxy, size))

    def _row_names(self) -> tuple[str, ...]:
        return ("xyxy", *self._columns)

    def _freeze(self, xyxy: ArrayLike, **columns: Any) -> None:
        """Set validated, read-only copies. A column given as None is all None, or all False."""
        corners = np.array(xyxy, dtype=np.float64).reshape(-1, 4)
        if not (np.isfinite(corners).all() and (corners[:, 2:] >= corners[:, :2]).all()):
            raise ValueError("boxes must be finite, with xmin <= xmax and ymin <= ymax")
        self._set("xyxy", corners)
        for name, values in columns.items():
            array: np.ndarray = np.array(
                [None] * len(corners) if values is None else values, self._columns[name]
            )
            if array.shape != (len(corners),):
                raise ValueError(
                    f"{name} has shape {array.shape}, but there are {len(corners)} boxes"
                )
            self._set(name, array)

    def _set(self, name: str, value: object) -> None:
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False, init=False)
class Boxes(Instances):
    """The labelled lesions and organs of a photo.

    Attributes:
        difficult: VOC's flag.
        crowd: COCO's flag, of a region that neither trains nor scores.
        areas: what decides COCO's size ranges: the box's own area, unless a COCO file gave another.
    """

    difficult: Flags
    crowd: Flags
    areas: Floats

    _columns = Instances._columns | {"difficult": bool, "crowd": bool, "areas": np.float64}

    def __init__(
        self,
        xyxy: ArrayLike = (),
        labels: Sequence[str] | Names = (),
        difficult: ArrayLike | None = None,
        crowd: ArrayLike | None = None,
        areas: ArrayLike | None = None,
        *,
        outlines: Sequence[Outline | None] | Outlines | None = None,
    ) -> None:
        if areas is None:
            areas = geometry.area(np.asarray(xyxy, dtype=np.float64).reshape(-1, 4))
        self._freeze(
            xyxy, labels=labels, outlines=outlines, difficult=difficult, crowd=crowd, areas=areas
        )

    def transformed(self, linear: ArrayLike, shift: ArrayLike = (0, 0)) -> Self:
        (a, b), (c, d) = np.asarray(linear, np.float64)
        return super().transformed(linear, shift).replace(areas=self.areas * abs(a * d - b * c))


@dataclass(frozen=True, eq=False, init=False)
class Detections(Instances):
    """What a detector found on a photo, one row a lesion or organ.

    Attributes:
        scores: the score of each row's label.
        class_scores: (N, len(`classes`)), each row's score for every class; None if the detector
            gives only its best class.
        capped: the detector reached its limit of boxes, so the photo may show more.
    """

    scores: Floats
    class_scores: Floats | None
    classes: tuple[str, ...]
    capped: bool

    _columns = Instances._columns | {"scores": np.float64}
    _shared = ("classes", "capped")

    def __init__(
        self,
        xyxy: ArrayLike = (),
        labels: Sequence[str] | Names = (),
        scores: ArrayLike = (),
        capped: bool = False,
        *,
        outlines: Sequence[Outline | None] | Outlines | None = None,
        class_scores: ArrayLike | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        self._freeze(xyxy, labels=labels, outlines=outlines, scores=scores)
        table = None if class_scores is None else np.array(class_scores, np.float64)
        if table is not None and table.shape != (len(self), len(classes)):
            raise ValueError(f"class_scores has shape {table.shape}, not one score a box and class")
        if not (np.isfinite(self.scores).all() and (table is None or np.isfinite(table).all())):
            raise ValueError("scores must be finite")
        self._set("class_scores", table)
        self._set("classes", tuple(classes))
        self._set("capped", capped)

    @classmethod
    def from_class_scores(
        cls, xyxy: ArrayLike, class_scores: ArrayLike, classes: Sequence[str], **others: Any
    ) -> Self:
        """Each row under its best class."""
        table = np.asarray(class_scores, np.float64).reshape(-1, len(classes))
        labels = np.array(classes, object)[table.argmax(axis=1)]
        return cls(xyxy, labels, table.max(axis=1), class_scores=table, classes=classes, **others)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Where the parts' classes differ, each row keeps its scores, and has 0 for the others."""
        capped = any(part.capped for part in parts)
        parts = [part for part in parts if len(part)] or parts[:1]
        if len({(part.classes, part.class_scores is None) for part in parts}) > 1:
            names = (name for part in parts for name in (*part.classes, *part.labels))
            classes = tuple(dict.fromkeys(names))
            parts = [
                part.replace(class_scores=part.scores_by_class(classes), classes=classes)
                for part in parts
            ]
        return super().concatenate(parts).replace(capped=capped)

    def above(self, min_score: float) -> Self:
        """Those that score `min_score` or more."""
        return self[self.scores >= min_score]

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    def runners_up(self) -> Detections:
        """A row for each other class that a lesion might be. Only AP counts these."""
        if self.class_scores is None or len(self.classes) < 2:
            return Detections()
        names, scores = np.array(self.classes, object), self.class_scores * _RUNNER_UP_SHARE
        rows, columns = np.nonzero((scores >= MIN_SCORE) & (self.labels[:, None] != names))
        return Detections(
            self.xyxy[rows], names[columns], scores[rows, columns], outlines=self.outlines[rows]
        )

    def scores_by_class(self, classes: Sequence[str]) -> Floats:
        """(N, len(`classes`)), with 0 where a row has no score. They must hold all its own."""
        table = np.zeros((len(self), len(classes)))
        table[np.arange(len(self)), list(map(classes.index, self.labels))] = self.scores
        if self.class_scores is not None:
            table[:, list(map(classes.index, self.classes))] = self.class_scores
        return table

    def _row_names(self) -> tuple[str, ...]:
        return (*super()._row_names(), *(() if self.class_scores is None else ("class_scores",)))
