"""The photos that a command works through, and where its pictures of them go."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from detect.core.errors import LesionError
from detect.core.folders import walk_files
from detect.core.instances import Detections
from detect.images import UnreadablePhotoError, is_our_picture, is_photo
from detect.report.progress import tracked

log = logging.getLogger(__name__)
Result = TypeVar("Result")


class PhotoBatch:
    """A photo, or those in a tree of folders. `names` are relative to that."""

    def __init__(self, source: Path, out: Path) -> None:
        if not source.exists():
            raise LesionError(f"{source}: no such photo or folder")
        root, paths = (
            (source, list(filter(is_photo, walk_files(source))))
            if source.is_dir()
            else (source.parent, [source])
        )
        if not paths:
            raise LesionError(f"{source}: holds no photos")
        if source.is_dir() and out.exists() and os.path.samefile(source, out):
            raise LesionError(
                f"{out}: holds the photos themselves, which are never written to; choose another --out"
            )
        if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
            inside = source / out.resolve().relative_to(source.resolve())
            paths = [
                path for path in paths if not (path.is_relative_to(inside) and is_our_picture(path))
            ]
        self.paths, self.out = paths, out
        self.names = {path: "/".join(path.parts[len(root.parts) :]) for path in paths}
        self.unreadable: list[str] = []
        self.capped: list[str] = []

    def picture_paths(self) -> dict[Path, Path]:
        """Where each drawn photo goes: under its own name if that is a JPEG's or a PNG's, else with `.jpg` added."""
        pictures, taken = {}, {name.casefold() for name in self.names.values()}
        for path, name in self.names.items():
            if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
                while name.casefold() in taken:
                    name += ".jpg"
                taken.add(name.casefold())
            pictures[path] = self.out / name
        if self.out.is_dir():
            require_ours(pictures.values(), self.paths)
        return pictures

    def readable(
        self, results: Iterable[Result | UnreadablePhotoError], doing: str
    ) -> Iterator[Result]:
        """One result a photo, under a progress bar. Damaged photos are named and skipped."""
        for result in tracked(results, len(self.paths), doing):
            if not isinstance(result, UnreadablePhotoError):
                yield result
            elif len(self.paths) == 1:
                raise result
            else:
                log.warning("Skipped %s", result)
                self.unreadable.append(str(result))

    def note_cap(self, name: str, detections: Detections) -> None:
        if detections.capped:
            log.warning(
                "%s: the model reached its limit of boxes, so the count may be low; try --tile",
                name,
            )
            self.capped.append(name)


def require_ours(pictures: Iterable[Path], photos: Sequence[Path]) -> None:
    """A second run replaces our own earlier pictures, and never any other."""
    if existing := [picture for picture in pictures if picture.exists()]:
        sources = set(map(os.path.realpath, photos))
        for picture in existing:
            if os.path.realpath(picture) in sources or not is_our_picture(picture):
                raise LesionError(
                    f"{picture}: would be overwritten by a drawn photo; choose an empty folder as --out"
                )
