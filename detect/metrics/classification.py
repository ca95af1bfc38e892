"""`ClassifierEvaluation`: every score of one classifier on one set of photos."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detect.core.classes import class_key
from detect.core.dataset import Dataset
from detect.core.diagnosis import Diagnosis
from detect.core.errors import LesionError, counted
from detect.core.geometry import Flags, Floats, Ints
from detect.metrics.average_precision import mean_of_defined
from detect.metrics.operating_point import precision_recall_f1
from detect.metrics.scores import Scores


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


@dataclass(frozen=True, kw_only=True)
class ClassifierEvaluation(Scores):
    """Scores as fractions. All but `accuracy` and `loss` are means over the photos' classes."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float
    loss: float  # cross-entropy
    classes: tuple[DiagnosisScores, ...] = field(repr=False)
    match_table: AnswerTable = field(repr=False)

    def headline(self) -> dict[str, float]:
        return {"accuracy": self.accuracy, "f1": self.f1}

    def details(self) -> dict[str, Any]:
        return {"auc": self.auc, "precision": self.precision, "recall": self.recall}


def score_diagnoses(
    dataset: Dataset, diagnoses: Mapping[str, Diagnosis], split: str = "all"
) -> ClassifierEvaluation:
    """Score `diagnoses`, keyed by photo name. Classes are joined by name."""
    answers = [diagnoses[photo.name] for photo in dataset.photos]
    known = answers[0].classes
    labels = [photo.diagnosis or "" for photo in dataset.photos]
    known_keys = set(map(class_key, known))
    unknown = sorted({name for name in labels if class_key(name) not in known_keys})
    if len(unknown) == len(set(labels)):
        raise LesionError(f"{dataset.root}: has none of the model's classes ({', '.join(known)})")
    names = [*known, *unknown]
    numbers = {class_key(name): number for number, name in enumerate(names)}
    truth = np.array([numbers[class_key(name)] for name in labels])
    probabilities = np.stack([answer.probabilities for answer in answers])
    probabilities = np.pad(probabilities, ((0, 0), (0, len(unknown))))
    table = AnswerTable(
        photo_names=tuple(photo.name for photo in dataset.photos),
        truth=truth,
        probabilities=probabilities,
    )

    confusion = np.zeros((len(names), len(names)), np.int64)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    shown = confusion.sum(axis=1)
    by_class = precision_recall_f1(confusion.diagonal(), confusion.sum(axis=0), shown)
    precision, recall, f1 = np.where(shown > 0, by_class, np.nan)
    curves = (roc_curve(table, label) for label in range(len(names)))
    auc = np.array([np.trapezoid(hits, alarms) for alarms, hits in curves])
    columns = {"precision": precision, "recall": recall, "f1": f1, "auc": auc}
    true_probabilities = probabilities[np.arange(len(truth)), truth]
    means: dict[str, Any] = {name: mean_of_defined(values) for name, values in columns.items()}
    return ClassifierEvaluation(
        split=split,
        photos=len(dataset),
        accuracy=float(table.right.mean()),
        loss=float(-np.log(true_probabilities.clip(min=1e-7)).mean()),
        classes=tuple(
            DiagnosisScores(
                name=class_name,
                photos=int(shown[label]),
                **{name: float(values[label]) for name, values in columns.items()},
            )
            for label, class_name in enumerate(names)
        ),
        confusion=confusion,
        match_table=table,
        notes=tuple(
            f"{counted(labels.count(name), 'photo')} of '{name}', a class that the model lacks, "
            "count as wrong"
            for name in unknown
        ),
        **means,
    )


def roc_curve(table: AnswerTable, label: int) -> tuple[Floats, Floats]:
    """False and true positive rates of one class against the rest; NaN unless both are shown."""
    from sklearn import metrics  # slow to import, and detectors don't need it

    wanted = table.truth == label
    if wanted.all() or not wanted.any():
        return np.full(2, np.nan), np.full(2, np.nan)
    alarms, hits, _ = metrics.roc_curve(wanted, table.probabilities[:, label])
    return alarms, hits
