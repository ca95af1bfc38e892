"""Seeded, stratified splits that keep groups and copies together."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from detect.core.dataset import Dataset, Photo
from detect.data.duplicates import Hashes, copy_groups
from detect.formats.sheet import write_sheet

SPLIT_TABLE = "split.csv"
SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
_VALIDATION_FROM_TRAIN = {"train": 0.85, "val": 0.15}
_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{20,}\.\w+$")


def with_training_splits(dataset: Dataset, signatures: Hashes, seed: int) -> Dataset:
    """`dataset` with a `train` and, where there are photos enough, a `val` split. Existing splits are honoured.

    Without any, all three are made. Photos in no split train only where no `train` is given.
    """
    given = dataset.splits
    if {"train", "val"} <= set(given):
        return dataset
    pool = [
        row
        for row, photo in enumerate(dataset.photos)
        if photo.split == ("train" if "train" in given else None)
    ]
    shares = {"train": 1.0} if "val" in given else _VALIDATION_FROM_TRAIN if given else SHARES
    photos = list(dataset.photos)
    for row, photo in zip(
        pool,
        split_photos([photos[row] for row in pool], signatures[pool], shares, seed),
        strict=True,
    ):
        photos[row] = photo
    return dataset.with_photos(photos)


def split_photos(
    photos: Sequence[Photo], signatures: Hashes, shares: Mapping[str, float], seed: int
) -> list[Photo]:
    """`photos`, each with a new split. A group's stratum is its rarest class; healthy groups have their own."""
    members: dict[int, list[int]] = defaultdict(list)
    for row, group in enumerate(
        copy_groups(signatures, [_group(photo) for photo in photos]).tolist()
    ):
        members[group].append(row)
    frequency = Counter(label for photo in photos for label in photo.classes)
    strata: dict[str, list[list[int]]] = defaultdict(list)
    for rows in members.values():
        labels = sorted({label for row in rows for label in photos[row].classes})
        strata[min(labels, key=frequency.__getitem__, default="")].append(rows)

    rng = random.Random(seed)
    result = list(photos)
    overall: Counter[str] = Counter()
    for _, stratum in sorted(strata.items()):
        rng.shuffle(stratum)
        filled: Counter[str] = Counter()
        for rows in stratum:
            total = filled.total() + len(rows)
            # To the split that lags most behind its share, so that a class's first photos train.
            split = max(
                shares,
                key=lambda name: (round(shares[name] * total - filled[name], 9), -overall[name]),
            )
            filled[split] += len(rows)
            overall[split] += len(rows)
            for row in rows:
                result[row] = replace(photos[row], split=split)
    return result


def _group(photo: Photo) -> str | None:
    """Roboflow's augmented variants of a photo differ too much to pass for copies, but share its name."""
    variant = _ROBOFLOW_VARIANT.search(photo.name)
    return photo.group or (variant.group(1) if variant else None)


def write_split_table(dataset: Dataset, folder: Path) -> None:
    with write_sheet(folder / SPLIT_TABLE, ("filename", "split")) as add_rows:
        add_rows((photo.name, photo.split) for photo in dataset.photos)
