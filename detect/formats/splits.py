"""Which split each photo of a reading belongs to."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.raw import RawPhoto, Reading, split_of_folder


def assigned_splits(
    reading: Reading,
    labelled: Mapping[Path, RawPhoto],
    others: Sequence[Path],
    index: PhotoIndex,
    name_of: Callable[[Path], str],
) -> dict[Path, str | None]:
    """Each photo's split: from a list, else from its labels, else from its folder."""

    def folder_split(path: Path) -> str | None:
        return _split_of_folders(name_of(path).rpartition("/")[0])

    splits = {path: folder_split(path) for path in others}
    for path, raw in labelled.items():
        splits[path] = raw.split or folder_split(path) or folder_split(raw.source)
    return splits | _listed_splits(reading, index)


@lru_cache(maxsize=1024)
def _split_of_folders(folders: str) -> str | None:
    return next(filter(None, map(split_of_folder, reversed(folders.split("/")))), None)


def _listed_splits(reading: Reading, index: PhotoIndex) -> dict[Path, str]:
    listed: dict[Path, tuple[str, Path]] = {}
    for split, source, names in reading.split_lists:
        for name in filter(str.strip, names):
            try:
                path = index.find(name, source)
            except AmbiguousPhotoError as error:
                reading.faults.append(f"{source}: {error}")
                continue
            if path is None:
                reading.faults.append(f"{source}: lists '{name}', which was not found")
                continue
            earlier, earlier_source = listed.setdefault(path, (split, source))
            refines = earlier_source.stem == "trainval" and split == "val"
            if (earlier == "train") != (split == "train") and not refines:
                reading.faults.append(
                    f"{source}: '{name}' is also in {earlier_source}; keep it in one split"
                )
            elif earlier != "test":  # listed for both val and test, it stays unseen
                listed[path] = split, source
    return {path: split for path, (split, _) in listed.items()}
