"""From any format's `Reading` to a `Dataset`: photos paired, boxes upright and classes joined."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detect.core import geometry
from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.errors import counted
from detect.core.folders import without_repeats
from detect.core.instances import Boxes
from detect.formats import frames
from detect.formats.pairing import PhotoIndex, folder_named_by, is_elsewhere
from detect.formats.raw import IGNORED, BoxFrame, RawPhoto, Reading, means_healthy
from detect.formats.splits import assigned_splits
from detect.images import Frame, UnreadablePhotoError, is_photo, read_frame

MAX_BOXES_A_PHOTO = 100_000
_UNKNOWN_SIZE = (1 << 30, 1 << 30)
_MIN_SHARE_ON_PHOTO = 0.5


@dataclass(kw_only=True)
class Assembler:
    """Builds one dataset; the settings are those of `load_dataset`."""

    root: Path
    photo_files: Sequence[Path]
    format: str
    reading: Reading
    unlabelled_healthy: bool = False
    unreviewed: bool = False
    box_frame: BoxFrame | None = None
    need_photos: bool = True
    _notes: list[str] = field(default_factory=list)
    _unreadable: list[str] = field(default_factory=list)
    _absent: set[Path] = field(default_factory=set)
    _embedded_names: dict[Path, str] = field(default_factory=dict)
    _spellings: dict[str, str] = field(default_factory=dict)

    def dataset(self) -> Dataset:
        index = PhotoIndex(self.photo_files)
        paired = self._pair(index)
        bare = [path for path in self.photo_files if path not in paired]
        if self.reading.split_lists and len(paired) + len(bare) > len(self.photo_files):
            index = PhotoIndex([*paired, *bare])  # some photos lie elsewhere, or are absent
        splits = assigned_splits(self.reading, paired, bare, index, self._name)
        if repeats := _repeats(paired, bare, splits):
            paired = {path: raw for path, raw in paired.items() if path not in repeats}
            bare = [path for path in bare if path not in repeats]
        unreviewed = [path for path, raw in paired.items() if raw.by_model and not self.unreviewed]
        unlabelled = self._not_known_healthy(paired)
        left_out = {*unreviewed, *unlabelled}
        labelled = {path: raw for path, raw in paired.items() if path not in left_out}
        if self.unlabelled_healthy and self.format != "folders":
            labelled |= {path: RawPhoto(path, path.name) for path in bare}
            bare = []
        self._spellings = self._class_spellings(labelled.values())
        photo_frames = {
            path: frame for path, raw in labelled.items() if (frame := self._frame(path, raw))
        }
        drawn_in = self._drawn_frames(labelled, photo_frames)
        photos = []
        for path, frame in photo_frames.items():
            raw = labelled[path]
            with self.reading.collecting(raw.source, "" if raw.sidecar else raw.reference):
                boxes = self._boxes(raw, frame, drawn_in.get(path, "upright"))
                # A photo that lost all its boxes is not known to be healthy.
                if raw.boxes and not boxes and any(box.label != IGNORED for box in raw.boxes):
                    unlabelled.append(path)
                    continue
                photo = Photo(
                    name=self._name(path),
                    path=path,
                    size=frame.size,
                    boxes=boxes,
                    split=splits.get(path),
                    diagnosis=raw.diagnosis and self._spellings[class_key(raw.diagnosis)],
                    source=raw.source,
                    coco_ids=raw.coco_ids,
                    by_model=raw.by_model,
                )
                photos.append(photo)
        unlabelled += bare
        self._note(
            unlabelled,
            "without labels left out",
            ". If they are healthy, say so with `unlabelled_healthy`",
        )
        self._note(
            unreviewed,
            "with a model's labels that nobody has reviewed left out",
            ". Review and save them, or take them as they are with `unreviewed`",
        )
        taken = [photo.path for photo in photos if photo.by_model]
        self._note(taken, "with a model's labels that nobody has reviewed")
        return Dataset(
            root=self.root,
            classes=self._classes(photos),
            photos=tuple(photos),
            unlabelled=tuple(unlabelled),
            unreviewed=tuple(unreviewed),
            notes=(*self.reading.notes, *self._notes),
            unreadable=tuple(self._unreadable),
            faults=tuple(dict.fromkeys(self.reading.faults)),
            format=self.format,
        )

    def _note(self, paths: Sequence[Path], what: str, advice: str = "") -> None:
        if paths:
            example = self._name(paths[0])
            self._notes.append(f"{counted(len(paths), 'photo')} {what}, such as {example}{advice}")

    def _name(self, path: Path) -> str:
        if self._embedded_names and path in self._embedded_names:
            return self._embedded_names[path]
        return str(path).removeprefix(str(self.root).rstrip(os.sep) + os.sep).replace(os.sep, "/")

    def _pair(self, index: PhotoIndex) -> dict[Path, RawPhoto]:
        named = {folder_named_by(raw.reference) for raw in self.reading.photos if not raw.sidecar}
        paired: dict[Path, RawPhoto] = {}
        for raw in self.reading.photos:
            with self.reading.collecting(raw.source):
                if not (path := raw.path or self._photo_of(raw, index, named)):
                    continue
                first = paired.setdefault(path, raw)
                if first.precedence != raw.precedence:
                    lower, higher = sorted([first, raw], key=lambda photo: photo.precedence)
                    higher.split = lower.split or higher.split
                    paired[path] = higher
                elif first is not raw and not raw.by_model:
                    self._join(first, raw, path)
        return paired

    def _join(self, first: RawPhoto, second: RawPhoto, path: Path) -> None:
        """Add to `first` what a second entry for its photo says."""
        if first.source == second.source and first.size == second.size and not second.coco_ids:
            if len({folder_named_by(raw.reference) for raw in (first, second)} - {""}) > 1:
                raise ValueError(
                    f"both '{first.reference}' and '{second.reference}' would be "
                    f"{self._name(path)}; one of the two photos was not found"
                )
            first.boxes += second.boxes  # one table spells the name in two ways
        elif [box[:2] for box in first.boxes] != [box[:2] for box in second.boxes]:
            raise ValueError(
                f"{self._name(path)} has other labels in {first.source}; keep one of the two"
            )
        elif first.split and second.split and first.split != second.split:
            if "trainval" not in (first.source.stem + second.source.stem).lower():
                raise ValueError(
                    f"{self._name(path)} is in both {first.split} and {second.split}; "
                    "keep it in one"
                )
            first.split = "val"
        else:  # a table of everything, beside one for each split
            first.split = first.split or second.split

    def _photo_of(self, raw: RawPhoto, index: PhotoIndex, named: Collection[str]) -> Path | None:
        """`named` are the folders in which the labels say that photos lie."""
        if raw.sidecar:
            path = index.find_sidecar(raw.source, raw.reference)
        else:
            path = index.find(raw.reference, raw.source)
            if path and is_elsewhere(raw.reference, path, named):
                path = None
        if raw.embedded and not path:
            beside = raw.source.with_suffix(Path(raw.reference).suffix or ".jpg")
            self._embedded_names[path := raw.embedded()] = self._name(beside)
        if path:
            return path
        stated = raw.source.parent / raw.reference.replace("\\", "/")
        if (not raw.sidecar or ".." in stated.parts) and is_photo(stated) and stated.is_file():
            return Path(os.path.normpath(stated))
        lacks_size = raw.normalised and raw.boxes and not raw.size
        if raw.removed or (raw.by_model and not self.unreviewed and self.photo_files):
            return None
        if self.need_photos or lacks_size or self.format == "yolo":
            raise ValueError(
                f"its photo '{raw.reference or raw.source.stem}' was not found in {self.root}"
            )
        if raw.sidecar:
            path = raw.source.with_suffix(Path(raw.reference).suffix)
        else:
            path = self.root / raw.reference.replace("\\", "/").lstrip("/")
        self._absent.add(path)
        return path

    def _not_known_healthy(self, paired: dict[Path, RawPhoto]) -> list[Path]:
        """Photos without boxes whose labels don't say that they are healthy."""
        tagged = {
            path: raw
            for path, raw in paired.items()
            if raw.tags and not raw.boxes and not any(map(means_healthy, raw.tags))
        }
        tags = ", ".join(sorted({f"'{tag}'" for raw in tagged.values() for tag in raw.tags}))
        if tagged and not any(raw.boxes for raw in paired.values()):
            self.reading.faults.append(
                f"{self.root}: the labels have no boxes, only flags for whole photos ({tags}). "
                "Draw boxes, or sort the photos into a folder for each class to train a classifier"
            )
        else:
            self._note(list(tagged), f"flagged {tags} but without a box, so not taken as healthy")
        return [path for path, raw in paired.items() if raw.removed or path in tagged]

    def _frame(self, path: Path, raw: RawPhoto) -> Frame | None:
        if self._absent and path in self._absent:
            width, height = raw.size or _UNKNOWN_SIZE
            return Frame((round(width) or 1, round(height) or 1))
        try:
            return read_frame(path)
        except UnreadablePhotoError as error:
            self._unreadable.append(str(error))
            return None

    def _drawn_frames(
        self, labelled: dict[Path, RawPhoto], photo_frames: dict[Path, Frame]
    ) -> dict[Path, BoxFrame]:
        """The frame of each photo whose label states a sideways size."""
        boxed = {path: labelled[path] for path in photo_frames if labelled[path].boxes}
        sideways = {
            path: raw for path, raw in boxed.items() if frames.is_sideways(raw, photo_frames[path])
        }
        common = frames.common_frame(sideways.values())
        drawn_in: dict[Path, BoxFrame] = {}
        for path, raw in sideways.items():
            settled = self.box_frame or frames.frame_by_bounds(raw) or common or raw.sideways_frame
            if settled:
                drawn_in[path] = settled
            else:
                self.reading.faults.append(
                    f"{raw.source}: the size of {self._name(path)} is given sideways, and its "
                    "boxes fit both ways. Say how they were drawn: `box_frame` upright, or stored"
                )
        if turned := sum(frame == "stored" for frame in drawn_in.values()):
            self._notes.append(
                f"Boxes on {counted(turned, 'photo')} were drawn sideways "
                "and have been turned upright"
            )
        scaled = [
            path
            for path, raw in boxed.items()
            if raw.size not in (None, photo_frames[path].size)
            and not raw.normalised
            and raw.size != photo_frames[path].stored_size
        ]
        if scaled:
            self._notes.append(
                f"Boxes rescaled on {counted(len(scaled), 'photo')} resized after labelling, "
                f"such as {self._name(scaled[0])}"
            )
        return drawn_in

    def _class_spellings(self, photos: Collection[RawPhoto]) -> dict[str, str]:
        """The commonest spelling of each class, by its key."""
        spellings: dict[str, list[str]] = {}
        labels = Counter(box.label for raw in photos for box in raw.boxes)
        labels.update(raw.diagnosis for raw in photos if raw.diagnosis)
        for name, _ in labels.most_common():
            spellings.setdefault(class_key(name), []).append(name)
        for names in spellings.values():
            if len(names) > 1:
                self._notes.append(f"{', '.join(map(repr, names))} are read as one class")
        return {
            key: unicodedata.normalize("NFC", names[0].strip()).replace("\xa0", " ")
            for key, names in spellings.items()
        }

    def _classes(self, photos: Sequence[Photo]) -> tuple[str, ...]:
        """Those in use, in the order in which the files declare them."""
        used = {label for photo in photos for label in photo.boxes.labels}
        used.update(photo.diagnosis for photo in photos if photo.diagnosis)
        declared = [self._spellings.get(class_key(name), "") for name in self.reading.classes]
        return tuple(name for name in dict.fromkeys([*declared, *sorted(used)]) if name in used)

    def _boxes(self, raw: RawPhoto, frame: Frame, drawn_in: BoxFrame) -> Boxes:
        if len(raw.boxes) > MAX_BOXES_A_PHOTO:
            raise ValueError(f"more than the limit of {MAX_BOXES_A_PHOTO:,} boxes on one photo")
        labels = [self._spellings[class_key(box.label)] for box in raw.boxes]
        if "" in labels:
            raise ValueError(f"the box at {raw.boxes[labels.index('')].place} has no class")
        boxes = frames.upright_boxes(raw, frame, drawn_in, labels)
        width, height = frame.size
        if not all(
            0 <= left < right <= width and 0 <= top < bottom <= height
            for left, top, right, bottom in boxes.xyxy.tolist()
        ):
            boxes = self._cut_to_photo(raw, boxes, frame)
        return self._with_ignored_regions(boxes) if IGNORED in labels else boxes

    def _cut_to_photo(self, raw: RawPhoto, boxes: Boxes, frame: Frame) -> Boxes:
        corners = geometry.clipped(boxes.xyxy, frame.size)
        areas = geometry.area(corners)
        shares = areas / geometry.area(boxes.xyxy).clip(1e-9)
        for row in np.flatnonzero(shares < _MIN_SHARE_ON_PHOTO):
            trouble = "has no area on the photo, and is left out"
            if shares[row]:
                trouble = f"lies mostly off the photo ({1 - shares[row]:.0%}), and is cut to it"
            self._notes.append(f"{raw.source}, {raw.boxes[row].place}: the box {trouble}")
        is_stated = [bool(box.area) for box in raw.boxes]
        return boxes.replace(xyxy=corners, areas=np.where(is_stated, boxes.areas, areas))[areas > 0]

    def _with_ignored_regions(self, boxes: Boxes) -> Boxes:
        """An ignored region becomes a crowd of each class, on which no detection counts."""
        regions = boxes.of_classes([IGNORED])
        crowds = [
            regions.replace(labels=[name] * len(regions), crowd=[True] * len(regions))
            for name in self._spellings.values()
            if name not in ("", IGNORED)
        ]
        return Boxes.concatenate([boxes.without_classes([IGNORED]), *crowds])


def _repeats(
    labelled: Collection[Path], bare: Sequence[Path], splits: Mapping[Path, str | None]
) -> set[Path]:
    """Further links to a photo. Labelled ones in different splits stay, and are found as copies."""
    by_file: dict[int, list[Path]] = {}
    for path in (*labelled, *bare):
        with suppress(OSError):
            by_file.setdefault(os.stat(path).st_ino, []).append(path)
    repeats = set()
    for paths in (paths for paths in by_file.values() if len(paths) > 1):
        wanted = [path for path in paths if path in labelled] or paths
        covered = set(map(os.path.realpath, wanted))
        repeats |= {path for path in paths if os.path.realpath(path) in covered}
        for split in {splits.get(path) for path in wanted}:
            repeats -= {*without_repeats([path for path in wanted if splits.get(path) == split])}
    return repeats
