"""Finding the photo that a label means, when the name it gives is stale, partial or another computer's."""

import os
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from detect.formats.raw import split_in_name, split_of_folder
from detect.images import PHOTO_SUFFIXES

Parts = tuple[str, ...]
_MASK_FOLDERS = ("mask", "masks", "segmentationclass", "segmentationobject")


class AmbiguousPhotoError(ValueError):
    """A name fits several photos equally well."""


class PhotoIndex:
    """Photos by name. Letter case, Unicode composition and the kind of slash don't count."""

    def __init__(self, photos: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[tuple[Parts, Path]]] = {}
        self._by_folder_and_stem: dict[tuple[str, str], list[tuple[Parts, Path]]] = {}
        for path in photos:
            parts = _parts(str(path))
            self._by_stem.setdefault(_stem(parts[-1]), []).append((parts, path))
            self._by_folder_and_stem.setdefault((_folder(parts), _stem(parts[-1])), []).append((parts, path))
        self._folders = {folder for folder, _ in self._by_folder_and_stem}

    def find(self, reference: str, near: Path | None = None) -> Path | None:
        """The photo that `reference` names. Among namesakes, the one closest to the label file `near`."""
        spellings = dict.fromkeys([reference, unquote(reference.partition("?")[0])])
        return next(filter(None, (self._best(text, near) for text in spellings)), None)

    def find_sidecar(self, label_file: Path, reference: str) -> Path | None:
        """The photo of a label file that is named after it. The name inside the file comes second: it goes stale."""
        stated_suffix = os.path.splitext(reference)[1].lower()
        stem = str(label_file.with_suffix(""))
        needs_suffix = stated_suffix in PHOTO_SUFFIXES and _stem(label_file.stem.lower()) == label_file.stem.lower()
        own = self._best(stem + stated_suffix if needs_suffix else stem, label_file)
        return own or self.find(str(label_file.parent / reference.replace("\\", "/").rpartition("/")[2]), label_file)

    def _best(self, reference: str, near: Path | None) -> Path | None:
        if not (parts := _parts(reference)):
            return None
        stem, folder = _stem(parts[-1]), _folder(parts)
        # A name that points into one of our photo folders means that folder: plot2/1.jpg is never plot1/1.jpg.
        if folder and folder in self._folders:
            candidates = self._by_folder_and_stem.get((folder, stem), [])
        else:
            candidates = self._by_stem.get(stem, [])
        near_parts = _parts(str(near)) if near else ()
        if near and (split := _split(parts)):
            candidates = [candidate for candidate in candidates if _split(candidate[0]) in (None, split)]
        if len(candidates) <= 1:
            return candidates[0][1] if candidates else None

        def fit(candidate: tuple[Parts, Path]) -> tuple[int, ...]:
            own, path = candidate
            shared_end = len(os.path.commonprefix([own[-2::-1], parts[-2::-1]]))
            near_names = {*near_parts[:-1], _split_in_file_name(near)}
            closeness = sum(name in near_names or split_of_folder(name) in near_names - {None} for name in own[:-1])
            named_in_full = len(own) == len(parts) and shared_end == len(parts) - 1
            exact_case = reference.endswith(path.name)
            return own[-1] == parts[-1], not is_mask(path), shared_end, named_in_full, closeness, exact_case

        ranked = sorted(candidates, key=fit, reverse=True)
        if fit(ranked[0]) == fit(ranked[1]):
            raise AmbiguousPhotoError(f"'{reference}' may be {ranked[0][1]} or {ranked[1][1]}; give its full name")
        return ranked[0][1]


def is_mask(path: Path) -> bool:
    """Whether an image lies in a folder of segmentation masks, which are named like their photos."""
    return any(name.lower() in _MASK_FOLDERS for name in path.parts[-3:-1])


def _parts(path: str) -> Parts:
    text = unicodedata.normalize("NFC", path.strip()).casefold().replace("\\", "/")
    return tuple(part for part in text.split("/") if part not in ("", "."))


def _stem(name: str) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix in PHOTO_SUFFIXES else name


def _folder(parts: Parts) -> str:
    return parts[-2] if len(parts) > 1 else ""


def _split(parts: Parts) -> str | None:
    return _split_of_folders(parts[-3:-1])


@lru_cache(maxsize=1024)
def _split_of_folders(folders: Parts) -> str | None:
    return next(filter(None, map(split_of_folder, reversed(folders))), None)


def _split_in_file_name(path: Path | None) -> str | None:
    return split_in_name(path.stem) if path else None
