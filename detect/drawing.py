"""Boxes, outlines and labels on a photo, legible at any size and in any script."""

import logging
import math
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.outline import Outline

log = logging.getLogger(__name__)

# No greens and no browns, which are the leaf's and the lesion's. All can carry black text.
COLOURS = (
    "#ff4fd8",
    "#00e5ff",
    "#ffee00",
    "#ff6b6b",
    "#ffffff",
    "#7aa2ff",
    "#ffa31a",
    "#c792ff",
    "#ffc2e2",
    "#a8f0ff",
)
_SMALLEST_PICTURE = 768  # smaller photos are enlarged, so that text fits beside a small spot
_LONGEST_NAME = 48
_ORGAN_COLOUR = "#a3b1bf"  # shows on white paper and on dark soil
_TRUTH_COLOUR = "#39ff14"
_SUBPIXEL_BITS = 3
_MOST_LABELS = 1000  # no picture has room for more, and each is checked against all boxes
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_detections(
    pixels: Pixels,
    detections: Detections,
    classes: Sequence[str],
    truth: Floats | None = None,
    *,
    organs: Collection[str] = (),
) -> Image.Image:
    """A picture of `detections` in the colours of `classes`, with a legend of counts.

    Each is drawn as its outline if it has one, else as its box. `organs` get a thin grey line and
    no label, and the boxes `truth` a ring.
    """
    counts = Counter(detections.labels)
    shown = [name for name in dict.fromkeys([*classes, *sorted(counts)]) if counts[name]]
    colours = _colours([name for name in shown if name not in organs], classes)
    colours |= dict.fromkeys(organs, _ORGAN_COLOUR)
    lesions = detections.without_classes(organs)

    drawn, zoom, line, text_size = enlarged(pixels)
    if len(lesions) < len(detections) or lesions.outlined.any():
        drawn = drawn.copy()
        for shape in _shapes(detections.of_classes(organs)):
            draw_outline(drawn, shape, zoom, _ORGAN_COLOUR, max(1, line // 4), rim=False)
        for outline, label in zip(lesions.outlines, lesions.labels, strict=True):
            if outline:
                draw_outline(drawn, outline, zoom, colours[label], round(line / 2), rim=True)
    image = Image.fromarray(drawn)

    draw, bare = ImageDraw.Draw(image), ~lesions.outlined
    # A box is drawn around its lesion, to leave that in view.
    boxes = lesions.xyxy * zoom + (-line, -line, line, line)
    for box, label in zip(boxes[bare], lesions.labels[bare], strict=True):
        draw.rectangle((box + (-1, -1, 1, 1)).tolist(), outline="black", width=line + 2)
        draw.rectangle(box.tolist(), outline=colours[label], width=line)
    for box in () if truth is None else truth * zoom:
        draw.ellipse(box.tolist(), outline=_TRUTH_COLOUR, width=line)

    labels = _Labels(image, boxes, text_size, margin=line)
    for name in sorted(shown, key=lambda name: name in organs):
        labels.add_to_legend(name, counts[name], colours[name])
    for row in np.argsort(-lesions.scores)[:_MOST_LABELS]:
        name = lesions.labels[row]
        outline = lesions.outlines[row]
        ends = _ends_of(outline) * zoom if outline else None
        labels.add_to_box(boxes[row], name, lesions.scores[row], colours[name], ends)
    return image


def colour_of(name: str, classes: Sequence[str]) -> str:
    """By its place among `classes`; a class that isn't listed gets one by its name."""
    position = classes.index(name) if name in classes else zlib.crc32(ascii(name).encode())
    return COLOURS[position % len(COLOURS)]


def _colours(names: Sequence[str], classes: Sequence[str]) -> dict[str, str]:
    """A class that isn't listed gives way where its colour is taken."""
    colours: dict[str, str] = {}
    for name in names:
        colour = colour_of(name, classes)
        if name not in classes and colour in colours.values():
            colour = next((free for free in COLOURS if free not in colours.values()), colour)
        colours[name] = colour
    return colours


class _Labels:
    """Puts tags on a picture, where they cover neither one of `boxes` nor another tag."""

    def __init__(self, image: Image.Image, boxes: Floats, text_size: int, margin: int) -> None:
        self.image, self.draw, self.boxes = image, ImageDraw.Draw(image), boxes
        self.text_size, self.margin, self.height = text_size, margin, round(1.3 * text_size)
        self.font = _font(None, text_size)
        self.tags = boxes[:0]

    def add_to_legend(self, name: str, count: int, colour: str) -> None:
        parts = [_lettered(name, self.text_size), (f": {count}", self.font)]
        self._place(parts, colour, [(0, len(self.tags) * self.height)], self.tags)

    def add_to_box(
        self, box: Floats, name: str, score: float, colour: str, ends: Floats | None = None
    ) -> None:
        """Where the name doesn't fit the score stands alone, or nothing.

        `ends` are the x at which an outline touches the top and the bottom of its box.
        """
        left, top, _, bottom = box
        upper, lower = (left, left) if ends is None else np.maximum(ends - self.height, left)
        corners = [(upper, top - self.height), (lower, bottom)]
        if geometry.area(box) > (6 * self.height) ** 2:
            corners += [(upper, top), (lower, bottom - self.height)]
        surrounds_it = geometry.intersection(box, self.boxes) >= 0.9 * geometry.area(box)
        obstacles = np.vstack([self.boxes[~surrounds_it], self.tags])
        named = [_lettered(name, self.text_size), (f" {score:.2f}", self.font)]
        if not self._place(named, colour, corners, obstacles):
            self._place([(f"{score:.2f}", self.font)], colour, corners, obstacles)

    def _place(
        self,
        parts: Sequence[tuple[str, Font]],
        colour: str,
        corners: Sequence[tuple[float, float]],
        obstacles: Floats,
    ) -> bool:
        """Put a tag at the first free corner."""
        width = _width(parts, self.margin)
        for left, top in corners:
            left = max(0, min(left, self.image.width - width))
            tag = np.array([left, top, left + width, top + self.height])
            is_on_picture = 0 <= top <= self.image.height - self.height
            if is_on_picture and not geometry.intersection(tag, obstacles).any():
                _draw_tag(self.draw, parts, colour, tag.tolist(), self.margin)
                self.tags = np.vstack([self.tags, tag])
                return True
        return False


def _ends_of(outline: Outline) -> Floats:
    """The x of its highest and of its lowest point."""
    x, y = np.concatenate(outline.rings).T
    return x[[y.argmin(), y.argmax()]]


def _shapes(detections: Detections) -> list[Outline]:
    """Each one's outline, or else its box."""
    return [
        outline or Outline([box[[0, 1, 2, 1, 2, 3, 0, 3]]])
        for outline, box in zip(detections.outlines, detections.xyxy, strict=True)
    ]


def draw_outline(
    pixels: Pixels, outline: Outline, zoom: float | Floats, colour: str, width: int, *, rim: bool
) -> None:
    """A line that is thinner around a small spot, with a dark `rim` to show on any ground."""
    extents = geometry.extents(outline.bounds) * zoom
    width = max(1, min(width, round(extents.max() / 12)))
    # OpenCV counts from the centres of pixels.
    rings = [
        np.rint((ring * zoom - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in outline.rings
    ]
    if rim:
        cv2.polylines(pixels, rings, True, (0, 0, 0), width + 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.polylines(
        pixels, rings, True, ImageColor.getrgb(colour), width, cv2.LINE_AA, _SUBPIXEL_BITS
    )


def draw_diagnosis(pixels: Pixels, diagnosis: Diagnosis) -> Image.Image:
    return captioned(pixels, diagnosis.label, f" {diagnosis.score:.2f}")


def captioned(pixels: Pixels, name: str, remark: str = "") -> Image.Image:
    """A picture with a line of text in its corner. `name` may be in any script."""
    pixels, _, line, text_size = enlarged(pixels)
    image = Image.fromarray(pixels)
    write_tag(image, (0, 0), name, remark, round(1.3 * text_size), line)
    return image


def write_tag(
    image: Image.Image, corner: tuple[float, float], name: str, remark: str, size: int, margin: int
) -> None:
    draw, parts = ImageDraw.Draw(image), [_lettered(name, size), (remark, _font(None, size))]
    _draw_tag(
        draw,
        parts,
        "white",
        (*corner, corner[0] + _width(parts, margin), corner[1] + 1.3 * size),
        margin,
    )


def enlarged(pixels: Pixels) -> tuple[Pixels, int, int, int]:
    """Pixels large enough to draw on, their zoom, and the line width and text size that suit."""
    zoom = math.ceil(_SMALLEST_PICTURE / max(pixels.shape[:2]))
    if zoom > 1:
        pixels = np.asarray(
            cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        )
    unit = math.sqrt(pixels.shape[0] * pixels.shape[1])
    return pixels, zoom, max(3, round(unit / 320)), max(15, round(unit / 52))


def _width(parts: Sequence[tuple[str, Font]], margin: int) -> float:
    return sum(_stencil(text, font).width for text, font in parts) + 2 * margin


def _draw_tag(
    draw: ImageDraw.ImageDraw,
    parts: Sequence[tuple[str, Font]],
    colour: str,
    tag: Sequence[float],
    margin: int,
) -> None:
    draw.rectangle(tag, fill=colour)
    left = round(tag[0]) + margin
    for text, font in parts:
        draw.bitmap((left, round(tag[1])), stencil := _stencil(text, font), "black")
        left += stencil.width


@lru_cache(maxsize=1024)
def _stencil(text: str, font: Font) -> Image.Image:
    """Setting text is the slowest part of drawing, and the same few texts recur."""
    size = getattr(font, "size", 10)
    stencil = Image.new("L", (math.ceil(font.getlength(text)), round(1.3 * size)))
    ImageDraw.Draw(stencil).text((0, size), text, 255, font, anchor="ls")
    return stencil


def _lettered(name: str, size: int) -> tuple[str, Font]:
    text, path = _text_and_font_file(name)
    return text, _font(path, size)


@lru_cache(maxsize=64)
def _font(path: str | None, size: int) -> Font:
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


@cache
def _text_and_font_file(name: str) -> tuple[str, str | None]:
    """A name and an installed font that has its letters; or else the name in Latin letters."""
    text = " ".join(name.split())
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
    if text.isascii():
        return text, None
    from anyascii import anyascii
    from matplotlib import font_manager

    bundled = font_manager.findfont("DejaVu Sans")
    by_plainness = sorted(
        font_manager.findSystemFonts(),
        key=lambda path: ("sans" not in path.lower(), len(path), path),
    )
    for path in [str(bundled), *by_plainness]:
        try:
            letters = font_manager.get_font(path).get_charmap()
            _font(path, 13)
        except RuntimeError, OSError:  # a bitmap font, or a damaged one
            continue
        if "lastresort" not in path.lower() and all(ord(letter) in letters for letter in text):
            return text, path
    log.warning(
        "No installed font has the letters of '%s', so it is drawn as '%s'. Noto has them",
        text,
        anyascii(text),
    )
    return anyascii(text), None
