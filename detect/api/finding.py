"""Which of the files in a folder are photos to work on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from detect.core.folders import walk_files
from detect.core.ledger import Ledger
from detect.formats.pairing import masks_among
from detect.images import RAW_SUFFIXES, is_our_picture, is_photo
from detect.video import VIDEO_SUFFIXES

_OTHER_PICTURES = {".gif", ".jp2", ".jxl", ".psd", ".pdf", ".ppm", ".pgm", ".tga", ".exr"}
_NAMES_SHOWN = 10


class PhotoFinder:
    """Finds photos, and keeps what it left out by the reason."""

    def __init__(self) -> None:
        self.left_out: dict[str, list[Path]] = defaultdict(list)
        self._ledger = cache(Ledger)

    def photos_in(self, source: Path, out: Path | None) -> list[Path]:
        """The photos below a folder. A file counts as a photo whatever its name."""
        if not source.is_dir():
            return self._not_ours([source])

        def note_output(folder: Path) -> None:
            if not (out and out.resolve() == folder.resolve()):
                self.left_out["our own output"].append(folder)

        pictures = []
        for path in walk_files(source, on_output=note_output):
            if is_photo(path):
                pictures.append(path)
            elif reason := _why_not_read(path.suffix.lower()):
                self.left_out[reason].append(path)
        pictures = self._not_ours(pictures)
        # Only names below `source` count, so a folder that is asked for is never taken for masks.
        inner = (Path(*path.parts[len(source.parts) :]) for path in pictures)
        masks = {source / mask for mask in masks_among(inner)}
        self.left_out["masks"] += sorted(masks)
        return [path for path in pictures if path not in masks]

    def notes(self) -> list[str]:
        """A line for each reason."""
        lines = []
        for reason, paths in self.left_out.items():
            shown = 1 if reason in ("masks", "our own pictures") else _NAMES_SHOWN
            more = f" and {len(paths) - shown:,} more" if len(paths) > shown else ""
            if paths:
                lines.append(f"Left out as {reason}: {', '.join(map(str, paths[:shown]))}{more}")
        return lines

    def _not_ours(self, pictures: Sequence[Path]) -> list[Path]:
        photos: list[Path] = []
        for path in pictures:
            is_ours = is_our_picture(path) or self._ledger(path.parent).holds(path.name)
            (self.left_out["our own pictures"] if is_ours else photos).append(path)
        return photos


def _why_not_read(suffix: str) -> str | None:
    if suffix in VIDEO_SUFFIXES:
        return "videos (predict takes one at a time)"
    if suffix in RAW_SUFFIXES:
        return "raw files (export them as JPEG or TIFF)"
    return "other formats (save them as JPEG, PNG or TIFF)" if suffix in _OTHER_PICTURES else None
