"""`Dataset`: class names and photo records, without pixels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from detect.core.classes import organs_among
from detect.core.errors import LesionError, counted
from detect.core.geometry import Size
from detect.core.instances import Boxes

EXPECTED_LABELS = (
    "Pascal VOC XML, COCO JSON, YOLO text files, a CSV, or another format in docs/data.md"
)
SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "development"], "val"),
    **dict.fromkeys(["eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
}


def split_named(word: str) -> str | None:
    """`train`, `val` or `test` for any usual spelling of it, else None."""
    return _SPLIT_SPELLINGS.get(re.sub(r"[-_\s]", "", word.lower()))


@dataclass(frozen=True)
class CocoIds:
    """How a COCO file numbered a photo and the classes; result lists have only those numbers."""

    image: str
    classes: Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Photo:
    """A labelled photo.

    Attributes:
        name: its path below the dataset's folder.
        size: its upright width and height.
        group: such as its leaf or plot.
        diagnosis: the class of the whole photo, in class folders.
        source: its label file.
        by_model: its boxes are a pre-label that nobody has reviewed.
    """

    name: str
    path: Path
    size: Size
    boxes: Boxes
    split: str | None = None
    group: str | None = None
    diagnosis: str | None = None
    source: Path | None = field(default=None, repr=False)
    coco_ids: CocoIds | None = field(default=None, repr=False)
    by_model: bool = field(default=False, repr=False)

    @property
    def classes(self) -> set[str]:
        """The classes that the photo shows, organs too, but not those of ignored regions."""
        return {self.diagnosis} if self.diagnosis else set(self.boxes.labels[~self.boxes.crowd])


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos. One without lesions is healthy.

    Attributes:
        unlabelled: photos without any label, which are left out.
        notes: what the reader adjusted or left out.
        unreadable: why each damaged photo was skipped.
        faults: errors in the labels; only `check` goes on despite these.
        named_organs: organ classes besides `leaf` and `fruit`.
        unreviewed: photos whose pre-labels nobody has reviewed, which are left out.
    """

    root: Path
    classes: tuple[str, ...]
    photos: tuple[Photo, ...] = field(repr=False)
    unlabelled: tuple[Path, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    unreadable: tuple[str, ...] = field(default=(), repr=False)
    faults: tuple[str, ...] = field(default=(), repr=False)
    format: str = ""
    named_organs: tuple[str, ...] = ()
    unreviewed: tuple[Path, ...] = field(default=(), repr=False)

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that hold a photo."""
        present = {photo.split for photo in self.photos}
        return tuple(split for split in SPLITS if split in present)

    @property
    def organs(self) -> tuple[str, ...]:
        """The classes that are parts of a plant, and no lesions."""
        return () if self.has_diagnoses else organs_among(self.classes, self.named_organs)

    @property
    def healthy_photos(self) -> list[Photo]:
        """Those without a lesion. Organs don't make a photo diseased."""
        organs = set(self.organs)
        return [photo for photo in self.photos if photo.classes <= organs]

    @property
    def has_outlines(self) -> bool:
        return any(photo.boxes.outlined.any() for photo in self.photos)

    @property
    def has_diagnoses(self) -> bool:
        """Whether each photo has one class, and no boxes."""
        return self.format == "folders"

    def require_diagnoses(self) -> None:
        if not self.has_diagnoses:
            raise LesionError(
                f"{self.root}: has boxes ({self.format}), "
                "but a classifier needs a folder for each class"
            )

    def require_boxes(self) -> None:
        if self.has_diagnoses:
            raise LesionError(
                f"{self.root}: no labels found, only folders of photos. "
                f"This needs boxes: {EXPECTED_LABELS}"
            )

    def with_photos(self, photos: Iterable[Photo]) -> Dataset:
        return replace(self, photos=tuple(photos))

    def split(self, name: str) -> Dataset:
        """The photos of `train`, `val` or `test`, or of `all`."""
        if name == "all":
            return self
        if (split := split_named(name)) not in self.splits:
            raise LesionError(
                f"{self.root}: no split '{name}'; it has: {', '.join([*self.splits, 'all'])}"
            )
        return self.with_photos(photo for photo in self.photos if photo.split == split)

    def summary(self) -> str:
        per_split = Counter(photo.split for photo in self.photos)
        details = [f"{per_split[split]:,} {split}" for split in self.splits]
        if self.splits and per_split[None]:
            details.append(f"{per_split[None]:,} in no split")
        classes = counted(len(self.classes), "class")
        if self.has_diagnoses:
            return ", ".join([counted(len(self), "photo"), *details, classes])
        details.append(f"{len(self.healthy_photos):,} healthy")
        boxes = sum(len(photo.boxes) - int(photo.boxes.crowd.sum()) for photo in self.photos)
        photos = f"{counted(len(self), 'photo')} ({', '.join(details)})"
        return f"{photos}, {counted(boxes, 'box')}, {classes}"
