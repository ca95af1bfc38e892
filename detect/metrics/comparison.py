"""`Comparison`: several models on the same photos, with intervals and paired differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from detect.core.dataset import Dataset
from detect.core.errors import counted
from detect.core.geometry import Floats
from detect.metrics.bootstrap import (
    MIN_UNITS,
    Interval,
    Resamples,
    resampled_figures,
    units_behind,
    units_of,
)
from detect.metrics.classification import ClassifierEvaluation
from detect.metrics.curves import Curve, class_curves
from detect.metrics.evaluation import Evaluation
from detect.metrics.outcomes import Outcomes, outcomes_of
from detect.metrics.scores import FIGURE_NAMES, notebook_html

if TYPE_CHECKING:
    import pandas as pd

AnyEvaluation = Evaluation | ClassifierEvaluation
_ROUNDING = 5e-6  # of the scores in detections.csv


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
    scores: AnyEvaluation
    resources: Resources = Resources()
    robustness: Mapping[tuple[str, str], float] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry(Candidate):
    intervals: Mapping[str, Interval] = field(default_factory=dict)  # of `Scores.headline`

    @cached_property
    def curves(self) -> dict[int, Curve]:
        return class_curves(self.scores.match_table)

    @cached_property
    def outcomes(self) -> Outcomes:
        return outcomes_of(self.scores)


class Difference(NamedTuple):
    """`first` minus `second`, resampled in pairs.

    Attributes:
        cut_at: one of them has no detections under this score, so the other's are left out too.
        is_clear: the interval excludes zero. With a cut it must do so without it too, since one
            threshold may be harsher on one model than on another.
    """

    first: str
    second: str
    figure: str
    interval: Interval
    cut_at: float | None
    is_clear: bool


@dataclass(frozen=True)
class Comparison:
    """`units` is how many independent groups or photos were resampled."""

    dataset: Dataset
    entries: tuple[Entry, ...]
    differences: tuple[Difference, ...]
    units: int

    @property
    def figures(self) -> tuple[str, ...]:
        """Those with intervals. A model without outlines lacks the mask figures."""
        return tuple(dict.fromkeys(name for entry in self.entries for name in entry.intervals))

    @property
    def notes(self) -> list[str]:
        """Those that all models share once, and the others under their model's name."""
        by_model = {
            entry.name: dict.fromkeys([*entry.scores.notes, *too_few(self.dataset, entry.scores)])
            for entry in self.entries
        }
        first = by_model[self.entries[0].name]
        shared = [note for note in first if all(note in notes for notes in by_model.values())]
        return shared + [
            f"{name}: {note}"
            for name, notes in by_model.items()
            for note in notes
            if note not in shared
        ]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "model": entry.name,
                **{
                    name + suffix: entry.intervals.get(name, [None] * 3)[position]
                    for name in self.figures
                    for position, suffix in enumerate(("", "_low", "_high"))
                },
                **entry.scores.details(),
                "photos": entry.scores.photos,
                "training_copies": entry.scores.training_copies,
                **asdict(entry.resources),
            }
            for entry in self.entries
        ]

    def table(self) -> "pd.DataFrame":
        """The rows of `comparison.csv`."""
        import pandas as pd

        return pd.DataFrame(self.rows()).set_index("model")

    def _repr_html_(self) -> str:
        import pandas as pd

        rows = {
            entry.name: {FIGURE_NAMES[name]: str(value) for name, value in entry.intervals.items()}
            for entry in self.entries
        }
        for difference in self.differences:
            row = rows.setdefault(f"{difference.first} minus {difference.second}", {})
            row[FIGURE_NAMES[difference.figure]] = str(difference.interval)
        table = pd.DataFrame.from_dict(rows, orient="index")
        return notebook_html(self.entries[0].scores.scored_on(), [table], self.notes)


def compared(dataset: Dataset, candidates: Sequence[Candidate]) -> Comparison:
    """All `candidates` were scored on just the photos of `dataset`, whose groups are resampled."""
    resamples = Resamples.of([photo.group for photo in dataset.photos])
    models = [_Resampled(candidate, resamples) for candidate in candidates]
    return Comparison(
        dataset=dataset,
        entries=tuple(model.entry() for model in models),
        differences=tuple(
            difference for pair in combinations(models, 2) for difference in _differences(*pair)
        ),
        units=len(resamples.draws),
    )


def intervals_of(dataset: Dataset, scores: AnyEvaluation) -> Mapping[str, Interval]:
    """The headline figures of one model, with their intervals."""
    return compared(dataset, [Candidate("", scores)]).entries[0].intervals


def too_few(dataset: Dataset, scores: AnyEvaluation) -> list[str]:
    """A note, if some headline figure rests on too little for an interval."""
    unit = units_of([photo.group for photo in dataset.photos])
    noun = "photo" if len(np.unique(unit)) == len(dataset) else "group"
    for position, figure in enumerate(scores.headline()):
        if (units := units_behind(scores.match_table, unit, figure)) < MIN_UNITS:
            which = "The mask figures" if position else "These scores"
            holding = (
                "" if dataset.has_diagnoses else f" with {'outlines' if position else 'boxes'}"
            )
            return [
                f"{which} rest on {counted(units, noun)}{holding}: too few for an interval, which "
                f"needs {MIN_UNITS}. Other photos may score very differently"
            ]
    return []


class _Resampled:
    """One model's figures on the photos as they are, and on the resamples."""

    def __init__(self, candidate: Candidate, resamples: Resamples) -> None:
        self.candidate, self._resamples = candidate, resamples
        self._by_cut: dict[float | None, dict[str, tuple[float, Floats]]] = {}

    def units(self, figure: str) -> int:
        return units_behind(self.candidate.scores.match_table, self._resamples.unit, figure)

    def figures(self, cut_at: float | None = None) -> dict[str, tuple[float, Floats]]:
        if cut_at not in self._by_cut:
            table, values = self.candidate.scores.match_table, self.candidate.scores.headline()
            lowest = None if cut_at is None else cut_at - _ROUNDING
            if lowest is not None:
                exact = resampled_figures(table, self._resamples.as_they_are(), lowest)
                values = {name: float(figure[0]) for name, figure in exact.items()}
            resampled = resampled_figures(table, self._resamples, lowest)
            self._by_cut[cut_at] = {name: (values[name], resampled[name]) for name in values}
        return self._by_cut[cut_at]

    def entry(self) -> Entry:
        intervals = {
            name: Interval.of(value, resampled, self.units(name)).never_a_point(self.units(name))
            for name, (value, resampled) in self.figures().items()
        }
        return Entry(**vars(self.candidate), intervals=intervals)


def _differences(first: _Resampled, second: _Resampled) -> Iterator[Difference]:
    def interval(figure: str, cut_at: float | None) -> Interval:
        value, resampled = first.figures(cut_at)[figure]
        other_value, other_resampled = second.figures(cut_at)[figure]
        return Interval.of(value - other_value, resampled - other_resampled, first.units(figure))

    cut_at = _common_cut(first.candidate.scores, second.candidate.scores)
    for figure in first.figures():
        if figure in second.figures():
            alike, as_given = interval(figure, cut_at), interval(figure, None)
            yield Difference(
                first=first.candidate.name,
                second=second.candidate.name,
                figure=figure,
                interval=alike,
                cut_at=cut_at,
                is_clear=alike.side == as_given.side != 0,
            )


def _common_cut(*pair: AnyEvaluation) -> float | None:
    """The higher of their cuts, unless it would leave one of them nothing."""
    detectors = [scores for scores in pair if isinstance(scores, Evaluation)]
    cuts = [scores.cut_at for scores in detectors if scores.cut_at is not None]
    best_scores = [scores.match_table.found.scores.max(initial=0) for scores in detectors]
    return max(cuts) if cuts and max(cuts) <= min(best_scores) else None
