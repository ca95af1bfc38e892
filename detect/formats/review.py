"""Which labels are a model's, and have been reviewed by nobody.

Where a format has a file a photo, a manifest beside those files holds each one's digest: one that
was saved since is reviewed. The manifest also leads from pre-labels back to their photos. Where
photos share a file, each has a checksum of its boxes in that file: it is reviewed once a box is
edited or the checksum is deleted.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from detect.core.text import read_bytes
from detect.formats.raw import RawBox, RawPhoto
from detect.images import is_our_picture

MANIFEST = "MODEL-LABELLED.jsonl"
NOTICE = "MODEL-LABELLED.md"
FIELD = "unreviewed"


class Entry(NamedTuple):
    """The labels that a model gave one photo.

    Attributes:
        file: the label file, relative to the manifest.
        name: the photo's name in a file that several photos share; else empty.
        digest: of a file that the photo has to itself; else empty.
        photo: paths to the photo, relative to the manifest and absolute.
    """

    file: str
    name: str = ""
    digest: str = ""
    photo: tuple[str, ...] = ()

    def line(self) -> str:
        return json.dumps(self._asdict()) + "\n"


def file_digest(content: bytes) -> str:
    """Line endings don't count, since git and Windows change them."""
    return hashlib.sha256(b"\n".join(content.splitlines())).hexdigest()[:32]


def checksum(boxes: Iterable[tuple[str, Iterable[float]]]) -> str:
    """Of a photo's classes and corners, in any order and as a spreadsheet may write them."""
    rows = sorted((label, [round(value, 3) + 0.0 for value in corners]) for label, corners in boxes)
    return "model-" + hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:8]


def is_unchanged(mark: object, boxes: Iterable[RawBox]) -> bool:
    """Whether a photo's `FIELD` is still the checksum of its boxes."""
    return bool(mark) and mark == checksum((box.label, box.corners) for box in boxes)


class Manifests:
    """The entries of some manifests."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._photos: dict[tuple[Path, str], Path] = {}
        self._digests: dict[str, set[str]] = {}
        for path in paths:
            for line in read_bytes(path).splitlines():
                with suppress(ValueError, TypeError):  # a line that a kill cut short
                    self._add(path.parent, Entry(**json.loads(line)))

    def __bool__(self) -> bool:
        return bool(self._photos or self._digests)

    def photos_for(self, folder: Path) -> list[Path]:
        """The photos of the label files in `folder`."""
        photos = (photo for (file, _), photo in self._photos.items() if file.is_relative_to(folder))
        return list(dict.fromkeys(photos))

    def apply(self, raw: RawPhoto) -> None:
        """Set the photo that `raw` was made for, and whether it is still the model's."""
        raw.path = self._photos.get((raw.source, "" if raw.sidecar else raw.reference))
        # By name alone, so that a file that was copied beside its photo is known too.
        if raw.sidecar and (digests := self._digests.get(raw.source.name)):
            unchanged = file_digest(read_bytes(raw.source)) in digests
            raw.by_model = unchanged or (raw.by_model and raw.path is None)

    def _add(self, folder: Path, entry: Entry) -> None:
        file = folder / entry.file
        if entry.digest:
            self._digests.setdefault(file.name, set()).add(entry.digest)
        places = [Path(os.path.normpath(folder / place)) for place in entry.photo]
        # The labels may have been moved to lie beside their photos, or beside copies of them.
        beside = [file.parent / (entry.name or place.name) for place in places[:1]]
        beside = [path for path in beside if path != file]  # a mask may be named like its photo
        present = filter(os.path.isfile, [*beside, *places])
        if photo := next(filterfalse(is_our_picture, present), None):
            self._photos[file, entry.name] = photo
