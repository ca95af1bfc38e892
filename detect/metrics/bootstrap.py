"""Percentile bootstrap intervals (Efron, 1979) over photos, or over their leaves or plots."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from detect.core.geometry import Flags, Floats, Ints
from detect.metrics.average_precision import COCO_RECALLS, Overlaps
from detect.metrics.classification import AnswerTable
from detect.metrics.evaluation import MatchTable

if TYPE_CHECKING:
    from scipy import sparse

RESAMPLES = 1000
MIN_UNITS = 10  # resamples of fewer say little about the next sample
_TAIL = 0.025
_CELLS_AT_ONCE = 250_000


class Interval(NamedTuple):
    """A figure and its 95% interval, whose ends are NaN if it rests on too few photos or groups."""

    value: float
    low: float
    high: float

    @staticmethod
    def of(value: float, resampled: Floats, units: int) -> "Interval":
        defined = resampled[~np.isnan(resampled)]
        if units < MIN_UNITS or not len(defined):
            return Interval(value=value, low=math.nan, high=math.nan)
        low, high = np.quantile(defined, [_TAIL, 1 - _TAIL]).tolist()
        return Interval(value=value, low=low, high=high)

    def never_a_point(self, units: int) -> "Interval":
        """Where all units agree, as when none has an error, resampling shows no spread.

        A share of others may still exist unseen, up to the bound of Clopper and Pearson (1934).
        """
        if not math.isclose(self.low, self.high, abs_tol=1e-9):
            return self
        seen = _TAIL ** (1 / units)
        return self._replace(low=self.value * seen, high=1 - (1 - self.value) * seen)

    @property
    def side(self) -> int:
        """1 if it lies above zero, -1 if below, and otherwise 0."""
        return (self.low > 1e-9) - (self.high < -1e-9)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "-"
        ends = "" if math.isnan(self.low) else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.value:.3f}{ends}"


class Resamples(NamedTuple):
    """Each photo's unit, and how often each unit is drawn in each resample: (units, resamples)."""

    unit: Ints
    draws: np.ndarray

    @staticmethod
    def of(groups: Sequence[str | None], count: int = RESAMPLES) -> "Resamples":
        """The same groups give the same draws, which pairs models."""
        unit = units_of(groups)
        rng, units = np.random.default_rng(0), int(unit.max(initial=-1)) + 1
        draws = [
            np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(count)
        ]
        return Resamples(unit=unit, draws=np.array(draws, dtype=np.float32).T.copy())

    def as_they_are(self) -> "Resamples":
        """The one resample that has each unit once."""
        return self._replace(draws=np.ones((len(self.draws), 1), np.float32))

    def totals(self, photos: Ints, bins: Ints, bin_count: int) -> "sparse.csr_array":
        """The matrix that takes `draws` to the number of drawn items in each bin."""
        from scipy import sparse  # slow to import

        entries = np.ones(len(photos), np.float32), (bins, self.unit[photos])
        return sparse.csr_array(entries, shape=(bin_count, len(self.draws)))


def units_of(groups: Sequence[str | None]) -> Ints:
    """A number for each photo's group. A photo without one is a unit by itself."""
    numbers: dict[str | int, int] = {}
    units = [numbers.setdefault(group or row, len(numbers)) for row, group in enumerate(groups)]
    return np.array(units, np.int64)


def units_behind(table: MatchTable | AnswerTable, unit: Ints, figure: str) -> int:
    """How many units hold the truth that `figure` rests on. Healthy photos alone give no AP."""
    if isinstance(table, AnswerTable):
        return len(np.unique(unit))
    by_mask = table.mask_overlaps if figure not in ("ap50", "ap") else None
    wanted = table.truth.headline & ~(by_mask or table.box_overlaps).ignored
    return len(np.unique(unit[table.truth.photo[wanted]]))


def resampled_figures(
    table: MatchTable | AnswerTable, resamples: Resamples, cut_at: float | None = None
) -> dict[str, Floats]:
    """The figures of `Scores.headline` on each resample; AP of the scores from `cut_at` up."""
    if isinstance(table, AnswerTable):
        return _of_diagnoses(table, resamples)
    figures: dict[str, Floats] = {}
    for name, overlaps in (("ap", table.box_overlaps), ("mask_ap", table.mask_overlaps)):
        if overlaps is not None:
            ap = _mean_ap(overlaps if cut_at is None else overlaps.cut_at(cut_at), resamples)
            figures |= {f"{name}50": ap[0], name: ap[1]}
    if table.dice is not None:
        scored = ~np.isnan(table.dice)
        weights = resamples.draws[resamples.unit[scored]]
        figures["pixel_dice"] = _ratio(table.dice[scored] @ weights, weights.sum(axis=0))
    return figures


def _of_diagnoses(table: AnswerTable, resamples: Resamples) -> dict[str, Floats]:
    def by_class(labels: Ints, photos: Ints) -> Floats:
        totals = resamples.totals(photos, labels[photos], table.probabilities.shape[1])
        return np.asarray(totals @ resamples.draws, np.float64)

    photos = np.arange(len(table.truth))
    shown, hits = by_class(table.truth, photos), by_class(table.truth, photos[table.right])
    named = by_class(table.probabilities.argmax(axis=1), photos)
    f1 = (2 * hits / np.maximum(shown + named, 1)).sum(axis=0) / (shown > 0).sum(axis=0)
    return {"accuracy": hits.sum(axis=0) / shown.sum(axis=0), "f1": f1}


def _mean_ap(overlaps: Overlaps, resamples: Resamples) -> Floats:
    """AP50 and AP over the classes that each resample has: (2, resamples)."""
    count = resamples.draws.shape[1]
    sums, classes = np.zeros((2, count)), np.zeros(count)
    in_headline = set(overlaps.truth.label[overlaps.truth.headline].tolist())
    for ranking in overlaps.rankings():
        if ranking.label not in in_headline:
            continue
        wanted = resamples.draws[resamples.unit[ranking.truth_photo]].sum(axis=0, dtype=np.float64)
        by_threshold = [
            np.concatenate([*_resampled_ap(ranking.photo[counts], hit[counts], wanted, resamples)])
            for hit, counts in zip(ranking.hit, ranking.counts, strict=True)
        ]
        sums += [by_threshold[0], np.mean(by_threshold, axis=0)]
        classes += wanted > 0
    return _ratio(sums, classes)


def _resampled_ap(
    photo: Ints, hit: Flags, wanted: Floats, resamples: Resamples
) -> Iterator[Floats]:
    """COCO's AP of a ranked list, for a few resamples at a time.

    Only the counts at each hit matter, so nothing is sorted again.
    """
    hits = int(hit.sum())
    if not hits:
        yield np.zeros(len(wanted))
        return
    next_hit: Ints = np.cumsum(hit) - hit
    listed = resamples.totals(photo, next_hit, hits + 1)[:hits]
    hit_units, step = resamples.unit[photo[hit]], max(8, _CELLS_AT_ONCE // hits)
    for start in range(0, len(wanted), step):
        draws = resamples.draws[:, start : start + step]
        found = draws[hit_units].T.cumsum(axis=1, dtype=np.float64)
        precision = found / np.maximum((listed @ draws).T.cumsum(axis=1), 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        recall = found / np.maximum(wanted[start : start + step, None], 1)
        reached = np.array([np.searchsorted(recalls, COCO_RECALLS) for recalls in recall])
        yield np.take_along_axis(np.pad(envelope, ((0, 0), (0, 1))), reached, axis=1).mean(axis=1)


def _ratio(sums: Floats, counts: Floats) -> Floats:
    return sums / np.where(counts > 0, counts, np.nan)
