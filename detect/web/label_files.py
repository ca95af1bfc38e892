"""The photos of a folder, and where each one's VOC file is or will be."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from detect.core.errors import LesionError
from detect.formats.documents import load_xml
from detect.formats.layout import sidecar_name
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex, masks_among
from detect.images import is_our_picture

_is_our_picture = cache(is_our_picture)  # the folder is listed anew with each new label file


class LabelFiles:
    """`pictures` lie below `root`. `xml_files` lie there too, or in labelImg's save `folder`.

    Without such a folder, new label files go where the others are.
    """

    def __init__(
        self, root: Path, pictures: Sequence[Path], folder: Path | None, xml_files: Sequence[Path]
    ) -> None:
        self._root, self._folder = root, folder
        self.masks = masks_among(pictures)
        self.names = {
            path: "/".join(path.parts[len(root.parts) :])
            for path in pictures
            if path not in self.masks and not _is_our_picture(path)
        }
        self._stems = Counter(map(self._stem, self.names))
        self._paired = self._pair(xml_files)
        self.unpaired = sorted(set(xml_files) - set(self._paired.values()))
        self._homes = self._label_folders()

    def of(self, photo: Path) -> Path:
        if known := self._paired.get(photo):
            return known
        mirrored = self._folder and self._folder / photo.parent.relative_to(self._root)
        home = self._homes.get(photo.parent) or mirrored or photo.parent
        return home / sidecar_name(photo, ".xml", self._has_namesake(photo))

    def _stem(self, photo: Path) -> str:
        return os.path.splitext(self.names[photo])[0].casefold()

    def _has_namesake(self, photo: Path) -> bool:
        return self._stems[self._stem(photo)] > 1

    def _label_folders(self) -> dict[Path, Path]:
        """Where each folder's labels are; not where those of two folders could get one name."""
        homes = {photo.parent: file.parent for photo, file in self._paired.items()}
        shared = {home for home, count in Counter(homes.values()).items() if count > 1}
        names_recur = len({stem.rpartition("/")[2] for stem in self._stems}) < len(self._stems)
        return {
            folder: home
            for folder, home in homes.items()
            if not (names_recur and home in shared | {self._folder})
        }

    def _pair(self, files: Sequence[Path]) -> dict[Path, Path]:
        """As the dataset reader does. A file is opened only if its name leaves its photo open."""
        by_stem = {
            os.path.splitext(photo)[0]: photo
            for photo in self.names
            if not self._has_namesake(photo)
        }
        paired = {
            photo: file for file in files if (photo := by_stem.get(os.path.splitext(file)[0]))
        }
        beside = set(paired.values())
        others = [file for file in files if file not in beside]
        index = PhotoIndex(self.names if others else [])
        for file in others:
            photo = None
            place = self._root / file.relative_to(self._folder) if self._folder else file
            with suppress(AmbiguousPhotoError):
                photo = index.find_sidecar(place, "")
            with suppress(AmbiguousPhotoError, LesionError):
                photo = photo or index.find_sidecar(place, _stated_photo(file))
            if photo:
                paired.setdefault(photo, file)
        return paired


def _stated_photo(file: Path) -> str:
    return load_xml(file).findtext("filename", "").strip()
