"""`ClassifierEvaluation`: every score of one classifier on one set of photos."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from detect.core.classes import class_key
from detect.core.dataset import Dataset
from detect.core.diagnosis import Diagnosis
from detect.core.errors import LesionError, counted
from detect.core.geometry import Flags, Floats, Ints
from detect.metrics.average_precision import mean_of_defined
from detect.metrics.evaluation import plain_scores, scores_by_class
from detect.metrics.operating_point import precision_recall_f1

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class DiagnosisScores:
    name: str
    photos: int
    precision: float
    recall: float
    f1: float
    auc: float


@dataclass(frozen=True)
class AnswerTable:
    """Each photo's true class and probabilities. Both index `ClassifierEvaluation.classes`."""

    photo_names: tuple[str, ...]
    truth: Ints
    probabilities: Floats

    @property
    def right(self) -> Flags:
        return np.equal(self.probabilities.argmax(axis=1), self.truth)


@dataclass(frozen=True)
class ClassifierEvaluation:
    """Scores as fractions. `precision`, `recall`, `f1` and `auc` are means over the classes that the photos show."""

    split: str
    photos: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float
    loss: float  # cross-entropy
    classes: tuple[DiagnosisScores, ...] = field(repr=False)
    confusion: Ints = field(repr=False)  # true class by predicted class
    match_table: AnswerTable = field(repr=False)
    notes: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()

    def per_class(self) -> "pd.DataFrame":
        return scores_by_class(self.classes)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the match table, ready for JSON: NaN becomes None."""
        return plain_scores(self)


def score_diagnoses(
    dataset: Dataset, diagnoses: Mapping[str, Diagnosis], split: str = "all"
) -> ClassifierEvaluation:
    """Score `diagnoses`, keyed by photo name. Classes are joined by name."""
    answers = [diagnoses[photo.name] for photo in dataset.photos]
    known = answers[0].classes
    labels = [photo.diagnosis or "" for photo in dataset.photos]
    strange = sorted({name for name in labels if class_key(name) not in set(map(class_key, known))})
    if len(strange) == len(set(labels)):
        raise LesionError(f"{dataset.root}: has none of the model's classes ({', '.join(known)})")
    names = [*known, *strange]
    numbers = {class_key(name): number for number, name in enumerate(names)}
    truth = np.array([numbers[class_key(name)] for name in labels])
    probabilities = np.pad(
        np.stack([answer.probabilities for answer in answers]), ((0, 0), (0, len(strange)))
    )
    table = AnswerTable(tuple(photo.name for photo in dataset.photos), truth, probabilities)

    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    shown = confusion.sum(axis=1)
    columns = np.where(
        shown > 0, precision_recall_f1(confusion.diagonal(), confusion.sum(axis=0), shown), np.nan
    )
    curves = [roc_curve(table, label) for label in range(len(names))]
    columns = np.vstack([columns, [np.trapezoid(hits, alarms) for alarms, hits in curves]])
    precision, recall, f1, auc = map(mean_of_defined, columns)
    return ClassifierEvaluation(
        split,
        len(dataset),
        float(table.right.mean()),
        precision,
        recall,
        f1,
        auc,
        float(-np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-7)).mean()),
        tuple(
            DiagnosisScores(*row)
            for row in zip(names, shown.tolist(), *columns.tolist(), strict=True)
        ),
        confusion,
        table,
        tuple(
            f"{counted(labels.count(name), 'photo')} of '{name}', a class that the model lacks, count as wrong"
            for name in strange
        ),
    )


def roc_curve(table: AnswerTable, label: int) -> tuple[Floats, Floats]:
    """False and true positive rates of one class against the rest; NaN unless the photos show both."""
    order = np.argsort(-table.probabilities[:, label])
    scores, wanted = table.probabilities[order, label], table.truth[order] == label
    if wanted.all() or not wanted.any():
        return np.full(2, np.nan), np.full(2, np.nan)
    last_of_tie = np.diff(scores, append=-1) != 0
    alarms, hits = (
        np.append(0, np.cumsum(flags)[last_of_tie] / flags.sum()) for flags in (~wanted, wanted)
    )
    return alarms, hits
