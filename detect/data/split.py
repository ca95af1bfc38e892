"""Seeded, stratified splits that keep groups and copies together."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from detect.core.classes import class_key, organs_among
from detect.core.dataset import Dataset, Photo
from detect.data.duplicates import Hashes, copy_groups, roboflow_original
from detect.formats.sheet import write_sheet

SPLIT_TABLE = "split.csv"
SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
_VALIDATION_FROM_TRAIN = {"train": 0.85, "val": 0.15}


def with_training_splits(dataset: Dataset, hashes: Hashes, seed: int) -> Dataset:
    """`dataset` with a `train` and, where there are photos enough, a `val` split.

    Existing splits are honoured; without any, all three are made. Photos in no split train only
    where no `train` is given.
    """
    given = dataset.splits
    if {"train", "val"} <= set(given):
        return dataset
    source = "train" if "train" in given else None
    photos = list(dataset.photos)
    rows = [row for row, photo in enumerate(photos) if photo.split == source]
    shares = {"train": 1.0} if "val" in given else _VALIDATION_FROM_TRAIN if given else SHARES
    pool = [photos[row] for row in rows]
    assigned = split_photos(pool, hashes[rows], shares, seed, dataset.organs)
    for row, photo in zip(rows, assigned, strict=True):
        photos[row] = photo
    return dataset.with_photos(photos)


def split_photos(
    photos: Sequence[Photo],
    hashes: Hashes,
    shares: Mapping[str, float],
    seed: int,
    organs: Collection[str] = (),
) -> list[Photo]:
    """`photos`, each with a new split.

    A group's stratum is its rarest lesion class. Healthy groups are one more.
    """
    groups = copy_groups(
        hashes,
        [photo.group and class_key(photo.group) for photo in photos],
        [roboflow_original(photo) for photo in photos],
    )
    members: dict[int, list[int]] = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    diseases = [photo.classes - set(organs_among(photo.boxes.labels, organs)) for photo in photos]
    frequency = Counter(label for labels in diseases for label in labels)
    strata: dict[str, list[list[int]]] = defaultdict(list)
    for rows in members.values():
        labels = sorted({label for row in rows for label in diseases[row]})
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


def write_split_table(dataset: Dataset, folder: Path) -> None:
    with write_sheet(folder / SPLIT_TABLE, ("filename", "split")) as add_rows:
        add_rows((photo.name, photo.split) for photo in dataset.photos)
