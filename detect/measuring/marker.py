"""The printed marker that gives a photo its scale: an ArUco marker (Garrido-Jurado et al. 2014)."""

from dataclasses import dataclass

import cv2
import numpy as np

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Size
from detect.images import size_of

# A marker's number is its side in millimetres. Others are not ours, and say nothing of the scale.
SIDES_MM = (20, 40, 80)
DICTIONARY = cv2.aruco.DICT_5X5_100
_MOST_TILT = 0.1  # between a marker's longest and shortest side or diagonal


@dataclass(frozen=True, eq=False)
class Marker:
    """`corners` (4, 2) are those of its black square, in pixels of the photo."""

    side_mm: int
    corners: Floats

    @property
    def pixels_per_mm(self) -> float:
        """From its area, which a slant shrinks as it does that of a leaf beside it."""
        return float(np.sqrt(cv2.contourArea(self.corners.astype(np.float32))) / self.side_mm)

    @property
    def is_slanted(self) -> bool:
        sides = np.linalg.norm(self.corners - np.roll(self.corners, 1, axis=0), axis=1)
        diagonals = np.linalg.norm(self.corners[:2] - self.corners[2:], axis=1) / np.sqrt(2)
        lengths = np.concatenate([sides, diagonals])
        return bool(lengths.min() < (1 - _MOST_TILT) * lengths.max())


def find_marker(pixels: Pixels, size: Size) -> Marker | None:
    """The largest of our markers on a photo of `size`. `pixels` may be a smaller copy."""
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = 23
    settings.minMarkerPerimeterRate = 0.06
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(DICTIONARY), settings)
    corners, numbers, _ = detector.detectMarkers(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    scale = np.divide(size, size_of(pixels))
    markers = [
        Marker(side_mm=int(number), corners=(points.reshape(4, 2) + 0.5) * scale)
        for points, number in zip(corners, np.ravel(numbers) if corners else (), strict=True)
        if number in SIDES_MM
    ]
    return max(markers, key=lambda marker: marker.pixels_per_mm * marker.side_mm, default=None)
