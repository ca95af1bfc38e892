"""Which of the files in a folder are photos to work on."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from detect.core.folders import walk_files
from detect.core.ledger import Ledger
from detect.images import RAW_SUFFIXES, is_our_picture, is_photo
from detect.video import VIDEO_SUFFIXES

_OTHER_PICTURES = {".gif", ".jp2", ".jxl", ".psd", ".pdf", ".ppm", ".pgm", ".tga", ".exr"}
_NAMES_SHOWN = 10

_MASK_FOLDER = re.compile(r"(.*[\W_])?masks?|segmentation(class|object).*", re.IGNORECASE)
# These words also name other things, so they count only for the namesake of a photo.
_MASK_WORD = r"(masks?|labels?|annotations?|anns?|gt|ground[\W_]?truths?|seg|segmentations?)"
_LIKELY_MASK_FOLDER = re.compile(rf"(.*[\W_])?{_MASK_WORD}([\W_].*)?|.*masks?", re.IGNORECASE)
_MASK_AFFIX = re.compile(rf"^{_MASK_WORD}[\W_]|[\W_]{_MASK_WORD}([\W_]?\d+)?$", re.IGNORECASE)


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
        masks = _masks_among(pictures, source)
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


def _masks_among(pictures: Sequence[Path], root: Path) -> set[Path]:
    """Only names below `root` count, so a folder that is asked for is never taken for masks."""

    @cache
    def lies_in(pattern: re.Pattern[str], folder: Path) -> bool:
        return any(map(pattern.fullmatch, folder.parts[len(root.parts) :]))

    masks, suspects, photo_stems = set(), {}, set()
    for path in pictures:
        stem = path.stem.casefold()
        bare_stem = _MASK_AFFIX.sub("", stem)
        is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
        if lies_in(_MASK_FOLDER, path.parent):
            masks.add(path)
        elif bare_stem != stem or (not is_jpeg and lies_in(_LIKELY_MASK_FOLDER, path.parent)):
            suspects[path] = bare_stem
        else:
            photo_stems |= {stem, path.name.casefold()}
    return masks | {path for path, stem in suspects.items() if stem in photo_stems}
