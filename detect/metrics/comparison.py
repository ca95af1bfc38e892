"""`Comparison`: several models on the same photos, with intervals and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

from detect.core.dataset import Dataset
from detect.core.geometry import Ints
from detect.metrics.bootstrap import Interval, Resamples, resampled_figures
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.curves import Curve, class_curves
from detect.metrics.error_kinds import errors_by_photo
from detect.metrics.evaluation import Evaluation

if TYPE_CHECKING:
    import pandas as pd

Scores = Evaluation | ClassifierEvaluation
_DETECTOR_FIGURES = ("ap75", "ap_small", "ap_medium", "ap_large", "voc_ap50", "score_threshold")


@dataclass(frozen=True)
class Resources:
    """What a model costs; None where that isn't known, as for a detections file."""

    parameters: int | None = None
    gflops: float | None = None
    megabytes: float | None = None
    latency_ms: float | None = None
    runtime: str | None = None
    training_minutes: float | None = None
    epochs: float | None = None


@dataclass(frozen=True)
class Candidate:
    """A scored model. `robustness` has its main figure by kind and strength of distortion."""

    name: str
    scores: Scores
    resources: Resources = Resources()
    robustness: Mapping[tuple[str, str], float] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry(Candidate):
    intervals: Mapping[str, Interval] = field(default_factory=dict)  # the main figure first
    curves: dict[int, Curve] = field(default_factory=dict, repr=False)
    errors: Ints | None = field(default=None, repr=False)  # of a detector: (photos, kinds)


class Difference(NamedTuple):
    """`first` minus `second`, resampled in pairs."""

    first: str
    second: str
    figure: str
    interval: Interval

    @property
    def is_clear(self) -> bool:
        return self.interval.low > 0 or self.interval.high < 0


@dataclass(frozen=True)
class Comparison:
    """`units` is how many independent groups or photos were resampled."""

    dataset: Dataset
    entries: tuple[Entry, ...]
    differences: tuple[Difference, ...]
    units: int

    @property
    def figures(self) -> tuple[str, ...]:
        return tuple(self.entries[0].intervals)

    def rows(self) -> list[dict[str, Any]]:
        others = ("auc",) if self.dataset.has_diagnoses else (*_DETECTOR_FIGURES, "f1")
        return [
            {
                "model": entry.name,
                **{
                    name + suffix: value
                    for name, interval in entry.intervals.items()
                    for suffix, value in zip(("", "_low", "_high"), interval, strict=True)
                },
                **{name: getattr(entry.scores, name) for name in (*others, "precision", "recall")},
                **asdict(entry.resources),
            }
            for entry in self.entries
        ]

    def table(self) -> "pd.DataFrame":
        """The rows of `comparison.csv`."""
        import pandas as pd

        return pd.DataFrame(self.rows()).set_index("model")


def compared(dataset: Dataset, candidates: Sequence[Candidate]) -> Comparison:
    """All `candidates` were scored on just the photos of `dataset`."""
    resamples = Resamples.of([photo.group for photo in dataset.photos])
    resampled = {
        own.name: resampled_figures(own.scores.match_table, resamples) for own in candidates
    }
    entries = tuple(
        Entry(
            **vars(own),
            intervals={
                name: Interval.of(getattr(own.scores, name), values)
                for name, values in resampled[own.name].items()
            },
            curves=class_curves(own.scores.match_table),
            errors=errors_by_photo(own.scores) if isinstance(own.scores, Evaluation) else None,
        )
        for own in candidates
    )
    differences = tuple(
        Difference(
            first.name,
            second.name,
            name,
            Interval.of(
                own.value - second.intervals[name].value,
                resampled[first.name][name] - resampled[second.name][name],
            ),
        )
        for first, second in combinations(entries, 2)
        for name, own in first.intervals.items()
    )
    return Comparison(dataset, entries, differences, len(resamples.draws))
