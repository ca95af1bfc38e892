"""Label Studio's JSON and JSON-MIN exports.

Of several annotations of a photo we take that marked as ground truth, else the one changed last. Skipped ones don't
count, and a photo with none is unlabelled.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

from detect.core.errors import counted
from detect.formats.documents import first_record
from detect.formats.raw import (
    Corners,
    RawBox,
    RawPhoto,
    Reading,
    number,
    split_in_name,
    stated_size,
)
from detect.formats.shapes import around_ellipse, around_turned, corners_from_extent, enclosing

Record = dict[str, Any]
_LABEL_KEYS = (
    "rectanglelabels",
    "polygonlabels",
    "ellipselabels",
    "keypointlabels",
    "brushlabels",
    "labels",
)


def recognises(content: Any) -> bool:
    keys = first_record(content).keys()
    return "annotator" in keys or ("data" in keys and bool(keys & {"annotations", "completions"}))


def read_document(path: Path, content: Any, reading: Reading) -> None:
    by_photo: dict[str, list[Record]] = defaultdict(list)
    for position, task in enumerate(content, 1):
        with reading.collecting(path, f"task {position}"):
            data = task.get("data", task)
            name = data.get("image") or next(
                (value for value in data.values() if isinstance(value, str)), ""
            )
            by_photo[name] += (own for own in _annotations(task) if not own.get("was_cancelled"))
    for name, annotations in by_photo.items():
        if annotations:
            chosen = max(
                reversed(annotations),
                key=lambda own: (bool(own.get("ground_truth")), own.get("updated_at") or ""),
            )
            reading.photos.append(_photo(path, name, chosen["result"], reading))
    if several := sum(len(annotations) > 1 for annotations in by_photo.values()):
        reading.notes.append(
            f"{path}: {counted(several, 'photo')} annotated more than once; took the ground truth, or else the latest"
        )


def _annotations(task: Record) -> list[Record]:
    if "data" in task:
        return task.get("annotations") or task.get("completions") or []
    if not task.get("annotator"):
        return []
    # JSON-MIN has a record an annotation, with the shapes in lists named after the project's controls.
    shapes = [
        shape
        for value in task.values()
        if isinstance(value, list)
        for shape in value
        if isinstance(shape, dict)
    ]
    return [
        {
            "updated_at": task.get("updated_at"),
            "result": [shape | {"value": shape} for shape in shapes],
        }
    ]


def _photo(path: Path, name: str, results: list[Record], reading: Reading) -> RawPhoto:
    photo = RawPhoto(path, name, normalised=True, split=split_in_name(path.stem))
    regions: dict[object, Record] = defaultdict(dict)
    for position, result in enumerate(
        results
    ):  # a shape and its label may be two results with one id
        regions[result.get("id", position)] |= result.get("value", {})
        photo.size = (
            stated_size(result.get("original_width"), result.get("original_height")) or photo.size
        )
    for position, region in enumerate(regions.values(), 1):
        place = f"{name}, region {position}"
        with reading.collecting(path, place):
            if "rle" in region:
                raise ValueError("brush strokes can't be read; export them as PNG masks")
            if "x" in region or "points" in region:
                labels = next((region[key] for key in _LABEL_KEYS if region.get(key)), [""])
                photo.boxes.append(RawBox(_fractions(region, photo.size), str(labels[0]), place))
    return photo


def _fractions(region: Record, size: tuple[float, float] | None) -> Corners:
    """A region's enclosing box, from percentages to fractions of the photo."""
    degrees = number(region.get("rotation") or 0)
    if degrees and not size:
        raise ValueError("a turned box needs original_width and original_height")
    width, height = size if size and degrees else (1, 1)

    def pixels(*keys: str) -> list[float]:
        return [
            number(region[key]) * side / 100
            for key, side in zip(keys, (width, height) * 2, strict=True)
        ]

    if "points" in region:
        corners = enclosing(number(value) / 100 for point in region["points"] for value in point)
    elif "radiusX" in region:
        corners = around_ellipse(*pixels("x", "y", "radiusX", "radiusY"), degrees)  # type: ignore[call-arg]
    elif "height" in region:
        upright = corners_from_extent(pixels("x", "y", "width", "height"))
        corners = around_turned(upright, degrees, pivot=upright[:2])
    else:  # a key point, which is reported as a box without area
        corners = enclosing(pixels("x", "y", "x", "y"))
    return corners[0] / width, corners[1] / height, corners[2] / width, corners[3] / height
