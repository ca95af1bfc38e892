"""Leaves by colour, until the `leaves` model is shipped."""

from detect.core.instances import Detections
from detect.images import size_of
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background


class ByColour:
    def run(self, inputs, outlines_from=None):
        try:
            outlines = objects_on_plain_background(inputs[0], size_of(inputs[0]))
        except NothingStandsOutError:
            return [Detections()]
        boxes = [outline.bounds for outline in outlines]
        return [Detections(boxes, ["leaf"] * len(boxes), [1] * len(boxes), outlines=outlines)]
