import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detect import Detections
from detect.core import geometry
from detect.inference.click_vote import likeliest_box, means_a_lesion

SIZE, MIDDLE, NONE = (100, 100), np.array([50, 50]), Detections()


def around(centre, scores_by_side):
    boxes = [geometry.around(np.array(centre), np.full(2, side)) for side in scores_by_side]
    return Detections(boxes, ["spot"] * len(boxes), list(scores_by_side.values()))


def test_a_careless_click_does_not_move_a_box_that_both_agree_on():
    sure = around(MIDDLE, {40: 0.9})
    assert likeliest_box(np.array([56, 45]), sure, sure, SIZE).tolist() == [30, 30, 70, 70]


def test_between_two_sizes_the_box_fits_both():
    guessed = around(MIDDLE, {40: 0.5, 62: 0.45})
    assert geometry.iou(*guessed.xyxy) < 0.5
    assert geometry.iou(likeliest_box(MIDDLE, guessed, NONE, SIZE), guessed.xyxy).min() > 0.5


def test_of_a_core_and_its_halo_the_detected_one_wins():
    guessed = around(MIDDLE, {10: 0.5, 30: 0.45})
    for side in (10, 30):
        detected = around(MIDDLE, {side: 0.4})
        assert (likeliest_box(MIDDLE, guessed, detected, SIZE) == detected.xyxy).all()


def test_a_model_of_whole_leaves_overrules_a_network_that_is_unsure_of_a_speck():
    leaf = around((45, 55), {80: 0.8})
    for speck in (around(MIDDLE, {6: 0.6}), around(MIDDLE, {6: 0.001}), NONE):
        assert means_a_lesion(MIDDLE, speck, leaf)
        assert (likeliest_box(MIDDLE, speck, leaf, SIZE) == leaf.xyxy).all()


def test_a_faint_spot_is_a_lesion_only_if_the_model_sees_it_too():
    faint = around(MIDDLE, {10: 0.2})
    assert means_a_lesion(MIDDLE, faint, around(MIDDLE, {10: 0.1}))
    assert not means_a_lesion(MIDDLE, faint, NONE) and not means_a_lesion(MIDDLE, NONE, NONE)
    assert means_a_lesion(MIDDLE, around(MIDDLE, {10: 0.8}), NONE)


@pytest.mark.parametrize(("score", "like"), [(-3, 0), (90, 1)])
def test_a_user_s_detector_may_score_in_any_range(score, like):
    guessed = around(MIDDLE, {10: 0.5, 12: 0.45})
    for side in (11, 60):
        unusual, usual = (around((52, 55), {side: value}) for value in (score, like))
        assert means_a_lesion(MIDDLE, guessed, unusual)
        box = likeliest_box(MIDDLE, guessed, unusual, SIZE)
        assert (box == likeliest_box(MIDDLE, guessed, usual, SIZE)).all()


@given(st.tuples(*[st.floats(0, 99.99)] * 2), st.floats(2, 300))
def test_the_box_has_whole_pixels_of_the_photo(point, side):
    box = likeliest_box(np.array(point), around(point, {side: 0.9}), NONE, SIZE)
    assert (box == geometry.clipped(box, SIZE).round()).all() and geometry.area(box) > 0
