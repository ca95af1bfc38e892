"""The photos that the annotator shows, and their labels as they are on the disk."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import filelock

from detect.core import geometry
from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError, WriteError
from detect.core.folders import walk_files
from detect.core.text import read_bytes
from detect.formats import voc, voc_outlines
from detect.formats.pairing import PHOTO_FOLDER
from detect.formats.voc_editing import (
    Labels,
    edited_boxes,
    put_aside,
    read_labels,
    read_voc,
    write_labels,
)
from detect.images import UnreadablePhotoError, is_photo
from detect.web import records
from detect.web.label_files import LabelFiles
from detect.web.originals import Originals, dataset_around, may_hold_labels
from detect.web.records import Review

State = Literal["unlabelled", "model", "healthy", "boxed", "verified", "broken"]
_SCAN_SHARE = 0.05  # of the time, at most, goes into looking for other tools' changes


class Sheet(Labels, Review):
    """All that the page edits of one photo. `version` changes with any change to its files."""

    version: str = ""


@dataclass(frozen=True)
class Summary:
    """A photo's row in the list. `evidence` is what it was made from, and `stamp` when."""

    state: State
    classes: tuple[str, ...]
    evidence: object
    stamp: int


class ChangedMeanwhileError(LesionError):
    """The labels are no longer those that the edit started from."""


class Workspace:
    """Photos go by a key, which stays the same whatever else the folder gains or loses.

    `labels` is labelImg's save folder. Stamps count up, also from one start to the next.
    """

    def __init__(self, root: Path, labels: Path | None = None) -> None:
        if not root.is_dir():
            raise LesionError(f"{root}: not a folder of photos")
        self.root = root = Path(os.path.abspath(root))
        if labels is None and PHOTO_FOLDER.fullmatch(root.name):
            beside = map(root.with_name, ("Annotations", "annotations"))
            labels = next(filter(Path.is_dir, beside), None)
        self._folder = labels and Path(os.path.abspath(labels))
        self._home = self._folder or root
        self.key = _digest(os.fsencode(root))
        self.records = self._home / records.FOLDER
        self.summaries: dict[str, Summary] = {}
        self.photos: dict[str, Path] = {}
        self._stamps = count(time.time_ns() // 1000)
        self.photos_stamp = 0
        self._listed: object = None
        self._other_labels: object = None
        self._next_scan = 0.0
        self._turn = threading.RLock()
        self._lock = filelock.FileLock(self._home / ".lesion-annotate.lock", timeout=10)
        self._list_files()
        if not self.photos:
            raise LesionError(f"{root}: holds no photos")

    @property
    def names(self) -> dict[str, str]:
        files = self._files
        return {key: files.names[path] for key, path in self.photos.items() if path in files.names}

    def classes_in_use(self) -> list[str]:
        summaries = list(self.summaries.values())
        return list(dict.fromkeys(name for summary in summaries for name in summary.classes))

    def label_file(self, key: str) -> Path:
        return self._files.of(self.photos[key])

    def read(self, key: str) -> Sheet:
        path = self.label_file(key)
        version = self._version(path)  # before the content, so that it is never the newer
        review = Review.load(Review.path_for(path))
        return Sheet(**dict(self._labels(key)), **dict(review), version=version)

    def write(self, key: str, sheet: Sheet) -> str:
        """Save `sheet` if the files are still at its version, and return the new one."""
        with self.turn_to_save():
            path, stored = self.label_file(key), self.read(key)
            if stored.version != sheet.version:
                raise ChangedMeanwhileError(f"{path}: was changed in another tab or tool")
            if any(getattr(sheet, name) != getattr(stored, name) for name in Review.model_fields):
                Review.model_validate(dict(sheet)).save(Review.path_for(path))
            edited = Labels.model_fields.keys() - {"size"}
            if any(getattr(sheet, name) != getattr(stored, name) for name in edited):
                if self.originals.photos:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    (path.parent / voc.EDITS_MARK).touch()
                try:
                    write_labels(self.photos[key], path, sheet)
                except ValueError as error:
                    raise LesionError(f"{path}: {error}") from error
            self._summarise(key, anew=True)
            return self._version(path)

    def scan(self, *, at_once: bool = False) -> int:
        """Take in other tools' changes, unless that was just done. Returns the present stamp."""
        with self._turn:
            if at_once or time.monotonic() >= self._next_scan:
                started, is_first = time.thread_time(), not self.summaries
                self._list_files()
                for key in self.photos:
                    self._summarise(key)
                took = 0 if is_first else time.thread_time() - started
                self._next_scan = time.monotonic() + took / _SCAN_SHARE
            return next(self._stamps)

    def dataset(self) -> Dataset:
        """What people have labelled. Unverified pre-labels would teach a model its own mistakes."""
        self.scan(at_once=True)
        photos, spellings, names = [], dict[str, str](), self.names
        for key, summary in list(self.summaries.items()):
            if summary.state not in ("boxed", "healthy", "verified"):
                continue
            with suppress(UnreadablePhotoError):
                labels = self._labels(key)
                boxes = labels.instances().clipped(labels.size)
                boxes = boxes[geometry.area(boxes.xyxy) > 0]
                joined = [spellings.setdefault(class_key(name), name) for name in boxes.labels]
                photo = Photo(
                    name=names[key],
                    path=self.photos[key],
                    size=labels.size,
                    boxes=boxes.replace(labels=joined),
                    split="train",
                )
                photos.append(photo)
        return Dataset(self.root, tuple(spellings.values()), tuple(photos), format="voc")

    @contextmanager
    def turn_to_save(self) -> Iterator[None]:
        """No other thread or annotator may come between reading a file and replacing it."""
        try:
            self._home.mkdir(parents=True, exist_ok=True)
            with self._turn, self._lock:
                yield
        except OSError as error:
            raise WriteError(self._home, error, "; `labels` saves elsewhere") from error

    def _original(self, key: str) -> Photo | None:
        """The photo's labels in another format, unless it has been edited here."""
        original, path = self.originals.photos.get(self.photos[key]), self.label_file(key)
        return original if original and not (path.exists() or put_aside(path).exists()) else None

    def _labels(self, key: str) -> Labels:
        if not (original := self._original(key)):
            return read_labels(self.photos[key], self.label_file(key))
        return Labels(
            boxes=edited_boxes(original.boxes),
            healthy=not original.boxes,
            by_model=original.by_model,
            size=original.size,
        )

    def _version(self, label_file: Path) -> str:
        """Empty while the photo has no files."""
        beside = (voc_outlines.path_for, Review.path_for, put_aside)
        paths = [label_file, *(path_for(label_file) for path_for in beside)]
        parts = [
            path.name.encode(errors="replace") + read_bytes(path) for path in paths if path.exists()
        ]
        return _digest(b"".join(parts)) if parts else ""

    def _list_files(self) -> None:
        files = list(walk_files(self.root))
        saved = files if self._folder is None else []
        if self._folder and self._folder.is_dir():
            saved = list(walk_files(self._folder))
        pictures = list(filter(is_photo, files))
        xml_files = [path for path in saved if path.name.lower().endswith(".xml")]
        if (pictures, xml_files) != self._listed:
            self._listed = pictures, xml_files
            self._files = LabelFiles(self.root, pictures, self._folder, xml_files)
            photos = {_digest(os.fsencode(path)): path for path in self._files.names}
            if photos != self.photos:
                self.photos, self.photos_stamp = photos, next(self._stamps)
                self.summaries = {key: row for key, row in self.summaries.items() if key in photos}
        others = [*filter(may_hold_labels, files), *self._files.unpaired, *self._files.masks]
        if (evidence := list(map(_evidence, others))) != self._other_labels:
            self._other_labels = evidence
            self.originals = Originals(dataset_around(self.root) or (self.root if others else None))

    def _summarise(self, key: str, *, anew: bool = False) -> None:
        original = self._original(key)
        evidence = original or _evidence(self.label_file(key))
        if not anew and key in self.summaries and self.summaries[key].evidence == evidence:
            return
        state: State = "unlabelled"
        names: list[str] = []
        if original:
            names = list(original.boxes.labels)
            state = "model" if original.by_model else "boxed" if names else "healthy"
        elif evidence:
            state, names = _state_of(self.label_file(key))
        classes = tuple(dict.fromkeys(names))
        self.summaries[key] = Summary(state, classes, evidence, next(self._stamps))


def _state_of(path: Path) -> tuple[State, list[str]]:
    try:
        root = read_voc(path)
    except LesionError, OSError:
        return "broken", []
    names = [(name.text or "").strip() or "?" for name in root.iterfind("object/name")]
    if root.get("verified") == "yes":
        return "verified", names
    return "model" if voc.is_model_labelled(root) else "boxed" if names else "healthy", names


def _evidence(path: Path) -> tuple[int, int] | None:
    """Changes when the file does; None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=10).hexdigest()
