"""Masks: an image a photo, whose values are classes. Each connected region is an instance.

A second mask that numbers the instances, as VOC's `SegmentationObject` does, tells apart those
that touch, and joins the parts of one.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detect.core.classes import organs_among
from detect.core.errors import LesionError, counted
from detect.core.geometry import Flags
from detect.core.outline import Outline
from detect.core.text import read_text
from detect.formats import mask_pixels
from detect.formats.mask_pixels import Values, value_of, value_text, values_in
from detect.formats.pairing import MASK_SUFFIX
from detect.formats.raw import IGNORED, RawBox, RawPhoto, Reading
from detect.formats.shapes import Shape
from detect.images import read_mask

LEGEND = "labelmap.txt"
_ALL = ("all", "*")
_MIN_SIDE = 3
_VOID = {255, value_of("#e0e0c0")}  # VOC's border around objects, as an index and as a colour
_NUMBERING_FOLDER = re.compile(
    r"(?i)segmentationobject(png)?|(masks?[-_ ])?instances?([-_ ]masks?)?"
)
_LEGEND_ROW = re.compile(r"(.+?)\s*:\s*(\d+),\s*(\d+),\s*(\d+)\s*(?::.*)?")
_VOC_FOLDER = re.compile(r"(?i)segmentation(class|object).*")


class UnnamedValuesError(LesionError):
    """The masks have several values, and nothing says which are lesions."""


@dataclass
class _MaskPair:
    """`path` is the mask of classes, or the mask of `numbers` where there is no other."""

    path: Path
    numbers: Path | None = None


def read(
    files: Sequence[Path],
    masks: Mapping[Path, Path],
    classes: Mapping[str, str] | None = None,
    organs: Collection[str] = (),
    *,
    beside_boxes: bool = False,
) -> Reading:
    """Read the masks among `files`.

    Args:
        masks: as `masks_among` gives them.
        classes: the class of each value (`2`), colour (`#ff0000`) or of `all` others but 0.
            Without it, a legend beside the masks names them, or else their one value is `lesion`.
        organs: classes besides `leaf` and `fruit` that take in the lesions on them.
        beside_boxes: only the outlines are wanted. Numbered masks then need no class names, and
            `UnnamedValuesError` comes at once, without a full list of the values.
    """
    reading = Reading()
    if not (pairs := _pairs(files, masks)):
        return reading
    stated = dict(classes or {})
    others = next((stated.pop(key) for key in _ALL if key in stated), None)
    names = {value_of(text): name for text, name in stated.items()}
    if not classes:
        names = _legend(files)
    if beside_boxes and not names and all(pair.numbers for pair in pairs):
        others = "lesion"
    reader = _MaskReader(names, others, organs)
    for pair in pairs:
        with reading.collecting(pair.path):
            reading.photos.append(reader.photo(pair))
        if beside_boxes and reader.is_ambiguous:
            break
    reader.finish(pairs[0].path.parent, reading)
    return reading


@dataclass
class _MaskReader:
    names: dict[int, str]
    others: str | None
    organs: Collection[str]
    _masks_with: Counter[int] = field(default_factory=Counter)
    _only_unnamed: int = 0
    _specks: int = 0

    @property
    def is_ambiguous(self) -> bool:
        return len(self._masks_with) > 1 and not (self.names or self.others)

    def photo(self, pair: _MaskPair) -> RawPhoto:
        path, has_classes = pair.path, pair.path != pair.numbers
        numbers = read_mask(pair.numbers) if pair.numbers else None
        mask = mask_pixels.read_values(path) if has_classes or numbers is None else numbers
        if numbers is not None and numbers.shape != mask.shape:
            raise ValueError(f"has another size than {pair.numbers}")
        values = values_in(mask)
        if any(map(_VOC_FOLDER.fullmatch, path.parts[-3:-1])):
            void = (_VOID & {*values}) - self.names.keys()
            if void and {*values} - _VOID - {0}:
                mask = np.where(np.isin(mask, list(void)), 0, mask)
                values = values_in(mask)
        if not (has_classes or self.names):
            mask = (mask > 0).astype(np.int32)
            values = values_in(mask)
        self._masks_with.update(filter(None, values))
        photo = RawPhoto(
            path,
            photo_stem(path) + ".jpg",
            size=(mask.shape[1], mask.shape[0]),
            sidecar=True,
            sideways_frame="stored",
        )
        if not self.is_ambiguous:
            named = {value: name for value in values if (name := self._name(value))}
            self._only_unnamed += not named and any(self._is_unnamed(value) for value in values)
            photo.boxes += self._boxes(mask, numbers, named)
        return photo

    def _name(self, value: int) -> str | None:
        unnamed = self.others or (None if self.names else "lesion")
        name = self.names.get(value, unnamed if value else None)
        return None if not name or _is_background(name) else name

    def _is_organ(self, name: str) -> bool:
        return bool(organs_among([name], self.organs))

    def _is_unnamed(self, value: int) -> bool:
        return bool(value and self.names and value not in self.names and not self.others)

    def _boxes(
        self, mask: Values, numbers: Values | None, named: Mapping[int, str]
    ) -> Iterator[RawBox]:
        lesion_values = [
            value for value, name in named.items() if not self._is_organ(name) and name != IGNORED
        ]
        for value, name in named.items():
            pixels = mask == value
            lesions = np.isin(mask, lesion_values) if self._is_organ(name) else None
            for outline in self._instances(pixels, numbers, lesions):
                shape = Shape.of(outline)
                yield shape.labelled(name, "at {:g}, {:g}".format(*shape.corners))

    def _instances(
        self, pixels: Flags, numbers: Values | None, lesions: Flags | None
    ) -> Iterator[Outline]:
        """The instances of one class. An organ is whole with the `lesions` that lie on it."""

        def regions(part: Flags) -> Iterator[Outline]:
            if lesions is None:
                return mask_pixels.regions(part)
            return mask_pixels.regions(part | lesions, touching=part)

        if numbers is not None:
            for number, window in mask_pixels.numbered_windows(numbers * pixels):
                if lesions is None:
                    part = (numbers[window] == number) & pixels[window]
                    whole = Outline.from_mask(part, window[1].start, window[0].start)
                else:
                    parts = regions((numbers == number) & pixels)
                    whole = Outline(ring for outline in parts for ring in outline.rings)
                if whole:
                    yield whole
            pixels = pixels & (numbers == 0)
        for outline in regions(pixels):
            left, top, right, bottom = outline.bounds
            if min(right - left, bottom - top) >= _MIN_SIDE:
                yield outline
            else:
                self._specks += 1

    def finish(self, folder: Path, reading: Reading) -> None:
        """Refuse or report the values that have no class."""
        values = sorted(self._masks_with)
        unnamed = list(filter(self._is_unnamed, values))
        if self.is_ambiguous or (values and unnamed == values and 0 not in self.names):
            raise UnnamedValuesError(
                f"{folder}: the masks have the values {_listed(values)}. Name each with "
                f"`mask_classes`, as in {value_text(values[0])}=leaf and "
                f"{value_text(values[-1])}=lesion; or all=lesion if all but 0 are lesions, "
                "as where masks number them"
            )
        if unnamed:
            healthy = f", which makes {counted(self._only_unnamed, 'photo')} healthy"
            reading.notes.append(
                f"The mask values {_listed(unnamed)} have no class and are read as background"
                f"{healthy if self._only_unnamed else ''}. Name each with `mask_classes`, as in "
                f"{value_text(unnamed[0])}=leaf, {value_text(unnamed[0])}=background or all=lesion"
            )
        if not values and reading.photos and not self.names:
            reading.faults.append(f"{folder}: the masks are all black; lesions need another value")
        if self._specks:
            reading.notes.append(
                f"{counted(self._specks, 'mask region')} under {_MIN_SIDE} px wide or high left out"
            )


def photo_stem(mask: Path) -> str:
    return MASK_SUFFIX.sub("", mask.stem)


def _listed(values: Sequence[int]) -> str:
    texts = [value_text(value) for value in values]
    if len(texts) > 20:
        return f"{', '.join(texts[:10])} and {len(texts) - 10:,} more, up to {texts[-1]}"
    return ", ".join(texts)


def _pairs(files: Sequence[Path], masks: Mapping[Path, Path]) -> list[_MaskPair]:
    """Each mask of classes, with the mask that numbers its instances."""
    pairs: dict[object, _MaskPair] = {}
    numbering = []
    for path in filter(masks.__contains__, files):
        folder = masks[path]
        within = os.path.splitext(path)[0].removeprefix(str(folder))
        place = (os.path.dirname(folder), within)
        if _NUMBERING_FOLDER.fullmatch(folder.name):
            numbering.append((place, path))
        else:
            pairs[path if place in pairs else place] = _MaskPair(path)
    for place, path in numbering:
        pairs.setdefault(place, _MaskPair(path)).numbers = path
    return list(pairs.values())


def _is_background(name: str) -> bool:
    return name.strip("_ ").lower() == "background"


def read_labelmap(path: Path) -> list[tuple[str, int]]:
    """Each class in CVAT's `labelmap.txt`, with its colour. Other tools' files have none."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    rows = [line for line in lines if line and not line.startswith("# ")]
    matches = [_LEGEND_ROW.fullmatch(row) for row in rows]
    if not all(matches) and (any(matches) or "color_rgb" in "".join(lines[:1])):
        raise LesionError(f"{path}: '{rows[matches.index(None)]}' is not like 'rust:255,0,0::'")
    return [
        (match[1], mask_pixels.colour_value(*map(int, match.group(2, 3, 4))))
        for match in filter(None, matches)
    ]


def _legend(files: Sequence[Path]) -> dict[int, str]:
    """Classes by index and by colour, from a `labelmap.txt` or LabelMe's `class_names.txt`."""
    for path in files:
        if path.name == "class_names.txt":
            names = [name.strip() for name in read_text(path).strip().splitlines()]
            if names and _is_background(names[0]):
                return dict(enumerate(names))
        if path.name == LEGEND and (rows := read_labelmap(path)):
            by_index = {index: name for index, (name, _) in enumerate(rows)}
            return by_index | {colour: name for name, colour in rows} | {0: "background"}
    return {}
