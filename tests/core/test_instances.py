import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from detect import Boxes, Detections, Outline
from detect.core import geometry

TRIANGLE = Outline([[(10, 10), (30, 10), (10, 20)]])


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_a_mask_with_holes_and_parts_comes_back_from_its_outline(mask):
    outline = Outline.from_mask(mask, left=5, top=3)
    assert (outline is None) == (not mask.any())
    if outline:
        height, width = mask.shape
        assert (outline.mask((5, 3, 5 + width, 3 + height)) == mask).all()
        assert coco_mask.area(outline.rle((40, 40))) == mask.sum()


def test_only_a_level_rectangle_is_a_box():
    assert Outline([[(1, 1), (9, 1), (9, 5), (1, 5), (1, 1)]]).is_rectangle
    assert not Outline([[(5, 0), (10, 5), (5, 10), (0, 5)]]).is_rectangle
    assert not TRIANGLE.is_rectangle


def test_indexing_and_joining_carry_every_column():
    boxes = Boxes(
        [[10, 10, 30, 20], [0, 0, 4, 4]], ["a", "b"], crowd=[0, 1], outlines=[TRIANGLE, None]
    )
    swapped = Boxes.concatenate([boxes[1], boxes[[]], boxes[np.array([True, False])]])
    assert swapped.labels.tolist() == ["b", "a"] and swapped.crowd.tolist() == [True, False]
    assert swapped.outlines.tolist() == [None, TRIANGLE] and swapped.areas.tolist() == [16, 200]


def test_a_turned_outline_gives_the_box():
    boxes = Boxes([TRIANGLE.bounds], ["a"], outlines=[TRIANGLE])
    turned = boxes.transformed(geometry.turning(0.5), (40, 0))
    assert turned.xyxy[0] == pytest.approx(turned.outlines[0].bounds)
    assert boxes.rescaled((100, 100), (200, 50)).xyxy.tolist() == [[20, 5, 60, 10]]


def test_a_lesion_is_one_row_and_its_other_classes_are_runners_up():
    found = Detections.from_class_scores(
        [[0, 0, 4, 4], [5, 5, 9, 9]], [[0.3, 0.6], [0.9, 0.001]], ("a", "b"), capped=True
    )
    assert found.labels.tolist() == ["b", "a"] and found.scores.tolist() == [0.6, 0.9]
    assert found.runners_up().labels.tolist() == ["a"]
    joined = Detections.concatenate([Detections([[1, 1, 2, 2]], ["c"], [0.5]), found.above(0.7)])
    assert joined.capped and joined.classes == ("c", "a", "b")
    assert joined.class_scores.tolist() == [[0.5, 0, 0], [0, 0.9, 0.001]]
