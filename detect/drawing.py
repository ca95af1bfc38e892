"""Boxes and labels on a photo, legible at any size and in any script."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.diagnosis import Diagnosis
from detect.core.geometry import Floats
from detect.core.instances import Detections

log = logging.getLogger(__name__)

# No greens and no browns: those are the leaf's and the lesion's. All are light enough to carry black text.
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
_MOST_LABELS = 1000  # no picture has room for more, and each is checked against all boxes
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_detections(
    pixels: Pixels, detections: Detections, classes: Sequence[str], truth: Floats | None = None
) -> Image.Image:
    """A picture of `detections` in the colours of `classes`, with a legend of counts, and rings on the boxes `truth`.

    A label never covers a box or another label: where the name doesn't fit the score stands alone, or nothing.
    """
    image, zoom, line, text_size = canvas(pixels)
    draw = ImageDraw.Draw(image)
    colours = {name: COLOURS[position % len(COLOURS)] for position, name in enumerate(classes)}
    boxes = detections.xyxy * zoom + np.array(
        [-line, -line, line, line]
    )  # outside the lesion, to leave it in view
    for box, label in zip(boxes, detections.labels, strict=True):
        draw.rectangle((box + (-1, -1, 1, 1)).tolist(), outline="black", width=line + 2)
        draw.rectangle(box.tolist(), outline=colours[label], width=line)

    for box in () if truth is None else truth * zoom:
        draw.ellipse(box.tolist(), outline="#39ff14", width=line)

    taken = boxes

    def place(
        parts: Sequence[tuple[str, Font]], colour: str, corners: Sequence[tuple[float, float]]
    ) -> bool:
        """Put a tag at the first free corner."""
        nonlocal taken
        width = _width(parts, line)
        for left, top in corners:
            left = max(0, min(left, image.width - width))
            tag = np.array([left, top, left + width, top + tag_height])
            if (
                0 <= top <= image.height - tag_height
                and not (geometry.intersection(tag, blocking) > 0).any()
            ):
                _draw_tag(draw, parts, colour, tag.tolist(), line)
                taken = np.vstack([taken, tag])
                return True
        return False

    tag_height = round(text_size * 1.3)
    plain = _font(None, text_size)
    counts = Counter(detections.labels)
    for row, name in enumerate(name for name in classes if counts[name]):
        blocking = boxes[:0]
        place(
            [_lettered(name, text_size), (f": {counts[name]}", plain)],
            colours[name],
            [(0, row * tag_height)],
        )
    for row in np.argsort(-detections.scores)[:_MOST_LABELS]:
        (left, top, _, bottom), name = boxes[row], detections.labels[row]
        # A box around this one doesn't block its label.
        around = geometry.intersection(boxes[row], taken) >= 0.9 * geometry.area(boxes[row])
        blocking = taken[~around | (np.arange(len(taken)) >= len(boxes))]
        score = f"{detections.scores[row]:.2f}"
        roomy = bool(geometry.area(boxes[row]) > (6 * tag_height) ** 2)
        corners = [
            (left, top - tag_height),
            (left, bottom),
            *([(left, top), (left, bottom - tag_height)] * roomy),
        ]
        if not place([_lettered(name, text_size), (f" {score}", plain)], colours[name], corners):
            place([(score, plain)], colours[name], corners)
    return image


def draw_diagnosis(pixels: Pixels, diagnosis: Diagnosis) -> Image.Image:
    return captioned(pixels, diagnosis.label, f" {diagnosis.score:.2f}")


def captioned(pixels: Pixels, name: str, remark: str = "") -> Image.Image:
    """A picture with a line of text in its corner. `name` may be in any script."""
    image, _, line, text_size = canvas(pixels)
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


def canvas(pixels: Pixels) -> tuple[Image.Image, int, int, int]:
    """An image to draw on, how much it was enlarged, and the line width and text size that suit it."""
    zoom = math.ceil(_SMALLEST_PICTURE / max(pixels.shape[:2]))
    if zoom > 1:
        pixels = np.asarray(
            cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        )
    unit = math.sqrt(pixels.shape[0] * pixels.shape[1])
    return Image.fromarray(pixels), zoom, max(3, round(unit / 320)), max(15, round(unit / 52))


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
    """A class name and an installed font that has all its letters; failing that, the name in Latin letters."""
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
        except (RuntimeError, OSError):  # a bitmap font, or a damaged one
            continue
        if "lastresort" not in path.lower() and all(ord(letter) in letters for letter in text):
            return text, path
    log.warning(
        "No installed font has the letters of '%s', so it is drawn as '%s'. Noto has them",
        text,
        anyascii(text),
    )
    return anyascii(text), None
