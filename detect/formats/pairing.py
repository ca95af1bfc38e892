"""Finding the photo that a label means, by a name that is stale, partial or another computer's."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from detect.formats.raw import split_in_name, split_of_folder
from detect.images import PHOTO_SUFFIXES

Parts = tuple[str, ...]
PHOTO_FOLDER = re.compile(r"(jpeg)?images?|imgs?|photos?|pictures?", re.IGNORECASE)
_KIND_FOLDER = re.compile(PHOTO_FOLDER.pattern + r"|labels?|annotations?|anns?|xmls?|masks?")
# Label Studio adds it to a file's name.
_UPLOAD_PREFIX = re.compile(r"(?<![^/\\])[0-9a-f]{8}-(?=[^/\\]+$)")
_RELATIVE_PATH = re.compile(r"[^/\\:]+[/\\]")
_MASK_KIND = r"(labels?|annotations?|gt|binary|png|seg|segmentation|instances?|train|val|test)"
_MASK_FOLDER = re.compile(
    rf"(?i)({_MASK_KIND}[-_ ]?)*masks?([-_ ]?{_MASK_KIND})*|segmentation(class|object)(png)?"
)
# Photos too may lie in these, so an image there is a mask only if it has a namesake elsewhere.
_MAYBE_MASK_FOLDER = re.compile(
    r"(?i)(.*[-_ ])?(masks?|labels?|annotations?|ann|gt|ground.?truths?|seg|segmentations?"
    r"|instances)([-_ ](dir|png|images?|train|val|test))?"
)
MASK_SUFFIX = re.compile(r"(?i)[-_.](mask|gt|seg|label)$")


class AmbiguousPhotoError(ValueError):
    """A name fits several photos equally well."""


class PhotoIndex:
    """Photos by name, whatever its letter case, Unicode composition, slashes and spaces."""

    def __init__(self, photos: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[tuple[Parts, Path]]] = {}
        self._by_place_and_stem: dict[tuple[str, str], list[tuple[Parts, Path]]] = {}
        for path in photos:
            parts = _parts(str(path))
            self._by_stem.setdefault(stem := _stem(parts[-1]), []).append((parts, path))
            self._by_place_and_stem.setdefault((_place(parts[:-1]), stem), []).append((parts, path))
        self._places = {place for place, _ in self._by_place_and_stem}

    def find(self, reference: str, near: Path | None = None) -> Path | None:
        """The photo that `reference` names; of namesakes, the closest to the label file `near`."""
        if photo := self._best(reference, near):
            return photo
        address = unquote(reference.partition("?d=")[2] or reference.partition("?")[0])
        spellings = dict.fromkeys([address, _UPLOAD_PREFIX.sub("", address)])
        return next(filter(None, (self._best(text, near) for text in spellings)), None)

    def find_sidecar(self, label_file: Path, reference: str) -> Path | None:
        """The photo after which a label file is named; else that of its often stale `reference`."""
        stated_suffix = os.path.splitext(reference)[1].lower()
        stem = str(label_file).rpartition(".")[0]
        needs_suffix = (
            stated_suffix in PHOTO_SUFFIXES
            and stem[stem.rfind(".") :].lower() not in PHOTO_SUFFIXES
        )
        namesake = self._best(stem + stated_suffix if needs_suffix else stem, label_file)
        if namesake or not reference:
            return namesake
        return self.find(
            str(label_file.parent / reference.replace("\\", "/").rpartition("/")[2]), label_file
        )

    def _best(self, reference: str, near: Path | None) -> Path | None:
        if not (parts := _parts(reference)):
            return None
        stem, place = _stem(parts[-1]), _place(parts[:-1])
        candidates = self._by_stem.get(stem, [])
        # A name that points into one of our folders means it: plot2/1.jpg is never plot1/1.jpg.
        if place and place in self._places:
            candidates = self._by_place_and_stem.get((place, stem)) or [
                candidate for candidate in candidates if place in candidate[0][:-1]
            ]
        if near and (split := _split(parts)):
            candidates = [
                candidate for candidate in candidates if _split(candidate[0]) in (None, split)
            ]
        if len(candidates) <= 1:
            return candidates[0][1] if candidates else None
        near_parts = _parts(str(near)) if near else ()

        def fit(candidate: tuple[Parts, Path]) -> tuple[int, ...]:
            path_parts, path = candidate
            shared_end = len(os.path.commonprefix([path_parts[-2::-1], parts[-2::-1]]))
            near_names = {*near_parts[:-1], _split_in_file_name(near)}
            closeness = sum(
                name in near_names or split_of_folder(name) in near_names - {None}
                for name in path_parts[:-1]
            )
            named_in_full = path_parts in (parts, near_parts[:-1] + parts)
            exact_case = reference.endswith(path.name)
            return (
                path_parts[-1] == parts[-1],
                named_in_full,
                not is_mask(path),
                shared_end,
                closeness,
                exact_case,
            )

        ranked = sorted(candidates, key=fit, reverse=True)
        if fit(ranked[0]) == fit(ranked[1]):
            raise AmbiguousPhotoError(
                f"'{reference}' may be {ranked[0][1]} or {ranked[1][1]}; give its full name"
            )
        return ranked[0][1]


def folder_named_by(reference: str) -> str:
    """The telling folder in a relative path. Another computer's absolute one tells nothing."""
    return _place(_parts(reference)[:-1]) if _RELATIVE_PATH.match(reference) else ""


def is_elsewhere(reference: str, photo: Path, named_folders: Collection[str]) -> bool:
    """Whether `photo` is only a namesake of the one that `reference` means.

    So it is if it lies in another folder, which the labels name too or which is numbered alike.
    """
    if not (stated := folder_named_by(reference)):
        return False
    folders = _parts(str(photo))[:-1]
    if stated in folders or split_of_folder(stated):
        return False
    actual = _place(folders)
    return actual in named_folders or re.sub(r"\d+", "0", actual) == re.sub(r"\d+", "0", stated)


def is_mask(path: Path) -> bool:
    """Whether an image lies in a folder whose name alone says that it holds masks."""
    return _mask_folder(os.path.dirname(path), _MASK_FOLDER) is not None


def masks_among(images: Iterable[Path]) -> dict[Path, Path]:
    """The images that are masks of the others, each with its folder of masks."""
    masks, doubtful, photos = {}, {}, {}
    for path in images:
        parent, _, name = str(path).rpartition(os.sep)
        stem, _, suffix = name.casefold().rpartition(".")
        if folder := _mask_folder(parent, _MASK_FOLDER):
            masks[path] = folder
        elif suffix in ("png", "bmp", "tif", "tiff") and MASK_SUFFIX.search(stem):
            doubtful[path] = _doubtful_mask_folder(parent) or path.parent
        elif suffix in ("png", "bmp", "tif", "tiff") and (folder := _doubtful_mask_folder(parent)):
            doubtful[path] = folder
        else:
            photos[stem] = path
    for path, folder in doubtful.items():
        stem = MASK_SUFFIX.sub("", path.stem)
        photo = photos.get(stem.casefold())
        if photo and (stem != path.stem or not photo.is_relative_to(folder)):
            masks[path] = folder
    return masks


@lru_cache(maxsize=4096)
def _mask_folder(parent: str, pattern: re.Pattern[str], levels: int = 2) -> Path | None:
    """The folder `parent` or one above it, if that is named like a folder of masks."""
    for folder in [Path(parent), *Path(parent).parents][:levels]:
        if pattern.fullmatch(folder.name):
            return folder
        if PHOTO_FOLDER.fullmatch(folder.name):
            break
    return None


def _doubtful_mask_folder(parent: str) -> Path | None:
    return _mask_folder(parent, _MAYBE_MASK_FOLDER) or _mask_folder(parent, _MASK_FOLDER, 8)


def _parts(path: str) -> Parts:
    text = unicodedata.normalize("NFKC", path.strip()).casefold().replace("\\", "/")
    folders, _, name = text.rpartition("/")
    return _folder_parts(folders) if name in ("", ".") else (*_folder_parts(folders), name)


@lru_cache(maxsize=4096)
def _folder_parts(folders: str) -> Parts:
    return tuple(part for part in folders.split("/") if part not in ("", "."))


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and dot + suffix in PHOTO_SUFFIXES else name


@lru_cache(maxsize=4096)
def _place(folders: Parts) -> str:
    """The innermost folder whose name says more than what kind of files it holds."""
    return next((name for name in reversed(folders) if not _KIND_FOLDER.fullmatch(name)), "")


def _split(parts: Parts) -> str | None:
    return _split_of_folders(parts[-3:-1])


@lru_cache(maxsize=1024)
def _split_of_folders(folders: Parts) -> str | None:
    return next(filter(None, map(split_of_folder, reversed(folders))), None)


def _split_in_file_name(path: Path | None) -> str | None:
    return split_in_name(path.stem) if path else None
