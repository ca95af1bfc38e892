"""Which photos are scored: those of one split, without the copies of training photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from detect.core.dataset import SPLITS, Dataset
from detect.core.errors import LesionError, counted
from detect.data import duplicates

Seen = Mapping[str, tuple[str, ...]]  # a model's hashes of the photos of each split
TRAINED_ON = "trained on"  # also a key of `Seen`: `train`, and that of the models it started from


@dataclass(frozen=True)
class HeldOut:
    """The photos of the split `name`: all in `split`, and those to be scored in `photos`.

    Attributes:
        left_out: the names of the copies of training photos that `photos` lacks.
        trained_on: for each model, the names in `photos` that it was trained on all the same.
    """

    name: str
    split: Dataset
    photos: Dataset
    left_out: frozenset[str]
    trained_on: tuple[frozenset[str], ...]

    def notes(self, model: int) -> list[str]:
        notes = []
        if self.left_out:
            notes.append(
                f"Left out as copies of training photos: {counted(len(self.left_out), 'photo')}, "
                f"such as {min(self.left_out)}. `keep_copies` scores the split as it stands"
            )
        if trained_on := self.trained_on[model]:
            notes.append(
                f"The model was trained on {len(trained_on):,} of these "
                f"{counted(len(self.photos), 'photo')}, or on copies: scores flatter it"
            )
        return notes


def held_out(
    dataset: Dataset, models: Sequence[Seen], split: str | None, *, keep_copies: bool
) -> HeldOut:
    """The same photos for all `models`. One that recorded none is taken to have seen `train`."""
    dataset = _with_splits_of_training(
        dataset, next((seen for seen in models if seen.get("train")), {})
    )
    name = split or next((name for name in ("test", "val") if name in dataset.splits), "all")
    chosen = dataset.split(name)
    outside_train = chosen.with_photos(photo for photo in chosen.photos if photo.split != "train")
    hashes = [seen.get(TRAINED_ON) or None for seen in models]
    copies = {
        trained_on: frozenset(
            duplicates.training_copies(
                dataset, among=chosen if trained_on else outside_train, trained_on=trained_on
            )
            if trained_on or outside_train.photos
            else ()
        )
        for trained_on in set(hashes)
    }
    # Who names a split that holds the training photos wants them scored.
    judged = () if keep_copies else (outside_train if split else chosen).photos
    left_out = frozenset(photo.name for photo in judged) & frozenset().union(*copies.values())
    if left_out and len(left_out) == len(chosen):
        which = "" if name == "all" else f" of the {name} split"
        raise LesionError(
            f"{dataset.root}: all {counted(len(chosen), 'photo')}{which} are training photos, or "
            "copies of them, so their scores would say nothing about new photos. Give other "
            "photos, train with `folds` to cross-validate, or score these with `keep_copies`"
        )
    return HeldOut(
        name=name,
        split=chosen,
        photos=chosen.with_photos(photo for photo in chosen.photos if photo.name not in left_out),
        left_out=left_out,
        trained_on=tuple(copies[trained_on] - left_out for trained_on in hashes),
    )


def _with_splits_of_training(dataset: Dataset, seen: Seen) -> Dataset:
    """Restore the splits that training made, where the model was trained on this data."""
    if "val" in dataset.splits or not seen:
        return dataset
    readable, hashes = duplicates.perceptual_hashes(dataset, quiet=True)
    remembered = {
        readable.photos[row].name: split
        for split in reversed(SPLITS)  # a photo that is like one in train has been trained on
        for row in duplicates.copies(hashes, duplicates.from_text(seen.get(split, ())))[0]
    }
    if len(remembered) <= sum(len(seen.get(split, ())) for split in SPLITS) / 2:
        return dataset
    return dataset.with_photos(
        replace(photo, split=remembered.get(photo.name, photo.split))
        if photo.split in (None, "train")
        else photo
        for photo in dataset.photos
    )
