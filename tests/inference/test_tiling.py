import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from detect.core import geometry
from detect.core.instances import Detections
from detect.inference.tiling import WINDOW, Tiler, window_starts


class Blobs:
    """A perfect detector of the regions of each grey level."""

    batch_size = 1

    def run(self, inputs, outlines_from=None):
        outputs = []
        for pixels in inputs:
            masks = ((pixels[..., 0] == level).astype(np.uint8) for level in (100, 200))
            stats = np.concatenate(
                [cv2.connectedComponentsWithStats(mask)[2][1:, :4] for mask in masks]
            )
            boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(float)[
                stats[:, 2:].min(axis=1) > 1
            ]
            outputs.append(Detections(boxes, ["spot"] * len(boxes), np.full(len(boxes), 0.9)))
        return outputs


def found_on(boxes, size=(2400, 1600)):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes):
        pixels[top:bottom, left:right] = (100, 200)[number % 2]
    return Tiler(runtime=Blobs(), large_lesion=60, threshold=0.5).run(pixels).xyxy


@given(st.integers(1, 300).map(lambda cells: 32 * cells), st.integers(96, 384))
def test_windows_cover_the_length_with_the_overlap(length, overlap):
    starts, side = window_starts(length, overlap)
    assert (starts[0], starts[-1] + side, side % 32) == (0, length, 0) and side <= WINDOW
    assert (np.diff(starts) <= side - overlap + 1).all()


@given(st.integers(0, 60), st.integers(6, 60))
def test_touching_lesions_stay_separate_and_none_is_doubled_at_a_seam(offset, side):
    row = [
        [left, 540 + offset, left + side, 540 + offset + side]
        for left in range(offset, 2400 - side, side)
    ]
    assert sorted(found_on(row).tolist()) == row


def test_a_lesion_larger_than_a_window_is_found_once():
    boxes = np.array([[300, 200, 1900, 1300], [2000, 100, 2030, 130]])
    found = found_on(boxes)
    assert len(found) == 2
    assert (geometry.iou(boxes[:, None], found).max(axis=1) > 0.97).all()
