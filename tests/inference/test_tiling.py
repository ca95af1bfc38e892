from collections import Counter

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import detect
from detect.core import geometry
from detect.core.instances import Detections
from detect.inference.tiling import WINDOW, Tiler, window_starts
from tests.inference.fakes import COLOURS, ColourDetector, spotted_leaf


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


class Outliner:
    """`ColourDetector` as a runtime with a mask head."""

    name, batch_size = "fake", 1

    def __init__(self):
        self.largest_input = 0

    def run(self, inputs, outlines_from=None):
        return ColourDetector(outlines_from is not None).detect(inputs)

    def outline(self, pixels, boxes, is_organ=None):
        self.largest_input = max(self.largest_input, pixels.size // 3)
        (found,) = ColourDetector().detect([pixels])
        return list(found.outlines[geometry.iou(boxes[:, None], found.xyxy).argmax(axis=1)])


def streaked_leaf():
    """Spots all over a leaf that is larger than a window, and a thin streak across three."""
    spots = [("<b>spot", x, y, 9) for x in range(500, 1500, 97) for y in (250, 1100)]
    pixels = spotted_leaf((2016, 1344), spots)
    return cv2.line(pixels, (200, 600), (1800, 800), COLOURS["rust"], 2)


def test_outlines_cross_seams_pixel_for_pixel_and_the_boxes_do_not_depend_on_them():
    pixels, everything = streaked_leaf(), (0, 0, 2016, 1344)
    tiler = Tiler(runtime=Outliner(), large_lesion=60, threshold=0.5, organs=("leaf",))
    found = tiler.run(pixels, outlines_from=0.5)
    assert Counter(found.labels) == {"leaf": 1, "rust": 1, "<b>spot": 22}
    for name in ("rust", "<b>spot"):
        covered = sum(outline.mask(everything) for outline in found.of_classes([name]).outlines)
        assert np.array_equal(covered, (pixels == COLOURS[name]).all(axis=2))
    assert np.array_equal(tiler.run(pixels).xyxy, found.xyxy)


def test_given_boxes_are_outlined_in_windows_and_in_pixels_of_the_full_photo():
    pixels = streaked_leaf().repeat(2, axis=0).repeat(2, axis=1)
    truth = ColourDetector().detect([pixels])[0].without_classes(["rust"])
    info = detect.load_model("coffee-lesions").info
    model = detect.Model(info.model_copy(update={"has_outlines": True}), runtime := Outliner())
    boxes = detect.Boxes(truth.xyxy, truth.labels, outlines=[None] * 22 + [truth.outlines[-1]])
    outlined = model.outline(pixels, boxes, tile=2 * info.input_size)
    assert outlined.outlines[-1] is truth.outlines[-1] and runtime.largest_input <= 1.5 * WINDOW**2
    bounds = np.array([outline.bounds for outline in outlined.outlines])
    assert geometry.iou(bounds, truth.xyxy).min() > 0.98
