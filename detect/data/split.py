"""Seeded, stratified splits."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from detect.core.dataset import Dataset, Photo

_SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
_VALIDATION_FROM_TRAIN = {"train": 0.85, "val": 0.15}


def with_training_splits(dataset: Dataset, groups: Sequence[Hashable], seed: int) -> Dataset:
    """`dataset` with a `train` and, where there are photos enough, a `val` split. Existing splits are honoured.

    Without any, all three are made. Photos in no split train only where no `train` is given. `groups` has a key
    for each photo; photos that share one stay together.
    """
    given = dataset.splits
    pool = [row for row, photo in enumerate(dataset.photos) if photo.split == ("train" if "train" in given else None)]
    shares = {"train": 1.0} if "val" in given else _VALIDATION_FROM_TRAIN if given else _SHARES
    chosen = stratified_split([dataset.photos[row] for row in pool], [groups[row] for row in pool], shares, seed)
    splits = dict(zip(pool, chosen, strict=True))
    return dataset.with_photos(
        replace(photo, split=splits.get(row, photo.split)) for row, photo in enumerate(dataset.photos)
    )


def stratified_split(
    photos: Sequence[Photo], groups: Sequence[Hashable], shares: Mapping[str, float], seed: int
) -> list[str]:
    """A split for each photo. A group's stratum is its rarest class; healthy groups have their own."""
    members: dict[Hashable, list[int]] = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    frequency = Counter(label for photo in photos for label in set(photo.boxes.labels))
    strata: dict[str, list[list[int]]] = defaultdict(list)
    for rows in members.values():
        labels = sorted({label for row in rows for label in photos[row].boxes.labels})
        strata[min(labels, key=frequency.__getitem__, default="")].append(rows)

    rng = random.Random(seed)
    splits = [""] * len(photos)
    overall: Counter[str] = Counter()
    for _, stratum in sorted(strata.items()):
        rng.shuffle(stratum)
        filled: Counter[str] = Counter()
        for rows in sorted(stratum, key=len, reverse=True):
            total = filled.total() + len(rows)
            # To the split that lags most behind its share, so a class's first photo always trains.
            split = max(shares, key=lambda name: (round(shares[name] * total - filled[name], 9), -overall[name]))
            filled[split] += len(rows)
            overall[split] += len(rows)
            for row in rows:
                splits[row] = split
    return splits
