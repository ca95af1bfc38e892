"""Boxes and labels on a photo, legible at any size and in any script."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detect.core import geometry
from detect.core.boxes import Detections
from detect.core.detector import Pixels

log = logging.getLogger(__name__)

# No greens and no browns: those are the leaf's and the lesion's. All are light enough to carry black text.
COLOURS = ("#ff4fd8", "#00e5ff", "#ffee00", "#ff6b6b", "#ffffff", "#7aa2ff", "#ffa31a", "#c792ff", "#ffc2e2", "#a8f0ff")
_SMALLEST_PICTURE = 768  # smaller photos are enlarged, so that text fits beside a small spot
_LONGEST_NAME = 48
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def draw_detections(pixels: Pixels, detections: Detections, classes: Sequence[str]) -> Image.Image:
    """A picture of `detections` in the colours of `classes`, with a legend of counts.

    A label never covers a box or another label: where the name doesn't fit the score stands alone, or nothing.
    """
    image = Image.fromarray(pixels)
    zoom = math.ceil(_SMALLEST_PICTURE / max(image.size))
    if zoom > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)
    unit = math.sqrt(image.width * image.height)
    line, text_size = max(3, round(unit / 320)), max(15, round(unit / 52))
    draw = ImageDraw.Draw(image)
    colours = {name: COLOURS[position % len(COLOURS)] for position, name in enumerate(classes)}
    boxes = detections.xyxy * zoom + np.array([-line, -line, line, line])  # outside the lesion, to leave it in view
    for box, label in zip(boxes, detections.labels, strict=True):
        draw.rectangle((box + (-1, -1, 1, 1)).tolist(), outline="black", width=line + 2)
        draw.rectangle(box.tolist(), outline=colours[label], width=line)

    taken = boxes

    def place(parts: Sequence[tuple[str, Font]], colour: str, corners: Sequence[tuple[float, float]]) -> bool:
        """Put a tag at the first free corner."""
        nonlocal taken
        width = sum(font.getlength(text) for text, font in parts) + 2 * line
        for left, top in corners:
            left = max(0, min(left, image.width - width))
            tag = np.array([left, top, left + width, top + tag_height])
            if 0 <= top <= image.height - tag_height and not (geometry.intersection(tag, blocking) > 0).any():
                draw.rectangle(tag.tolist(), fill=colour)
                for text, font in parts:
                    draw.text((left + line, top + text_size), text, "black", font, anchor="ls")
                    left += font.getlength(text)
                taken = np.vstack([taken, tag])
                return True
        return False

    tag_height = round(text_size * 1.3)
    plain = _font(None, text_size)
    counts = Counter(detections.labels)
    for row, name in enumerate(name for name in classes if counts[name]):
        blocking = boxes[:0]
        place([_lettered(name, text_size), (f": {counts[name]}", plain)], colours[name], [(0, row * tag_height)])
    for row in np.argsort(-detections.scores):
        (left, top, _, bottom), name = boxes[row], detections.labels[row]
        # A box around this one doesn't block its label.
        around = geometry.intersection(boxes[row], taken) >= 0.9 * geometry.area(boxes[row])
        blocking = taken[~around | (np.arange(len(taken)) >= len(boxes))]
        score = f"{detections.scores[row]:.2f}"
        roomy = bool(geometry.area(boxes[row]) > (6 * tag_height) ** 2)
        corners = [(left, top - tag_height), (left, bottom), *([(left, top), (left, bottom - tag_height)] * roomy)]
        if not place([_lettered(name, text_size), (f" {score}", plain)], colours[name], corners):
            place([(score, plain)], colours[name], corners)
    return image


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
        font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), len(path), path)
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
        "No installed font has the letters of '%s', so it is drawn as '%s'. Noto has them", text, anyascii(text)
    )
    return anyascii(text), None
