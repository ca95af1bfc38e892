"""What a dataset holds, and all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.errors import counted
from detect.data.duplicates import Hashes, copy_groups, roboflow_original
from detect.formats.messages import grouped

Severity = Literal["error", "warning"]
NO_SPLIT = "unsplit"
_DOUBLED_IOU = 0.9


@dataclass(frozen=True)
class Problem:
    """An error would stop training or falsify scores; a warning is worth a look.

    Many of one kind are one problem, whose `message` shows the first few of its `cases`.
    """

    severity: Severity
    message: str
    cases: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClassSummary:
    name: str
    photos: dict[str, int]  # by split
    boxes: dict[str, int]
    box_sides: tuple[float, ...]  # the smallest, median and largest square root of an area


@dataclass(frozen=True)
class Suspect:
    """A place where a model confidently disagrees with the labels."""

    kind: Literal["missed", "mislabelled"]
    photo: str
    box: tuple[float, ...]
    detected: str
    labelled: str | None
    score: float


@dataclass(frozen=True)
class Check:
    """`duplicates` holds groups of photo names, and `suspects` is ranked, likeliest first."""

    dataset: Dataset = field(repr=False)
    photos: dict[str, int]  # by split
    healthy: dict[str, int]
    photo_sizes: dict[str, int]
    classes: tuple[ClassSummary, ...]
    problems: tuple[Problem, ...]
    duplicates: tuple[tuple[str, ...], ...]
    suspects: tuple[Suspect, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(problem.severity != "error" for problem in self.problems)

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "format": self.dataset.format,
            "photos": self.photos,
            "healthy": self.healthy,
            "unlabelled": len(self.dataset.unlabelled),
            "unreviewed": len(self.dataset.unreviewed),
            "photo_sizes": self.photo_sizes,
            "duplicates": self.duplicates,
            **{
                name: list(map(asdict, getattr(self, name)))
                for name in ("classes", "problems", "suspects")
            },
        }


def check_dataset(dataset: Dataset, hashes: Hashes) -> Check:
    groups = copy_groups(hashes, [roboflow_original(photo) for photo in dataset.photos])
    members = defaultdict(list)
    for photo, group in zip(dataset.photos, groups.tolist(), strict=True):
        members[group].append(photo)
    leaks = [photos for photos in members.values() if _span_splits(photos)]
    # Roboflow's variants of a photo are meant to lie together in one split.
    repeats = [
        photos
        for photos in members.values()
        if not _span_splits(photos)
        and len({roboflow_original(photo) or photo.name for photo in photos}) > 1
    ]
    classes = _class_summaries(dataset)
    errors = [
        *dataset.faults,
        *dataset.unreadable,
        *(f"Copies of one photo in different splits: {_listed(photos)}" for photos in leaks),
    ]
    warnings = [
        *(f"Copies of one photo: {_listed(photos)}" for photos in repeats),
        *dataset.notes,
        *_doubled_boxes(dataset),
        *_thin_classes(dataset, classes),
    ]
    sizes = Counter("{}x{}".format(*photo.size) for photo in dataset.photos)
    return Check(
        dataset=dataset,
        photos=_by_split(dataset, Counter(map(_split, dataset.photos))),
        healthy=_by_split(dataset, Counter(map(_split, dataset.healthy_photos))),
        photo_sizes=dict(sizes.most_common()),
        classes=classes,
        problems=(*_problems("error", errors), *_problems("warning", warnings)),
        duplicates=tuple(tuple(photo.name for photo in photos) for photos in (*leaks, *repeats)),
    )


def box_sides(dataset: Dataset) -> dict[str, list[float]]:
    """The square root of each box's area, by class."""
    sides: dict[str, list[float]] = {name: [] for name in dataset.classes}
    for photo in dataset.photos:
        wanted = ~photo.boxes.crowd
        roots = np.sqrt(geometry.area(photo.boxes.xyxy[wanted])).tolist()
        for label, side in zip(photo.boxes.labels[wanted], roots, strict=True):
            sides[label].append(side)
    return sides


def _problems(severity: Severity, messages: Iterable[str]) -> Iterator[Problem]:
    for group in grouped(messages):
        yield Problem(severity, group.text, cases=group.messages if len(group.messages) > 1 else ())


def _split(photo: Photo) -> str:
    return photo.split or NO_SPLIT


def _by_split(dataset: Dataset, counts: Mapping[str, int]) -> dict[str, int]:
    unsplit = [NO_SPLIT] if any(photo.split is None for photo in dataset.photos) else []
    return {split: counts.get(split, 0) for split in (*dataset.splits, *unsplit)}


def _class_summaries(dataset: Dataset) -> tuple[ClassSummary, ...]:
    photos = Counter((name, _split(photo)) for photo in dataset.photos for name in photo.classes)
    boxes = Counter(
        (name, _split(photo))
        for photo in dataset.photos
        for name in photo.boxes.labels[~photo.boxes.crowd]
    )
    splits = list(_by_split(dataset, {}))
    return tuple(
        ClassSummary(
            name=name,
            photos={split: photos[name, split] for split in splits},
            boxes={split: boxes[name, split] for split in splits},
            box_sides=tuple(np.percentile(sides, [0, 50, 100]).round(1).tolist()) if sides else (),
        )
        for name, sides in box_sides(dataset).items()
    )


def _span_splits(photos: list[Photo]) -> bool:
    return len({photo.split for photo in photos} - {None}) > 1


def _listed(photos: list[Photo]) -> str:
    return ", ".join(photo.name + (f" ({photo.split})" if photo.split else "") for photo in photos)


def _doubled_boxes(dataset: Dataset) -> Iterator[str]:
    organs = dataset.organs
    for photo in dataset.photos:
        if len(photo.boxes) < 2:
            continue
        order = np.argsort(photo.boxes.xyxy[:, 0], kind="stable")
        order = order[~photo.boxes.crowd[order]]
        boxes, labels = photo.boxes.xyxy[order], photo.boxes.labels[order]
        # Boxes this alike start almost together, so each is compared with its next neighbours only.
        reach = boxes[:, 0] + (boxes[:, 2] - boxes[:, 0]) * (1 - _DOUBLED_IOU)
        for step in range(1, min(len(boxes), 256)):
            if not (boxes[step:, 0] <= reach[:-step]).any():
                break
            for row in np.flatnonzero(geometry.iou(boxes[:-step], boxes[step:]) >= _DOUBLED_IOU):
                if (labels[row] in organs) != (labels[row + step] in organs):
                    continue  # a lesion may cover its whole leaf
                classes = " and ".join(dict.fromkeys(map(repr, (labels[row], labels[row + step]))))
                at = ", ".join(f"{value:.0f}" for value in boxes[row])
                place = f"{photo.name}, at {at}"
                yield f"{photo.source}: two boxes ({classes}) on one lesion of {place}"


def _thin_classes(dataset: Dataset, classes: tuple[ClassSummary, ...]) -> Iterator[str]:
    for summary in classes:
        if lacking := [split for split in dataset.splits if not summary.photos[split]]:
            total = counted(sum(summary.photos.values()), "photo")
            yield f"'{summary.name}' ({total}) is absent from {' and '.join(lacking)}"
