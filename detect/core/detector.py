"""What the verbs ask of anything that finds lesions."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from detect.core.instances import Detections

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB


class Detector(Protocol):
    """RGB arrays in, `Detections` out, whatever runs behind it.

    It may also have `classes`, which fixes their order, and `organs`, those that are no lesions.
    """

    @property
    def score_threshold(self) -> float:
        """The score from which a detection counts as a lesion."""

    def detect(self, photos: Sequence[Pixels]) -> list[Detections]:
        """Every candidate on each photo, also those below the threshold: AP needs them."""
