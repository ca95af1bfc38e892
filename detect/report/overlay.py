"""A picture of what was measured."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageColor

from detect.core import geometry
from detect.core.outline import Outline
from detect.drawing import canvas, colour_of, write_tag
from detect.measuring.severity import Measurement

_LEAF, _LEFT_OUT, _MARKER = "#1050ff", "#a0a0a0", "#39ff14"
_SUBPIXEL_BITS = 4


def draw_overlay(measurement: Measurement, classes: Sequence[str]) -> Image.Image:
    """Leaves in blue, those left out in grey, and lesions in the colours of `classes`."""
    image, _, line, text_size = canvas(measurement.pixels)
    drawn, zoom = np.array(image), np.divide(image.size, measurement.size)

    def trace(outlines: Iterable[Outline], colour: str) -> None:
        rings = [
            np.rint((ring * zoom - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
            for outline in outlines
            for ring in outline.rings
        ]
        rgb = ImageColor.getrgb(colour)
        cv2.polylines(drawn, rings, True, rgb, line - 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    trace(measurement.left_out, _LEFT_OUT)
    trace((leaf.outline for leaf in measurement.leaves), _LEAF)
    if measurement.marker:
        trace([Outline([measurement.marker.corners])], _MARKER)
    for name in sorted(set(measurement.lesions.labels)) if measurement.is_counted else ():
        trace(measurement.lesions.of_classes([name]).outlines, colour_of(name, classes))

    image = Image.fromarray(drawn)
    for number, leaf in enumerate(measurement.leaves if len(measurement.leaves) > 1 else (), 1):
        x, y = geometry.centres(leaf.outline.bounds) * zoom
        corner = max(0, x - 2 * text_size), y - text_size / 2
        write_tag(image, corner, f"{number}: {leaf.percent:.1f}%", "", round(0.8 * text_size), line)
    for row, caption in enumerate(_captions(measurement)):
        write_tag(image, (0, row * 1.3 * text_size), caption, "", text_size, line)
    return image


def _captions(measurement: Measurement) -> list[str]:
    if not measurement.is_counted:
        return [measurement.notes[0].capitalize()]
    percent = measurement.percent
    share = "no leaf found" if percent is None else f"{percent:.2f}% of leaf area"
    flags = ["Unlike the model's training photos"] if measurement.unfamiliar else []
    return [f"Lesions: {measurement.lesion_count}, {share}", *flags]
