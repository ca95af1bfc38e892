import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from detect.core import geometry
from detect.core.instances import Boxes, Detections

boxes = st.tuples(*[st.integers(0, 15)] * 2, *[st.integers(1, 15)] * 2).map(
    lambda v: np.array([v[0], v[1], v[0] + v[2], v[1] + v[3]], dtype=float)
)


def painted(box, size=(40, 32)):
    mask = np.zeros(size[::-1], dtype=bool)
    left, top, right, bottom = box.astype(int)
    mask[top:bottom, left:right] = True
    return mask


@given(boxes, boxes)
def test_iou_counts_pixels(first, second):
    a, b = painted(first), painted(second)
    assert geometry.iou(first, second) == pytest.approx((a & b).sum() / (a | b).sum())


@given(boxes, st.integers(1, 8))
def test_a_box_turns_upright_with_its_pixels(box, orientation):
    image = Image.fromarray(painted(box))
    image.getexif()[0x0112] = orientation
    turned = geometry.turned_upright(box[None], (40, 32), orientation)
    assert tuple(turned[0]) == ImageOps.exif_transpose(image).getbbox()


@given(boxes)
def test_rescaling_there_and_back_changes_nothing(box):
    there = geometry.rescaled(box, (40, 32), (1000, 77))
    assert geometry.rescaled(there, (1000, 77), (40, 32)) == pytest.approx(box)


def test_boxes_are_validated_and_frozen():
    with pytest.raises(ValueError, match="xmin <= xmax"):
        Boxes([[5, 0, 1, 1]], ["a"])
    with pytest.raises(ValueError, match="scores has shape"):
        Detections([[0, 0, 1, 1]], ["a"], [])
    with pytest.raises(ValueError, match="read-only"):
        Boxes([[0, 0, 1, 1]], ["a"]).xyxy[0, 0] = 1
