"""The photos that a command works through, and where its pictures of them go."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from detect.api.finding import PhotoFinder
from detect.core.errors import LesionError, listing
from detect.core.folders import without_repeats
from detect.core.instances import Detections
from detect.core.paths import StrPath
from detect.core.results import Results
from detect.images import UnreadablePhotoError, file_of, pages_of
from detect.report.progress import tracked

log = logging.getLogger(__name__)
Photos = StrPath | Iterable[StrPath]


class PhotoBatch:
    """A photo, those in a tree of folders, or a list of either.

    `names` are relative to the folder that holds them all. A file's later pages are photos of
    their own, such as `scan.tif#2`.
    """

    def __init__(self, source: Photos, out: StrPath | None = None) -> None:
        self.out = None if out is None else Path(out)
        sources, root = _sources_and_root(source)
        finder = PhotoFinder()
        files = [path for given in sources for path in finder.photos_in(given, self.out)]
        if not files:
            where = sources[0] if len(sources) == 1 else root
            raise LesionError(listing(f"{where}: no photos to work on", finder.notes()))
        for folder in filter(Path.is_dir, sources):
            if self.out and self.out.exists() and folder.samefile(self.out):
                raise LesionError(
                    f"{out}: holds the photos themselves, which are never written to; "
                    "choose another `out`"
                )
        for note in finder.notes():
            log.warning("%s", note)
        self.paths = [page for file in without_repeats(files) for page in pages_of(file)]
        self.names = {path: "/".join(path.parts[len(root.parts) :]) for path in self.paths}
        self.unreadable: list[str] = []
        self.capped: list[str] = []

    def picture_paths(self, claim: Results) -> dict[Path, Path]:
        """Claim each photo's drawn copy: its name, with `.jpg` added unless it is a JPEG or PNG."""
        pictures, taken = {}, {name.casefold() for name in self.names.values()}
        for path, name in self.names.items():
            if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
                while name.casefold() in taken:
                    name += ".jpg"
                taken.add(name.casefold())
            pictures[path] = claim(name, keep=True)
        return pictures

    def each[Result](self, work: Callable[[Path], Result], doing: str) -> Iterator[Result]:
        """The result of `work` on each photo that can be read."""

        def attempt(path: Path) -> Result | UnreadablePhotoError:
            try:
                return work(path)
            except UnreadablePhotoError as error:
                return error

        return self.readable(map(attempt, self.paths), doing)

    def readable[Result](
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
        if len(self.unreadable) == len(self.paths):
            raise LesionError(f"None of the photos can be read. {self.unreadable[0]}")

    def note_cap(self, name: str, detections: Detections) -> None:
        if detections.capped:
            log.warning(
                "%s: the model reached its limit of boxes, so the count may be low; try `tile`",
                name,
            )
            self.capped.append(name)


def _sources_and_root(source: Photos) -> tuple[list[Path], Path]:
    given = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not given:
        raise LesionError("The list of photos is empty")
    if not all(isinstance(item, str | os.PathLike) for item in given):
        raise LesionError("Give photos by their paths; a model's own `predict` takes pixels")
    sources = [Path(os.path.abspath(item) if len(given) > 1 else item) for item in given]
    for path in sources:
        if not file_of(path).exists():
            raise LesionError(f"{path}: no such photo or folder")
    folders = [path if path.is_dir() else path.parent for path in sources]
    try:
        return sources, Path(os.path.commonpath(folders))
    except ValueError as error:
        raise LesionError("The photos must all lie on one drive") from error
