"""Test-time augmentation: a detector's answers on flipped copies of an input, averaged.

Rows are joined as in weighted boxes fusion (Solovyev et al., 2021). The lesion maps are averaged
before they are read, since each flip parts a diffuse region in its own way.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats, Ints
from detect.core.instances import MIN_SCORE, Detections
from detect.core.outline import Outline
from detect.images import size_of
from detect.inference.lesion_map import reconciled
from detect.inference.outlining import with_outlines
from detect.inference.runtime import NetworkRuntime, RawAnswer

# The signs of x and y. All keep the input's shape, so none is compiled anew.
_FLIPS = ((1, 1), (-1, -1), (-1, 1), (1, -1))
_SAME_IOU = 0.45


@dataclass
class FlipAveraging:
    """A detector's `runtime`, run on `passes` flips of each input."""

    runtime: NetworkRuntime
    passes: int
    organs: tuple[str, ...]

    def __post_init__(self) -> None:
        self.name, self.batch_size = self.runtime.name, self.runtime.batch_size

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Detections]:
        by_flip = [self._run_flipped(inputs, *signs) for signs in _FLIPS[: self.passes]]
        return [
            self._averaged(pixels, answers, outlines_from)
            for pixels, *answers in zip(inputs, *by_flip, strict=True)
        ]

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        return self.runtime.outline(pixels, boxes, is_organ)

    def _run_flipped(self, inputs: Sequence[Pixels], across: int, down: int) -> list[RawAnswer]:
        """The answers on flipped inputs, flipped back."""
        flipped = [np.ascontiguousarray(pixels[::down, ::across]) for pixels in inputs]
        signs = np.array([across, down])
        return [
            RawAnswer(
                found.transformed(np.diag(signs), (signs < 0) * size_of(pixels)),
                None if logits is None else logits[::down, ::across],
            )
            for (found, logits), pixels in zip(self.runtime.run_raw(flipped), inputs, strict=True)
        ]

    def _averaged(
        self, pixels: Pixels, answers: Sequence[RawAnswer], outlines_from: float | None
    ) -> Detections:
        found = fused([answer.detections for answer in answers], self.organs)
        if maps := [answer.lesion_map for answer in answers if answer.lesion_map is not None]:
            found = reconciled(found, np.mean(maps, axis=0), self.organs, outlines_from)
        if outlines_from is None:
            return found
        return with_outlines(found, outlines_from, partial(self.outline, pixels), self.organs)


def fused(answers: Sequence[Detections], organs: Collection[str]) -> Detections:
    """One box for each lesion or organ that any of the `answers` on one photo has, best first.

    Its scores are the means over all answers, and its corners the means over those that have it,
    weighted by their scores.
    """
    rows = Detections.concatenate(answers)
    if not len(rows):
        return rows
    groups = _groups(rows.xyxy, rows.is_of(organs), [len(found) for found in answers])

    def sums(values: Floats) -> Floats:
        totals = np.zeros((groups.max() + 1, values.shape[1]))
        np.add.at(totals, groups, values)
        return totals

    weights, classes = rows.scores[:, None], rows.classes or tuple(dict.fromkeys(rows.labels))
    boxes = sums(weights * rows.xyxy) / sums(weights)
    class_scores = sums(rows.scores_by_class(classes)) / len(answers)
    found = Detections.from_class_scores(boxes, class_scores, classes, capped=rows.capped)
    return found.above(MIN_SCORE).best_first()


def _groups(boxes: Floats, is_organ: Flags, counts: Sequence[int]) -> Ints:
    """Each box's group, from 0. The boxes come in runs of `counts`, and a group has one of each.

    A box joins a group if it and that group's first box overlap each other the most.
    """
    groups, firsts = np.zeros(len(boxes), np.int64), np.zeros(0, np.int64)
    for run in np.split(np.arange(len(boxes)), np.cumsum(counts)[:-1]):
        joins = np.zeros(len(run), bool)
        if len(run) and len(firsts):
            overlaps = geometry.iou(boxes[run, None], boxes[firsts])
            overlaps *= is_organ[run, None] == is_organ[firsts]
            groups[run] = nearest = overlaps.argmax(axis=1)
            is_mutual = overlaps.argmax(axis=0)[nearest] == np.arange(len(run))
            joins = is_mutual & (overlaps.max(axis=1) > _SAME_IOU)
        groups[run[~joins]] = len(firsts) + np.arange(np.count_nonzero(~joins))
        firsts = np.concatenate([firsts, run[~joins]])
    return groups
