"""A picture of what was measured."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageColor

from detect.core.detector import Pixels
from detect.drawing import COLOURS, canvas, write_tag
from detect.measuring.severity import Measurement, Record


def draw_overlay(
    pixels: Pixels, own: Measurement, classes: Sequence[str], record: Record
) -> Image.Image:
    """Leaves outlined in blue, and lesions' pixels outlined in their class's colour. `pixels` were measured."""
    image, zoom, line, text_size = canvas(pixels)
    drawn = np.array(image)

    def outline(mask: np.ndarray, colour: str, width: int) -> None:
        enlarged = cv2.resize(mask.astype(np.uint8) * 255, image.size) > 127
        outlines, _ = cv2.findContours(
            enlarged.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        cv2.polylines(drawn, outlines, True, ImageColor.getrgb(colour), width, cv2.LINE_AA)

    outline(own.leaf_map > 0, "#1050ff", line - 1)
    for number, name in enumerate(classes):
        if (wanted := np.append(False, own.detections.labels == name)).any():
            outline(wanted[own.lesion_map], COLOURS[number % len(COLOURS)], line - 1)
    image = Image.fromarray(drawn)
    if len(own.leaf_areas) > 1:
        from scipy import ndimage

        for number, (rows, columns) in enumerate(ndimage.find_objects(own.leaf_map)):
            percent = 100 * own.diseased_areas[number] / own.leaf_areas[number]
            corner = columns.start * zoom, (rows.start + rows.stop) / 2 * zoom
            write_tag(
                image, corner, f"{number + 1}: {percent:.1f}%", "", round(0.8 * text_size), line
            )
    percent = record["percent_leaf_area"]
    share = "no leaf found" if percent is None else f"{percent:.2f}% of leaf area"
    write_tag(image, (0, 0), f"Lesions: {record['lesions']}", f", {share}", text_size, line)
    return image
