"""Which classes a detector is scored on, and which of them make the headline figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from detect.core.classes import class_key, organs_among
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.geometry import Flags, Ints
from detect.core.instances import Names

ANY_LESION = "lesion"
LEFT_OUT = -1


@dataclass(frozen=True)
class Scope:
    """The scored classes: first those of the labels, then the `unlabelled` of the detector.

    Attributes:
        organs: the keys of all organ classes, scored or not.
        any_lesion: all lesion classes are scored as one.
    """

    classes: tuple[str, ...]
    unlabelled: tuple[str, ...]
    organs: frozenset[str]
    any_lesion: bool
    notes: tuple[str, ...]

    @property
    def is_organ(self) -> Flags:
        return np.array([class_key(name) in self.organs for name in self.classes], bool)

    @property
    def only_organs(self) -> bool:
        return bool(self.classes) and bool(self.is_organ.all())

    @property
    def headline(self) -> Flags:
        """The classes in the figures over all classes: lesions, or organs if there is no other."""
        return self.is_organ if self.only_organs else ~self.is_organ

    def numbers(self, labels: Names) -> Ints:
        """Each label's position in `classes`, or `LEFT_OUT`."""
        positions = {class_key(name): position for position, name in enumerate(self.classes)}
        lookup = {}
        for label in set(labels.tolist()):
            merged = self.any_lesion and class_key(label) not in self.organs
            lookup[label] = positions.get(class_key(ANY_LESION if merged else label), LEFT_OUT)
        return np.fromiter(map(lookup.__getitem__, labels), np.int64, len(labels))


def scope_of(
    dataset: Dataset,
    detected: Sequence[str],
    model_classes: Sequence[str] = (),
    model_organs: Iterable[str] = (),
    any_lesion: bool = False,
) -> Scope:
    """What can be scored: an organ only if both sides know it, and lesions unless one has none.

    Args:
        detected: the classes that the detections name.
        model_classes: all that the detector could name; empty if that isn't known.
    """
    names = (*dataset.classes, *detected, *model_classes)
    organs = _keys(organs_among(names, (*dataset.named_organs, *model_organs)))
    labelled, known = _keys(dataset.classes), _keys(model_classes)
    shared_organs = organs & labelled & (known or labelled)
    without_lesions = any(keys and keys <= organs for keys in (labelled, known))
    if without_lesions:
        classes = tuple(name for name in dataset.classes if class_key(name) in shared_organs)
        if not classes:
            raise LesionError(
                f"{dataset.root}: has none of the detector's classes ({', '.join(model_classes)}), "
                f"only: {', '.join(dataset.classes) or 'photos without boxes'}"
            )
        side = "labels have" if labelled <= organs else "detector has"
        note = f"Only {', '.join(classes)} is scored, since the {side} no lesion class"
        notes = (note,) if (labelled | known | _keys(detected)) - organs else ()
        return Scope(classes, unlabelled=(), organs=organs, any_lesion=False, notes=notes)

    notes = ()
    if known - organs == {ANY_LESION} and labelled and ANY_LESION not in labelled:
        any_lesion = True
        notes = (
            f"Scored over any lesion, since the detector's one lesion class is '{ANY_LESION}'",
        )
    if any_lesion:
        kept = (name for name in dataset.classes if class_key(name) in shared_organs)
        return Scope((ANY_LESION, *kept), (), organs=organs, any_lesion=True, notes=notes)
    classes = tuple(
        name for name in dataset.classes if class_key(name) not in organs - shared_organs
    )
    spellings = {class_key(name): name for name in reversed(detected)}
    unlabelled = tuple(sorted(spellings[key] for key in spellings.keys() - labelled - organs))
    return Scope((*classes, *unlabelled), unlabelled, organs=organs, any_lesion=False, notes=())


def _keys(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(class_key, names))
