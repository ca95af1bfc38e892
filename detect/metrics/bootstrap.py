"""Confidence intervals from resampling photos, or the leaves or plots that they belong to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from detect.core.geometry import Floats, Ints
from detect.metrics.average_precision import COCO_RECALLS
from detect.metrics.classification import AnswerTable
from detect.metrics.curves import Ranking, rankings
from detect.metrics.evaluation import MatchTable

RESAMPLES = 1000
_CELLS_AT_ONCE = 250_000


class Interval(NamedTuple):
    """A figure, and the middle 95% of its resampled values."""

    value: float
    low: float
    high: float

    @staticmethod
    def of(value: float, resampled: Floats) -> "Interval":
        defined = resampled[~np.isnan(resampled)]
        low, high = (
            np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else [float("nan")] * 2
        )
        return Interval(value, low, high)

    def __str__(self) -> str:
        return (
            "-" if np.isnan(self.value) else f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"
        )


class Resamples(NamedTuple):
    """Each photo's unit, and how often each unit is drawn in each resample: (units, resamples)."""

    unit: Ints
    draws: np.ndarray

    @staticmethod
    def of(groups: Sequence[str | None], count: int = RESAMPLES) -> "Resamples":
        """A photo without a group is a unit by itself. The same groups give the same draws, which pairs models."""
        numbers: dict[str | int, int] = {}
        unit = np.array(
            [numbers.setdefault(group or row, len(numbers)) for row, group in enumerate(groups)]
        )
        rng, units = np.random.default_rng(0), len(numbers)
        draws = [
            np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(count)
        ]
        return Resamples(unit, np.array(draws, dtype=np.float32).T.copy())

    def totals(self, photos: Ints, bins: Ints, bin_count: int) -> sparse.csr_array:
        """The matrix that takes `draws` to the number of drawn items in each bin."""
        ones = np.ones(len(photos), np.float32)
        return sparse.csr_array(
            (ones, (bins, self.unit[photos])), shape=(bin_count, len(self.draws))
        )


def resampled_figures(table: MatchTable | AnswerTable, resamples: Resamples) -> dict[str, Floats]:
    """`ap50` and `ap`, or `accuracy` and `f1`, on each resample."""
    if isinstance(table, AnswerTable):
        photos, predicted, right = (
            np.arange(len(table.truth)),
            table.probabilities.argmax(axis=1),
            table.right,
        )
        shown, named, hits = (
            resamples.totals(photos[rows], labels[rows], table.probabilities.shape[1])
            @ resamples.draws
            for labels, rows in ((table.truth, photos), (predicted, photos), (table.truth, right))
        )
        f1 = (2 * hits / np.maximum(shown + named, 1)).sum(axis=0) / (shown > 0).sum(axis=0)
        return {"accuracy": hits.sum(axis=0) / shown.sum(axis=0), "f1": f1}
    count = resamples.draws.shape[1]
    sums, classes = np.zeros((2, count)), np.zeros(count)
    for truth_photos, by_level in rankings(table).values():
        wanted = resamples.draws[resamples.unit[truth_photos]].sum(axis=0, dtype=np.float64)
        ap = np.array(
            [np.concatenate(list(_resampled_ap(own, wanted, resamples))) for own in by_level]
        )
        sums += [ap[0], ap.mean(axis=0)]
        classes += wanted > 0
    ap50, ap = np.divide(sums, classes, out=np.full_like(sums, np.nan), where=classes > 0)
    return {"ap50": ap50, "ap": ap}


def _resampled_ap(ranking: Ranking, wanted: Floats, resamples: Resamples) -> Iterator[Floats]:
    """COCO's AP for a few resamples at a time. Only the counts at each hit matter, so nothing is sorted again."""
    hits = int(ranking.hit.sum())
    if not hits:
        yield np.zeros(len(wanted))
        return
    stretch: Ints = (
        np.cumsum(ranking.hit) - ranking.hit
    )  # the hit that ends each detection's stretch of the list
    listed = resamples.totals(ranking.photo, stretch, hits + 1)[:hits]
    hit_units, step = resamples.unit[ranking.photo[ranking.hit]], max(8, _CELLS_AT_ONCE // hits)
    for start in range(0, len(wanted), step):
        draws = resamples.draws[:, start : start + step]
        found = draws[hit_units].T.cumsum(axis=1, dtype=np.float64)
        precision = found / np.maximum((listed @ draws).T.cumsum(axis=1), 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        recall = found / np.maximum(wanted[start : start + step, None], 1)
        reached = np.array([np.searchsorted(own, COCO_RECALLS) for own in recall])
        yield np.take_along_axis(np.pad(envelope, ((0, 0), (0, 1))), reached, axis=1).mean(axis=1)
