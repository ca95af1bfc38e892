"""Where the photos and label files of a dataset that we write go."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from detect.core.dataset import Dataset, Photo
from detect.formats import review
from detect.formats.pairing import PHOTO_FOLDER
from detect.formats.raw import split_of_folder

# A photo's label files by their paths. The first is the one that a reviewer changes.
LabelFiles = dict[PurePosixPath, bytes]


def plain_folders(name: str) -> list[str]:
    """The folders in a photo's name, without a layout's, such as `train` and `images`."""
    return [
        folder
        for folder in name.split("/")[:-1]
        if folder.strip(".") and not (split_of_folder(folder) or PHOTO_FOLDER.fullmatch(folder))
    ]


def copy_photos(dataset: Dataset, folder: Path) -> list[tuple[Photo, PurePosixPath]]:
    """Copy each photo to `folder`/split/name, byte for byte, and return where it went.

    Label files are named after the stem, so a photo whose stem is taken gets a number.
    """
    placed, taken = [], set()
    for photo in dataset.photos:
        name = PurePosixPath(photo.name)
        parent = PurePosixPath(photo.split or "", *plain_folders(photo.name))
        stem, number = name.stem, 1
        while str(parent / stem).casefold() in taken or stem.lower() == "classes":
            number += 1
            stem = f"{name.stem}-{number}"
        taken.add(str(parent / stem).casefold())
        target = parent / (stem + name.suffix)
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photo.path, folder / target)
        placed.append((photo, target))
    return placed


def write_with_sidecars(
    dataset: Dataset,
    folder: Path,
    files_of: Callable[[Photo, PurePosixPath], LabelFiles],
    photo_folder: str = "",
) -> None:
    """Copy the photos, and write the label files that `files_of` gives for each copy."""
    unreviewed = []
    for photo, target in copy_photos(dataset, folder / photo_folder):
        files = files_of(photo, target)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        if photo.by_model:
            name, content = next(iter(files.items()))
            unreviewed.append(review.Entry(file=str(name), digest=review.file_digest(content)))
    if unreviewed:
        (folder / review.MANIFEST).write_text("".join(entry.line() for entry in unreviewed))


def copied_by_split(dataset: Dataset, folder: Path) -> dict[str, Dataset]:
    """Copy the photos, and return those of each split (or of none: ""), named within its folder."""
    by_split = defaultdict(list)
    for photo, target in copy_photos(dataset, folder):
        split = photo.split or ""
        by_split[split].append(replace(photo, name=str(target.relative_to(split))))
    return {split: dataset.with_photos(photos) for split, photos in by_split.items()}


def sidecar_name(photo: Path, suffix: str, has_namesake: bool) -> str:
    """A new label file's name: its photo's stem, or the whole name if `a.jpg` has an `a.png`."""
    return (photo.name if has_namesake else photo.stem) + suffix


def short_number(value: float) -> int | float:
    """Whole where it can be, since many readers take nothing else; else to 0.001 px."""
    rounded = round(value, 3)
    return int(rounded) if rounded.is_integer() else rounded
