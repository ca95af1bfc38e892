"""Where the photos of a dataset that we write go."""

import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from detect.core.dataset import Dataset, Photo
from detect.formats.pairing import PHOTO_FOLDER
from detect.formats.raw import split_of_folder


def plain_folders(name: str) -> list[str]:
    """The folders in a photo's name, without those like `train` and `images`, which belong to a layout."""
    folders = name.split("/")[:-1]
    return [
        own
        for own in folders
        if own.strip(".") and not (split_of_folder(own) or PHOTO_FOLDER.fullmatch(own))
    ]


def copy_photos(dataset: Dataset, folder: Path) -> list[tuple[Photo, PurePosixPath]]:
    """Copy each photo to `folder`/split/name, byte for byte, and return where it went.

    Label files are named after the stem, so a photo whose stem is taken gets a number.
    """
    placed, taken = [], set()
    for photo in dataset.photos:
        own = PurePosixPath(photo.name)
        folders, stem, number = [photo.split or "", *plain_folders(photo.name)], own.stem, 1
        while (
            key := str(PurePosixPath(*folders, stem)).casefold()
        ) in taken or stem.lower() == "classes":
            number += 1
            stem = f"{own.stem}-{number}"
        taken.add(key)
        target = PurePosixPath(*folders, stem + own.suffix)
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo.path, folder / target)
        placed.append((photo, target))
    return placed


def copied_by_split(dataset: Dataset, folder: Path) -> dict[str, Dataset]:
    """Copy the photos, and return those of each split (or of none: "") by their names within its folder."""
    photos = defaultdict(list)
    for photo, target in copy_photos(dataset, folder):
        photos[photo.split or ""].append(
            replace(photo, name=str(target.relative_to(photo.split or "")))
        )
    return {split: dataset.with_photos(own) for split, own in photos.items()}


def sidecar_name(photo: Path, suffix: str, has_namesake: bool) -> str:
    """A new label file is named after its photo's stem; after the whole name where `a.jpg` lies beside `a.png`."""
    return (photo.name if has_namesake else photo.stem) + suffix


def short_number(value: float) -> int | float:
    """Whole where it can be, since many readers take nothing else, and otherwise to a thousandth of a pixel."""
    rounded = round(value, 3)
    return int(rounded) if rounded.is_integer() else rounded
