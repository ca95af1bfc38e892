"""Measuring a photo file, given a detector's boxes."""

import math

from detect.core.detector import Pixels
from detect.core.geometry import Size
from detect.core.instances import Detections
from detect.images import PhotoSource, fit_within, read_capture, read_photo
from detect.inference.predictor import Model
from detect.measuring.severity import Measurement, Record, Tables, measure_photo

_LEAST_SIDE, _MOST_PIXELS = 1024, 25e6


def measured(
    model: Model, tables: Tables, photo: PhotoSource, name: str, found: Detections, tile: int | None
) -> tuple[Pixels, Measurement, Record]:
    """The pixels that were measured, the measurement, and the photo's row. It works at twice the model's scale."""

    def fit(size: Size) -> Size:
        limit = max(size) * math.sqrt(_MOST_PIXELS / (size[0] * size[1]))
        return fit_within(min(max(2 * max(model.input_size(size, tile)), _LEAST_SIDE), limit))(size)

    pixels, size = read_photo(photo, fit)
    measurement = measure_photo(pixels, size, found)
    return pixels, measurement, tables.photo(name, measurement) | read_capture(photo)._asdict()
