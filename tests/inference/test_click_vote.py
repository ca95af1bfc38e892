import numpy as np
import pytest

from detect import Detections
from detect.core import geometry
from detect.inference.click_vote import Candidates, likeliest_box

NO_OTHERS = np.zeros((0, 4))


def around(centre, *sides):
    boxes = [np.tile(centre, 2) + np.array([-side, -side, side, side]) / 2 for side in sides]
    return Detections(boxes, ["spot"] * len(sides), [0.6] * len(sides))


def test_a_careless_click_does_not_move_a_box_that_all_agree_on():
    sure = around((50, 50), 40)
    box = likeliest_box(np.array([56, 45]), Candidates(sure, sure, sure), NO_OTHERS)
    assert box.tolist() == [30, 30, 70, 70]


def test_between_two_sizes_the_box_fits_both_and_moves_towards_the_click():
    small, large = around((50, 50), 40), around((50, 50), 62)
    box = likeliest_box(np.array([54, 50]), Candidates(small, Detections(), large), NO_OTHERS)
    assert geometry.iou(small.xyxy, large.xyxy) < 0.5
    assert min(geometry.iou(box, small.xyxy), geometry.iou(box, large.xyxy)) > 0.5
    assert geometry.centres(box) == pytest.approx((52, 50), abs=1.5)


@pytest.mark.parametrize("side", [10, 30])
def test_of_a_core_and_its_halo_the_one_like_the_other_lesions_wins(side):
    both = around((50, 50), 10, 30)
    others = around((200, 200), *[side] * 5).xyxy
    box = likeliest_box(np.array([50, 50]), Candidates(both, both, both), others)
    assert geometry.iou(box, around((50, 50), side).xyxy) > 0.9
