"""Label Studio's JSON and JSON-MIN exports.

Of several annotations of a photo we take that marked as ground truth, else the one changed last.
Skipped ones don't count, and a photo with none is unlabelled.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detect.core.errors import counted
from detect.core.outline import Outline
from detect.formats import shapes
from detect.formats.documents import first_record
from detect.formats.raw import RawPhoto, Reading, number, split_in_name, stated_size
from detect.formats.shapes import Shape
from detect.images import MAX_PIXELS, is_photo

Record = dict[str, Any]
_LABEL_KEYS = (
    "rectanglelabels",
    "polygonlabels",
    "ellipselabels",
    "keypointlabels",
    "brushlabels",
    "labels",
    "choices",
)
_GEOMETRY_KEYS = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")


def recognises(content: Any) -> bool:
    keys = first_record(content).keys()
    return "annotator" in keys or ("data" in keys and bool(keys & {"annotations", "completions"}))


def read_document(path: Path, content: Any, reading: Reading) -> None:
    by_photo: dict[str, list[Record]] = defaultdict(list)
    for position, task in enumerate(content, 1):
        with reading.collecting(path, f"task {position}"):
            for annotation in _annotations(task):
                if not annotation.get("was_cancelled"):
                    for name, results in _by_photo(task, annotation["result"]).items():
                        by_photo[name].append(annotation | {"result": results})
    for name, annotations in by_photo.items():
        chosen = max(reversed(annotations), key=_precedence)
        reading.photos.append(_photo(path, name, chosen["result"], reading))
    if several := sum(len(annotations) > 1 for annotations in by_photo.values()):
        reading.notes.append(
            f"{path}: {counted(several, 'photo')} annotated more than once; "
            "took the ground truth, or else the latest"
        )


def _precedence(annotation: Record) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""


def _annotations(task: Record) -> list[Record]:
    if "data" in task:
        return task.get("annotations") or task.get("completions") or []
    if not task.get("annotator"):
        return []
    # JSON-MIN has a record an annotation, with its shapes in a list for each control. It has no
    # ids, so a shape and its label are known by their geometry.
    results = [
        shape | {"value": shape, "id": repr([shape.get(key) for key in _GEOMETRY_KEYS])}
        for value in task.values()
        if isinstance(value, list)
        for shape in value
        if isinstance(shape, dict)
    ]
    if isinstance(choice := task.get("choice"), str):
        results.append({"value": {"choices": [choice]}})
    return [{"updated_at": task.get("updated_at"), "result": results}]


def _by_photo(task: Record, results: list[Record]) -> dict[str, list[Record]]:
    """An annotation's results for each photo of its task."""
    data = task.get("data", task)
    shown = {
        key: names
        for key, value in data.items()
        if (names := list(filter(_names_photo, value if isinstance(value, list) else [value])))
    }
    if sum(map(len, shown.values())) < 2:
        texts = [value for value in data.values() if isinstance(value, str)]
        names = next(iter(shown.values()), [data.get("image") or next(iter(texts), "")])
        return {names[0]: results}
    targets = [result.get("to_name") for result in results if "value" in result]
    main = "image" if "image" in shown else next(iter(shown)) if len(shown) == 1 else None
    if main and not shown.keys() & set(targets) - {main}:  # the others are only for show
        shown = {main: shown[main]}
    by_photo: dict[str, list[Record]] = {name: [] for names in shown.values() for name in names}
    for result in (result for result in results if "value" in result):
        key = result.get("to_name") if len(shown) > 1 else main
        if key not in shown:
            raise ValueError(
                f"a region may be on any of the photos {', '.join(shown)}. Export as JSON, "
                "with each Image tag named like its value"
            )
        by_photo[shown[key][result.get("item_index") or 0]].append(result)
    return by_photo


def _names_photo(value: object) -> bool:
    return isinstance(value, str) and any(is_photo(Path(part)) for part in value.split("?"))


def _photo(path: Path, name: str, results: list[Record], reading: Reading) -> RawPhoto:
    photo = RawPhoto(path, name, normalised=True, split=split_in_name(path.stem))
    regions: dict[object, Record] = defaultdict(dict)
    for position, result in enumerate(results):
        # A shape and its label may be two results with one id.
        regions[result.get("id", position)] |= result.get("value", {})
        size = stated_size(result.get("original_width"), result.get("original_height"))
        photo.size = size or photo.size
    for position, region in enumerate(regions.values(), 1):
        place = f"{name}, region {position}"
        with reading.collecting(path, place):
            labels: list[object] = next((region[key] for key in _LABEL_KEYS if region.get(key)), [])
            if region.keys() & {"x", "points", "rle"}:
                shape = _fractions(region, photo.size)
                photo.boxes.append(shape.labelled(str(labels[0]) if labels else "", place))
            else:
                photo.tags = [*photo.tags, *map(str, labels)]
    return photo


def _fractions(region: Record, size: tuple[float, float] | None) -> Shape:
    """A region's shape, from percentages to fractions of the photo."""
    if "points" in region:
        return shapes.polygon(number(value) / 100 for point in region["points"] for value in point)
    degrees = number(region.get("rotation") or 0)
    in_pixels = degrees or "rle" in region
    if in_pixels and not size:
        raise ValueError("a turned box or a brush mask needs original_width and original_height")
    width, height = size if size and in_pixels else (1, 1)

    def pixels(across: str, down: str) -> list[float]:
        return [number(region[across]) * width / 100, number(region[down]) * height / 100]

    if "rle" in region:
        shape = Shape.of(_brush_outline(region["rle"], int(width), int(height)))
    elif "radiusX" in region:
        shape = shapes.ellipse(pixels("x", "y"), pixels("radiusX", "radiusY"), degrees)
    elif "height" in region:
        upright = shapes.corners_from_extent(pixels("x", "y") + pixels("width", "height"))
        shape = Shape(shapes.around_turned(upright, degrees, pivot=upright[:2]))
    else:  # a key point, which is reported as a box without area
        shape = Shape(shapes.enclosing(pixels("x", "y")))
    left, top, right, bottom = shape.corners
    outline = shape.outline and shape.outline.transformed(np.diag([1 / width, 1 / height]), (0, 0))
    return Shape((left / width, top / height, right / width, bottom / height), outline)


def _brush_outline(packed: Sequence[int], width: int, height: int) -> Outline | None:
    """A brush mask is an RGBA picture, run-length encoded bit by bit as by @thi.ng/rle-pack."""
    bits, position = "".join(f"{byte:08b}" for byte in packed), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush mask is cut short")
        return int(bits[position - count : position], 2)

    if take(32) != 4 * width * height or width * height > MAX_PIXELS:
        raise ValueError("a brush mask doesn't fit the photo's size")
    word_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    rgba, filled = np.zeros(4 * width * height, bool), 0
    while filled < len(rgba):
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        values = [take(word_bits) > 127 for _ in range(1 if repeats else length)]
        if any(values):
            rgba[filled : filled + length] = values
        filled += length
    return Outline.from_mask(rgba[3::4].reshape(height, width))
