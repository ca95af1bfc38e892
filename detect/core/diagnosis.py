"""`Diagnosis`: what a classifier says of a whole photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from detect.core.classes import class_key
from detect.core.dataset import Dataset
from detect.core.geometry import Floats

HEALTHY, DISEASED = "healthy", "diseased"


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A probability for each of `classes`. The likeliest is `label`, with `score`."""

    classes: Sequence[str]
    probabilities: Floats

    @property
    def label(self) -> str:
        return self.classes[int(self.probabilities.argmax())]

    @property
    def score(self) -> float:
        return float(self.probabilities.max())


def merged_classes(dataset: Dataset, healthy: str | None) -> Dataset:
    """Class folders as `healthy`, where the name has that text, and as `diseased` otherwise."""
    if healthy is None or set(dataset.classes) <= {HEALTHY, DISEASED}:
        return dataset
    key = class_key(healthy)
    names = {
        name: HEALTHY if key in class_key(name).replace("un" + key, "") else DISEASED
        for name in dataset.classes
    }
    photos = tuple(
        replace(photo, diagnosis=names[photo.diagnosis or ""]) for photo in dataset.photos
    )
    return replace(dataset, photos=photos, classes=tuple(sorted(set(names.values()))))
