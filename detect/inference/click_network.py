"""The small network that tells the box of the lesion around a click.

It sees the photo in log-polar coordinates, where a larger lesion is the same picture shifted
outwards. So one pass covers lesions of every size, and what it learnt of one size holds for all.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from detect.core import geometry
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.paths import packaged_folder
from detect.inference.magnifier import Magnifier
from detect.inference.views import root_area

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

RADII = np.geomspace(1, 400, 64)  # of the rings that it sees
_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
RINGS = RADII[:, None, None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # (R, A, 2)
ASPECTS = np.geomspace(1 / 20, 20, 21)  # width over height
# The boxes among which it chooses have the area of the square around a ring, in each aspect.
EXTENTS = 2 * RADII[:, None, None] * ASPECTS[:, None] ** np.array([0.5, -0.5])  # (R, ASPECTS, 2)
VIEW, PROBABILITIES, SHIFTS = "rings", "probabilities", "shifts"
_PHOTO_SIDE = 1000  # on a larger photo the rings widen; any sooner, and small spots are lost
_LIKELIEST = 60


def boxes_around(point: Floats, magnifier: Magnifier) -> Detections:
    """The likeliest boxes. Their scores add up to about the probability of a lesion there."""
    scale = max(1, root_area(magnifier.size) / _PHOTO_SIDE)
    view = magnifier.rings(point + scale * RINGS)[None].astype(np.float32)
    probabilities, shifts = _session().run([PROBABILITIES, SHIFTS], {VIEW: view})
    extents = scale * EXTENTS
    centres = point + shifts[0, :, None] * extents
    rows = np.argsort(-probabilities, axis=None)[:_LIKELIEST]
    boxes = geometry.around(centres.reshape(-1, 2)[rows], extents.reshape(-1, 2)[rows])
    return Detections(boxes, [""] * len(rows), probabilities.ravel()[rows])


@cache
def _session() -> InferenceSession:
    from detect.inference.cpu_runtime import onnx_session

    return onnx_session((packaged_folder("weights") / "clicks.onnx").read_bytes())
