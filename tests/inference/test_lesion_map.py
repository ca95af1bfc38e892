import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detect import Detections
from detect.inference.lesion_map import reconciled

CLASSES, ORGANS = ("blight", "rust", "leaf"), ("leaf",)
FRAME = (0, 0, 200, 160)


def lesion_map(*boxes):
    logits = np.full((80, 100), -6, np.float32)
    for left, top, right, bottom in boxes:
        logits[top // 2 : bottom // 2, left // 2 : right // 2] = 6
    return logits


def found(*rows):
    boxes, scores = [row[:4] for row in rows], [row[4] for row in rows]
    return Detections.from_class_scores(boxes, scores, CLASSES).best_first()


def test_a_blight_that_was_found_only_as_its_darkest_spot_gets_a_row_of_that_class():
    spot, leaf = (30, 30, 40, 40, [0.2, 0.7, 0]), (20, 20, 122, 100, [0, 0, 0.9])
    result = reconciled(found(spot, leaf), lesion_map((20, 20, 120, 100)), ORGANS, 0.3)
    assert result.labels.tolist() == ["leaf", "rust", "rust"]
    assert result.xyxy.tolist() == [[*leaf[:4]], [*spot[:4]], [20, 20, 120, 100]]
    assert result.scores[2] == pytest.approx(0.5, abs=0.01)
    assert result.outlines[2].mask(FRAME).sum() == pytest.approx(100 * 80, rel=0.01)


def test_a_doubtful_box_around_a_sure_region_rises_and_gets_no_double():
    result = reconciled(
        found((24, 20, 120, 110, [0.1, 0, 0])), lesion_map((20, 20, 120, 100)), ORGANS, None
    )
    assert result.xyxy.tolist() == [[20, 20, 120, 100]] and result.scores[0] > 0.45
    assert not result.outlined.any()


def test_lesions_that_touch_stay_apart():
    large, small = (20, 20, 100, 100, [0.9, 0, 0]), (100, 40, 130, 70, [0, 0.8, 0])
    before = found(large, small)
    result = reconciled(before, lesion_map(large[:4], small[:4]), ORGANS, 0)
    assert result.xyxy.tolist() == before.xyxy.tolist() and not result.outlined.any()


@given(st.integers(0, 1000))
def test_boxes_and_scores_do_not_depend_on_whether_outlines_are_wanted(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 100, (8, 2))
    boxes = np.hstack([corners, corners + rng.integers(4, 60, (8, 2))])
    before = found(*((*(box + rng.uniform(-1, 1, 4)), rng.uniform(0, 1, 3)) for box in boxes[2:]))
    bare, outlined = (reconciled(before, lesion_map(*boxes[:5]), ORGANS, at) for at in (None, 0))
    assert (bare.xyxy == outlined.xyxy).all() and (bare.scores == outlined.scores).all()
    assert (np.diff(bare.scores) <= 0).all() and len(bare) >= len(before)
    assert bare.class_scores.max(axis=1) == pytest.approx(bare.scores)
    assert (bare.of_classes(ORGANS).xyxy == before.of_classes(ORGANS).xyxy).all()
