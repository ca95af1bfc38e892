"""Finding a photo's leaves."""

from detect.core.instances import Detections
from detect.inference.views import Views
from detect.measuring.plain_background import NothingStandsOutError, objects_on_plain_background


def find_leaves(views: Views, *, closely: bool = False) -> Detections:
    try:
        outlines = objects_on_plain_background(views.copy(0), views.size)
    except NothingStandsOutError:
        return Detections()
    boxes = [outline.bounds for outline in outlines]
    return Detections(boxes, ["leaf"] * len(boxes), [1] * len(boxes), outlines=outlines)
