"""The instances of all photos in two tables, from which every score starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from detect.core.classes import class_key
from detect.core.geometry import Flags, Ints
from detect.core.instances import Boxes, Detections, Instances
from detect.metrics.scope import LEFT_OUT, Scope

_POOLED: dict[str, type] = {"photo": np.int64, "label": np.int64, "headline": bool}


@dataclass(frozen=True, eq=False, init=False)
class _Pooled(Instances):
    """The columns that instances gain in a table of many photos.

    Attributes:
        photo: the photo's position in the dataset.
        label: the class's position in `Scope.classes`.
        headline: whether the class counts in the figures over all classes.
    """

    photo: Ints
    label: Ints
    headline: Flags

    def __init__(
        self, photo: ArrayLike, label: ArrayLike, headline: ArrayLike, **columns: Any
    ) -> None:
        super().__init__(**columns)
        self._freeze(self.xyxy, photo=photo, label=label, headline=headline)


class TruthTable(_Pooled, Boxes):
    """All labelled boxes, in order of photo."""

    _columns: ClassVar[dict[str, type]] = Boxes._columns | _POOLED

    @property
    def wanted(self) -> Flags:
        """Those that a detector must find: neither `difficult` nor a crowd."""
        return ~(self.difficult | self.crowd)


class DetectionTable(_Pooled, Detections):
    """All detections, best first. Ties keep the order of their photos, and then of their rows."""

    runner_up: Flags

    _columns: ClassVar[dict[str, type]] = Detections._columns | _POOLED | {"runner_up": bool}

    def __init__(self, runner_up: ArrayLike | None = None, **columns: Any) -> None:
        super().__init__(**columns)
        self._freeze(self.xyxy, runner_up=runner_up)


def truth_table(per_photo: Sequence[Boxes], scope: Scope) -> TruthTable:
    table = TruthTable(**_pooled_columns(per_photo, Boxes, scope))
    return table[table.label != LEFT_OUT]


def detection_table(per_photo: Sequence[Detections], scope: Scope) -> DetectionTable:
    """A row for each lesion or organ."""
    table = _best_first(DetectionTable(**_pooled_columns(per_photo, Detections, scope)))
    if scope.any_lesion:
        # Some detectors give one box under several classes, which is one lesion here.
        places = np.column_stack([table.photo, table.label, table.xyxy])
        return table[np.sort(np.unique(places, axis=0, return_index=True)[1])]
    return table


def with_runners_up(
    found: DetectionTable, per_photo: Sequence[Detections], scope: Scope
) -> DetectionTable:
    """What AP ranks: `found`, and a row for each other class that a lesion might be.

    Over any lesion, those other classes add to its score instead.
    """
    if all(len(detections.classes) < 2 for detections in per_photo):
        return found
    if scope.any_lesion:
        return detection_table([_of_any_class(each, scope) for each in per_photo], scope)
    runners_up = [detections.runners_up() for detections in per_photo]
    columns = _pooled_columns(runners_up, Detections, scope)
    others = DetectionTable(runner_up=np.ones(len(columns["photo"])), **columns)
    return _best_first(DetectionTable.concatenate([found, others]))


def _of_any_class(found: Detections, scope: Scope) -> Detections:
    if found.class_scores is None:
        return found
    is_lesion = [class_key(name) not in scope.organs for name in found.classes]
    totals = found.class_scores[:, is_lesion].sum(axis=1)
    return found.replace(scores=np.where(found.is_of(scope.organs), found.scores, totals))


def _best_first(table: DetectionTable) -> DetectionTable:
    order = np.lexsort((table.photo, -table.scores))
    return table[order[table.label[order] != LEFT_OUT]]


def _pooled_columns(
    per_photo: Sequence[Instances], kind: type[Boxes | Detections], scope: Scope
) -> dict[str, Any]:
    columns = {
        name: np.concatenate([getattr(instances, name) for instances in (kind(), *per_photo)])
        for name in ("xyxy", *kind._columns)
    }
    label = scope.numbers(columns["labels"])
    return columns | {
        "photo": np.repeat(np.arange(len(per_photo)), list(map(len, per_photo))),
        "label": label,
        "headline": np.append(scope.headline, False)[label],
    }
