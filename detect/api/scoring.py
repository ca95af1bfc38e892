"""Scoring one or several contenders alike, for `evaluate` and `compare`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from detect.api.contenders import Answers, Contender, ScoringSettings
from detect.api.held_out import held_out
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.core.paths import StrPath
from detect.core.results import Claim, results_in
from detect.metrics.comparison import AnyEvaluation, Candidate, Comparison, compared, too_few
from detect.metrics.evaluation import Evaluation
from detect.report.comparison_tables import TABLES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """The `photos` that all contenders were scored on, and the `settings` that held for all."""

    photos: Dataset
    contenders: Mapping[str, Contender]
    scores: Mapping[str, AnyEvaluation]
    settings: ScoringSettings

    def comparison(self, *, robustness: bool) -> Comparison:
        candidates = [
            Candidate(
                name=name,
                scores=self.scores[name],
                resources=contender.resources(self.photos, self.settings.tile),
                robustness=contender.robustness(self.photos, self.settings) if robustness else {},
            )
            for name, contender in self.contenders.items()
        ]
        return compared(self.photos, candidates)


def score_alike(
    dataset: Dataset, contenders: Mapping[str, Contender], settings: ScoringSettings
) -> Scored:
    """Score all `contenders` on the same photos and the same kind of classes."""
    if not 0 < settings.iou < 1:
        raise LesionError(f"`iou` must lie between 0 and 1, not {settings.iou:g}")
    whole = _prepared(dataset, contenders)
    seen = [contender.seen for contender in contenders.values()]
    chosen = held_out(whole, seen, settings.split, keep_copies=settings.keep_copies)
    photos, answers = chosen.photos, {}
    for name, contender in contenders.items():
        if len(contenders) > 1:
            log.info("Scoring %s", name)
        photos, answers[name] = contender.answers(photos, chosen.split, whole, settings.tile)
    skipped = {photo.name for photo in chosen.split.photos} - {p.name for p in photos.photos}

    def score(name: str) -> AnyEvaluation:
        kept: Answers = {key: found for key, found in answers[name].items() if key not in skipped}
        return contenders[name].score(photos, kept, settings)

    scores = {name: score(name) for name in contenders}
    detectors = {name: value for name, value in scores.items() if isinstance(value, Evaluation)}
    _require_one_role(detectors)
    if any(evaluation.any_lesion for evaluation in detectors.values()):
        settings = replace(settings, any_lesion=True)
        scores |= {name: score(name) for name, value in detectors.items() if not value.any_lesion}
    noted = {
        name: replace(
            evaluation,
            split=chosen.name,
            training_copies=len(chosen.left_out),
            notes=(*chosen.notes(position), *evaluation.notes, *too_few(photos, evaluation)),
            unreadable=photos.unreadable,
        )
        for position, (name, evaluation) in enumerate(scores.items())
    }
    return Scored(photos=photos, contenders=contenders, scores=noted, settings=settings)


@contextmanager
def report_in(out: StrPath | None, *other_files: str) -> Iterator[Claim | None]:
    """Claim a report's files before the long work. Under torchrun, the first process writes."""
    if out is None or process_rank()[0] != 0:
        yield None
        return
    with results_in(Path(out), "report") as claim:
        for name in ("report.html", *(f"{table}.csv" for table in TABLES), *other_files):
            claim(name)
        yield claim


def _prepared(dataset: Dataset, contenders: Mapping[str, Contender]) -> Dataset:
    first, *others = contenders
    prepared = contenders[first].prepared(dataset)
    for name in others:
        if contenders[name].prepared(dataset).classes != prepared.classes:
            raise LesionError(f"{name}: can't be scored on the same classes as {first}")
    return prepared


def _require_one_role(detectors: Mapping[str, Evaluation]) -> None:
    of_organs = [name for name, scores in detectors.items() if scores.only_organs]
    if of_lesions := [name for name in detectors if of_organs and name not in of_organs]:
        raise LesionError(
            f"{of_organs[0]} finds only organs, and {of_lesions[0]} is scored on lesions: "
            "their scores can't be compared"
        )
