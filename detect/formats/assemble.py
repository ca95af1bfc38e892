"""From any format's `Reading` to a `Dataset`: photos paired, boxes upright, classes joined and splits assigned."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detect.core import geometry
from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.errors import counted
from detect.core.instances import Boxes
from detect.formats import frames
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.raw import BoxFrame, RawPhoto, Reading, split_of_folder
from detect.images import Frame, UnreadablePhotoError, read_frame

MAX_BOXES_A_PHOTO = 100_000
_UNKNOWN_SIZE = (1 << 30, 1 << 30)


@dataclass
class Assembler:
    """Builds one dataset. With `need_photos` off, labels stand for photos that aren't there, as scoring allows."""

    root: Path
    photo_files: Sequence[Path]
    format: str
    reading: Reading
    unlabelled_healthy: bool = False
    box_frame: BoxFrame | None = None
    need_photos: bool = True
    masks: Collection[Path] = ()
    notes: list[str] = field(default_factory=list)
    _unreadable: list[str] = field(default_factory=list)
    _dropped_boxes: list[str] = field(default_factory=list)
    _absent: set[Path] = field(default_factory=set)

    def dataset(self) -> Dataset:
        labelled = self._pair()
        unlabelled = [
            path for path in self.photo_files if path not in labelled and path not in self.masks
        ]
        splits = self._splits(labelled, unlabelled)
        if self.unlabelled_healthy and self.format != "folders":
            labelled |= {path: RawPhoto(path, path.name) for path in unlabelled}
            unlabelled = []
        photo_frames = {
            path: frame for path, raw in labelled.items() if (frame := self._frame(path, raw))
        }
        drawn_in = self._drawn_frames(labelled, photo_frames)
        spelling = self._class_spellings()
        photos = []
        for path, frame in photo_frames.items():
            raw = labelled[path]
            with self.reading.collecting(raw.source, "" if raw.sidecar else raw.reference):
                boxes = self._boxes(raw, frame, drawn_in.get(path, "upright"), spelling)
                # A photo that lost all its boxes is not known to be healthy.
                if boxes or not raw.boxes:
                    diagnosis = raw.diagnosis and spelling[class_key(raw.diagnosis)]
                    photos.append(
                        Photo(
                            self._name(path),
                            path,
                            frame.size,
                            boxes,
                            splits.get(path),
                            None,
                            diagnosis,
                            raw.source,
                            raw.coco_ids,
                            raw.by_model,
                        )
                    )
                else:
                    unlabelled.append(path)
        self.notes += (
            f"{place}: the box has no area on the photo, and is left out"
            for place in self._dropped_boxes
        )
        if unlabelled:
            self.notes.append(
                f"{counted(len(unlabelled), 'photo')} without labels left out, such as {self._name(unlabelled[0])}. "
                "If they are healthy, say so with --unlabelled-healthy"
            )
        if unchecked := [raw.source for raw in labelled.values() if raw.by_model]:
            self.notes.append(
                f"{counted(len(unchecked), 'photo')} with a model's labels that nobody has verified, such as "
                + self._name(unchecked[0])
            )
        used = {label for photo in photos for label in photo.classes}
        declared = [spelling.get(class_key(name)) for name in self.reading.classes]
        classes = tuple(
            name for name in dict.fromkeys([*declared, *sorted(used)]) if name and name in used
        )
        return Dataset(
            self.root,
            classes,
            tuple(photos),
            tuple(unlabelled),
            (*self.reading.notes, *self.notes),
            tuple(self._unreadable),
            tuple(dict.fromkeys(self.reading.faults)),
            self.format,
        )

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(str(self.root).rstrip(os.sep) + os.sep).replace(os.sep, "/")

    def _pair(self) -> dict[Path, RawPhoto]:
        index = PhotoIndex(self.photo_files)
        paired: dict[Path, RawPhoto] = {}
        for raw in self.reading.photos:
            with self.reading.collecting(raw.source):
                path = self._photo_of(raw, index)
                first = paired.setdefault(path, raw)
                if first is raw:
                    continue
                if first.source == raw.source and first.size == raw.size and not raw.coco_ids:
                    first.boxes += raw.boxes  # one table spells the name in two ways
                elif [box[:2] for box in first.boxes] != [box[:2] for box in raw.boxes]:
                    raise ValueError(
                        f"{self._name(path)} has other labels in {first.source}; keep one of the two"
                    )
                elif first.split and raw.split and first.split != raw.split:
                    if "trainval" not in (first.source.stem + raw.source.stem).lower():
                        raise ValueError(
                            f"{self._name(path)} is in both {first.split} and {raw.split}; keep it in one"
                        )
                    first.split = "val"
                else:  # a table of everything, beside one for each split
                    first.split = first.split or raw.split
        return paired

    def _photo_of(self, raw: RawPhoto, index: PhotoIndex) -> Path:
        path = (
            index.find_sidecar(raw.source, raw.reference)
            if raw.sidecar
            else index.find(raw.reference, raw.source)
        )
        if (
            path is None
            and not raw.sidecar
            and os.path.isfile(stated := raw.source.parent / raw.reference)
        ):
            path = Path(os.path.normpath(stated))
        if path is not None:
            return path
        if (
            self.need_photos
            or (raw.normalised and raw.boxes and not raw.size)
            or self.format == "yolo"
        ):
            raise ValueError(
                f"its photo '{raw.reference or raw.source.stem}' was not found in {self.root}"
            )
        path = (
            raw.source.with_suffix(Path(raw.reference).suffix)
            if raw.sidecar
            else self.root / raw.reference.replace("\\", "/").lstrip("/")
        )
        self._absent.add(path)
        return path

    def _frame(self, path: Path, raw: RawPhoto) -> Frame | None:
        if path in self._absent:
            return Frame(
                (round(raw.size[0]) or 1, round(raw.size[1]) or 1) if raw.size else _UNKNOWN_SIZE
            )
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
            if (
                settled := self.box_frame
                or frames.frame_by_bounds(raw)
                or common
                or raw.sideways_frame
            ):
                drawn_in[path] = settled
            else:
                self.reading.faults.append(
                    f"{raw.source}: the size of {self._name(path)} is given sideways, and its boxes fit both ways. "
                    "Say how they were drawn: --box-frame upright, or --box-frame stored"
                )
        if turned := sum(frame == "stored" for frame in drawn_in.values()):
            self.notes.append(
                f"Boxes on {counted(turned, 'photo')} were drawn sideways and have been turned upright"
            )
        scaled = [
            path
            for path, raw in boxed.items()
            if raw.size
            and not raw.normalised
            and raw.size not in (photo_frames[path].size, photo_frames[path].stored_size)
        ]
        if scaled:
            self.notes.append(
                f"Boxes rescaled on {counted(len(scaled), 'photo')} resized after labelling, such as "
                + self._name(scaled[0])
            )
        return drawn_in

    def _class_spellings(self) -> dict[str, str]:
        """The commonest spelling of each class, by its key."""
        spellings: dict[str, list[str]] = {}
        labels = Counter(box.label for raw in self.reading.photos for box in raw.boxes)
        labels.update(raw.diagnosis for raw in self.reading.photos if raw.diagnosis)
        for name, _ in labels.most_common():
            spellings.setdefault(class_key(name), []).append(name)
        for names in spellings.values():
            if len(names) > 1:
                self.notes.append(f"{', '.join(map(repr, names))} are read as one class")
        return {key: names[0].strip() for key, names in spellings.items()}

    def _boxes(
        self, raw: RawPhoto, frame: Frame, drawn_in: BoxFrame, spelling: dict[str, str]
    ) -> Boxes:
        if len(raw.boxes) > MAX_BOXES_A_PHOTO:
            raise ValueError(f"more than the limit of {MAX_BOXES_A_PHOTO:,} boxes on one photo")
        for box in raw.boxes:
            if not class_key(box.label):
                raise ValueError(f"the box at {box.place} has no class")
        labels = [spelling[class_key(box.label)] for box in raw.boxes]
        boxes = frames.upright_boxes(raw, frame, drawn_in, labels)
        corners = geometry.clipped(boxes.xyxy, frame.size)
        areas = geometry.area(corners)
        if areas.all() and (corners == boxes.xyxy).all():
            return boxes
        self._dropped_boxes += (
            f"{raw.source}, {box.place}"
            for box, area in zip(raw.boxes, areas, strict=True)
            if not area
        )
        stated = [bool(box.area) for box in raw.boxes]
        return boxes.replace(xyxy=corners, areas=np.where(stated, boxes.areas, areas))[areas > 0]

    def _splits(
        self, labelled: dict[Path, RawPhoto], unlabelled: Sequence[Path]
    ) -> dict[Path, str | None]:
        """Each photo's split: from a list, else from its label file's name, else from its folder."""
        by_folder: dict[str, str | None] = {}

        def folder_split(path: Path) -> str | None:
            if (folder := str(path).rpartition(os.sep)[0]) not in by_folder:
                names = reversed(self._name(path).split("/")[:-1])
                by_folder[folder] = next(filter(None, map(split_of_folder, names)), None)
            return by_folder[folder]

        splits = {path: folder_split(path) for path in unlabelled}
        splits |= {
            path: raw.split or folder_split(path) or folder_split(raw.source)
            for path, raw in labelled.items()
        }
        index = PhotoIndex(splits) if self.reading.split_lists else PhotoIndex([])
        listed_in: dict[Path, tuple[str, Path]] = {}
        for split, source, names in self.reading.split_lists:
            for name in filter(str.strip, names):
                try:
                    path = index.find(name, source)
                except AmbiguousPhotoError as error:
                    self.reading.faults.append(f"{source}: {error}")
                    continue
                if path is None:
                    self.reading.faults.append(
                        f"{source}: lists '{name}', which was not found in {self.root}"
                    )
                    continue
                earlier, earlier_source = listed_in.get(path, (split, source))
                refines = earlier_source.stem == "trainval" and split == "val"
                if (earlier == "train") != (split == "train") and not refines:
                    self.reading.faults.append(
                        f"{source}: '{name}' is also in {earlier_source}; keep it in one split"
                    )
                elif (
                    earlier != "test" or path not in listed_in
                ):  # listed for both val and test, it stays unseen
                    splits[path], listed_in[path] = split, (split, source)
        return splits
