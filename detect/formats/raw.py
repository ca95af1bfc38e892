"""What a format's reader hands over: labels as the file states them, unpaired and unchecked."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from detect.core.dataset import CocoIds, split_named
from detect.core.errors import LesionError
from detect.core.outline import Outline

BoxFrame = Literal["upright", "stored"]
Corners = tuple[float, float, float, float]
IGNORED = "__ignore__"  # LabelMe's name for a region that counts for no class
_HEALTHY = re.compile(
    r"(?i).*(?<![a-z])healthy.*|no[ _-]?(disease|lesions?|symptoms?)|normal|negative|_?background_?"
)


class RawBox(NamedTuple):
    """One entry of a label file, in that file's frame and units. `Boxes` are made from these."""

    corners: Corners
    label: str
    place: str  # where in the file, for messages: "line 12"
    difficult: bool = False
    crowd: bool = False
    area: float | None = None
    outline: Outline | None = None


class Origin(IntEnum):
    """Where a photo has labels of several origins, the highest counts."""

    DETECTIONS = 0  # a table of `predict`, which counts only where the user names it
    PRELABELS = 1
    USER = 2
    EDITS = 3


@dataclass
class RawPhoto:
    """The labels of one photo, read from the file `source`.

    Attributes:
        reference: the photo's name as the file gives it; may be stale or empty.
        sidecar: `source` is named after its photo.
        normalised: coordinates are fractions of the photo's sides.
        sideways_frame: how this file's tool drew on photos whose size it gives sideways.
        by_model: a pre-label that nobody has reviewed.
        tags: what the file says of the whole photo, such as LabelMe's flags.
        embedded: the file holds the photo too; this stores it, and returns its path.
        path: the photo, where it is known without a search.
        removed: the annotator took the photo's last box away, so it is unlabelled.
    """

    source: Path
    reference: str
    boxes: list[RawBox] = field(default_factory=list)
    size: tuple[float, float] | None = None
    sidecar: bool = False
    normalised: bool = False
    sideways_frame: BoxFrame | None = None
    split: str | None = None
    by_model: bool = False
    diagnosis: str | None = None
    coco_ids: CocoIds | None = None
    tags: Sequence[str] = ()
    embedded: Callable[[], Path] | None = None
    path: Path | None = None
    removed: bool = False
    origin: Origin = Origin.USER

    @property
    def precedence(self) -> int:
        return 0 if self.by_model else self.origin


class SplitList(NamedTuple):
    split: str
    source: Path
    names: list[str]


@dataclass
class Reading:
    """All that one format's reader found. Faults are collected, to be shown all at once."""

    photos: list[RawPhoto] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    split_lists: list[SplitList] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_outlines(self) -> bool:
        return any(box.outline for photo in self.photos for box in photo.boxes)

    def extend(self, other: Reading) -> None:
        self.photos += other.photos
        self.classes += other.classes
        self.faults += other.faults
        self.notes += other.notes

    def collecting(self, path: Path, place: str = "") -> _Collecting:
        """A context that records an error as a fault at `place` in `path`, and goes on."""
        return _Collecting(self.faults, path, place)


class _Collecting(NamedTuple):
    faults: list[str]
    path: Path
    place: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if error is None:
            return False
        where = f"{self.path}, {self.place}" if self.place else self.path
        if isinstance(error, LesionError):
            self.faults.append(str(error))
        elif isinstance(error, KeyError):
            self.faults.append(f"{where}: {error} is missing")
        elif isinstance(error, ValueError):
            self.faults.append(f"{where}: {error}")
        elif isinstance(
            error, TypeError | AttributeError | IndexError | OverflowError | RecursionError
        ):
            self.faults.append(f"{where}: not laid out as this format should be ({error})")
        else:
            return False
        return True


def number(value: object) -> float:
    """A finite number, written with a decimal point or a decimal comma."""
    try:
        parsed = float(value)  # type: ignore[arg-type]
    except ValueError, TypeError, OverflowError:
        text = str(value or "").strip()
        if not re.fullmatch(r"-?\d*,\d+([eE][-+]?\d+)?", text):
            raise ValueError(
                f"'{text}' is not a number" if text else "a number is missing"
            ) from None
        parsed = float(text.replace(",", "."))
    if not math.isfinite(parsed):
        raise ValueError(f"'{value}' is not a finite number")
    return parsed


def four_numbers(*texts: str, parse: Callable[[str], float] = number) -> Corners:
    """A box's numbers. Most are whole, which is quickly seen and leaves nothing to check."""
    first, second, third, fourth = texts
    try:
        return float(int(first)), float(int(second)), float(int(third)), float(int(fourth))
    except ValueError, TypeError, OverflowError:
        return parse(first), parse(second), parse(third), parse(fourth)


def label(value: object) -> str:
    """A class name from JSON, where it may be a number or null."""
    return "" if value is None else str(value)


def is_set(flag: object) -> bool:
    """A flag, in any of the ways that tools write one."""
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def means_healthy(name: str) -> bool:
    return bool(_HEALTHY.fullmatch(name.strip()))


def stated_splits(words: Collection[str], path: Path, reading: Reading) -> dict[str, str | None]:
    """The split for each of the words that a file has for them. Unknown ones are reported."""
    splits = {word: split_named(word) for word in words}
    evaluation = {word for word in words if word.lower().startswith("eval")}
    # `eval` is the test where another word already means validation.
    if {splits[word] for word in splits.keys() - evaluation} & {"val", "test"} == {"val"}:
        splits |= {word: "test" for word in evaluation if splits[word]}
    if unknown := [word for word in words if not splits[word] and word not in ("", "default")]:
        reading.notes.append(
            f"{path}: the splits {', '.join(map(repr, sorted(unknown)[:10]))} are none of train, "
            "val and test, so their photos are in no split"
        )
    return splits


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """The photo size that a file states; None where it is missing or 0."""
    if not (width and height):
        return None
    size = number(width), number(height)
    return size if min(size) > 0 else None


@lru_cache(maxsize=1024)
def split_in_name(name: str) -> str | None:
    """The one split that a name such as `train_labels` or `instances_val2017` speaks of."""
    found = {split_named(word) for word in re.findall(r"[A-Za-z]+", name)} - {None}
    return found.pop() if len(found) == 1 else None


@lru_cache(maxsize=1024)
def split_of_folder(name: str) -> str | None:
    """The split of a folder such as `valid`, `val2017` or `train_images`; not `test plot 3`."""
    kind = r"[-_ ]?(20\d\d|images?|imgs?|labels?|masks?|annotations?|set|data)[-_ ]?"
    return split_named(re.sub(kind, "", name.lower()))
