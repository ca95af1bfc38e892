"""A picture of what was measured."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.outline import Outline
from detect.drawing import colour_of, draw_outline, enlarged, write_tag
from detect.images import size_of
from detect.measuring.severity import Measurement

_LEAF, _LEFT_OUT, _MARKER = "#1050ff", "#a0a0a0", "#39ff14"


def draw_overlay(measurement: Measurement, classes: Sequence[str]) -> Image.Image:
    """Leaves in blue, those left out in grey, and lesions in the colours of `classes`."""
    pixels, _, line, text_size = enlarged(measurement.pixels)
    drawn, zoom = pixels.copy(), np.divide(size_of(pixels), measurement.size)

    # Lines suit the leaves, which on a sheet are much smaller than the picture.
    sides = [math.sqrt(leaf.area * zoom.prod()) for leaf in measurement.leaves]
    width = min(line - 1, max(2, round(max(sides, default=0) / 180))) if sides else line - 1

    def trace(outlines: Iterable[Outline], colour: str) -> None:
        for outline in outlines:
            draw_outline(drawn, outline, zoom, colour, width, rim=False)

    trace(measurement.left_out, _LEFT_OUT)
    trace((leaf.outline for leaf in measurement.leaves), _LEAF)
    if measurement.marker:
        trace([Outline([measurement.marker.corners])], _MARKER)
    for name in sorted(set(measurement.lesions.labels)) if measurement.is_counted else ():
        trace(measurement.lesions.of_classes([name]).outlines, colour_of(name, classes))

    image = Image.fromarray(drawn)
    for number, leaf in enumerate(measurement.leaves if len(measurement.leaves) > 1 else (), 1):
        half_tag = np.array([2, 0.5]) * text_size
        x, y = _clear_place(leaf.outline, measurement.lesions.xyxy, half_tag / zoom) * zoom
        corner = max(0, x - half_tag[0]), y - half_tag[1]
        write_tag(image, corner, f"{number}: {leaf.percent:.1f}%", "", round(0.8 * text_size), line)
    for row, caption in enumerate(_captions(measurement)):
        write_tag(image, (0, row * 1.3 * text_size), caption, "", text_size, line)
    return image


def _clear_place(leaf: Outline, lesions: Floats, half_tag: Floats) -> Floats:
    """The leaf's middle, or a point towards its edge where a tag hides less of the lesions."""
    middle, edge = geometry.centres(leaf.bounds), np.concatenate(leaf.rings)
    places = np.vstack([middle, middle + 0.6 * (edge[:: math.ceil(len(edge) / 16)] - middle)])
    tags = np.hstack([places - half_tag, places + half_tag])
    return places[geometry.intersection(tags[:, None], lesions).sum(axis=1).argmin()]


def _captions(measurement: Measurement) -> list[str]:
    if not measurement.is_counted:
        return [measurement.notes[0].capitalize()]
    percent = measurement.percent
    share = "no leaf found" if percent is None else f"{percent:.2f}% of leaf area"
    flags = ["Unlike the model's training photos"] if measurement.unfamiliar else []
    return [f"Lesions: {measurement.lesion_count}, {share}", *flags]
