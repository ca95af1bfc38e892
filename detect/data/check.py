"""What a dataset holds, and all that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.errors import counted
from detect.data.duplicates import Hashes, copy_groups

NO_SPLIT = "unsplit"
_DOUBLED_IOU = 0.9


@dataclass(frozen=True)
class Problem:
    """An error would stop training or falsify scores; a warning is worth a look."""

    severity: Literal["error", "warning"]
    message: str


@dataclass(frozen=True)
class ClassSummary:
    name: str
    photos: dict[str, int]  # by split
    boxes: dict[str, int]
    box_sides: tuple[
        float, ...
    ]  # the smallest, the median and the largest, as the square root of the area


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
            "photo_sizes": self.photo_sizes,
            "duplicates": self.duplicates,
            **{
                name: list(map(asdict, getattr(self, name)))
                for name in ("classes", "problems", "suspects")
            },
        }


def check_dataset(dataset: Dataset, signatures: Hashes) -> Check:
    members = defaultdict(list)
    for photo, group in zip(dataset.photos, copy_groups(signatures).tolist(), strict=True):
        members[group].append(photo)
    duplicates = [photos for photos in members.values() if len(photos) > 1]
    classes = _class_summaries(dataset)
    problems = [Problem("error", message) for message in (*dataset.faults, *dataset.unreadable)]
    problems += map(_copy_problem, duplicates)
    warnings = (*dataset.notes, *_doubled_boxes(dataset), *_thin_classes(dataset, classes))
    problems += (Problem("warning", message) for message in warnings)
    return Check(
        dataset,
        _by_split(dataset, Counter(_split(photo) for photo in dataset.photos)),
        _by_split(dataset, Counter(_split(photo) for photo in dataset.photos if not photo.classes)),
        dict(Counter("{}x{}".format(*photo.size) for photo in dataset.photos).most_common()),
        classes,
        tuple(sorted(problems, key=lambda problem: problem.severity)),
        tuple(tuple(photo.name for photo in photos) for photos in duplicates),
    )


def box_sides(dataset: Dataset) -> dict[str, list[float]]:
    """The square root of each box's area, by class."""
    sides: dict[str, list[float]] = {name: [] for name in dataset.classes}
    for photo in dataset.photos:
        for label, side in zip(
            photo.boxes.labels, np.sqrt(geometry.area(photo.boxes.xyxy)).tolist(), strict=True
        ):
            sides[label].append(side)
    return sides


def _split(photo: Photo) -> str:
    return photo.split or NO_SPLIT


def _by_split(dataset: Dataset, counts: Mapping[str, int]) -> dict[str, int]:
    unsplit = [NO_SPLIT] if any(photo.split is None for photo in dataset.photos) else []
    return {split: counts.get(split, 0) for split in (*dataset.splits, *unsplit)}


def _class_summaries(dataset: Dataset) -> tuple[ClassSummary, ...]:
    photos = Counter((name, _split(photo)) for photo in dataset.photos for name in photo.classes)
    boxes = Counter(
        (name, _split(photo)) for photo in dataset.photos for name in photo.boxes.labels
    )
    splits = list(_by_split(dataset, {}))
    return tuple(
        ClassSummary(
            name,
            {split: photos[name, split] for split in splits},
            {split: boxes[name, split] for split in splits},
            tuple(np.percentile(sides, [0, 50, 100]).round(1).tolist()) if sides else (),
        )
        for name, sides in box_sides(dataset).items()
    )


def _copy_problem(photos: list[Photo]) -> Problem:
    splits = {photo.split for photo in photos} - {None}
    names = ", ".join(photo.name + (f" ({photo.split})" if photo.split else "") for photo in photos)
    if len(splits) > 1:
        return Problem("error", f"Copies of one photo in different splits: {names}")
    return Problem("warning", f"Copies of one photo: {names}")


def _doubled_boxes(dataset: Dataset) -> Iterator[str]:
    for photo in dataset.photos:
        if len(photo.boxes) < 2:
            continue
        order = np.argsort(photo.boxes.xyxy[:, 0], kind="stable")
        boxes, labels = photo.boxes.xyxy[order], photo.boxes.labels[order]
        # Boxes this alike start almost together, so each is compared with its next neighbours only.
        reach = boxes[:, 0] + (boxes[:, 2] - boxes[:, 0]) * (1 - _DOUBLED_IOU)
        for step in range(1, min(len(boxes), 256)):
            if not (boxes[step:, 0] <= reach[:-step]).any():
                break
            for row in np.flatnonzero(geometry.iou(boxes[:-step], boxes[step:]) >= _DOUBLED_IOU):
                classes = " and ".join(dict.fromkeys(map(repr, (labels[row], labels[row + step]))))
                at = ", ".join(f"{value:.0f}" for value in boxes[row])
                yield f"{photo.source}: two boxes ({classes}) on one lesion of {photo.name}, at {at}"


def _thin_classes(dataset: Dataset, classes: tuple[ClassSummary, ...]) -> Iterator[str]:
    for summary in classes:
        if lacking := [split for split in dataset.splits if not summary.photos[split]]:
            total = counted(sum(summary.photos.values()), "photo")
            yield f"'{summary.name}' ({total}) is absent from {' and '.join(lacking)}"
