import numpy as np
import pytest

from detect.tasks.decoding import decode_detections

CLASSES = ("rust", "miner", "leaf")
BOX, NEAR, FAR = [0, 0, 100, 100], [4, 0, 100, 100], [200, 0, 300, 100]


def decoded(rows, repeats_boxes):
    boxes = np.array([box for box, _, _ in rows], np.float32).reshape(-1, 4)
    labels = np.array([CLASSES.index(name) for _, name, _ in rows], int)
    scores = np.array([score for *_, score in rows])
    outputs = {"input_boxes": boxes, "scores": scores, "labels": labels, "capped": np.array([0])}
    return decode_detections(outputs, CLASSES, ["leaf"], repeats_boxes=repeats_boxes)


def test_repeated_boxes_are_one_lesion_whose_runners_up_score_as_before():
    found = decoded(
        [(FAR, "rust", 0.3), (BOX, "rust", 0.2), (BOX, "miner", 0.5)], repeats_boxes=True
    )
    assert (found.labels.tolist(), found.xyxy.tolist()) == (["miner", "rust"], [BOX, FAR])
    assert found.class_scores.tolist() == [[0.4, 0.5, 0], [0.3, 0, 0]]
    assert found.runners_up().scores.tolist() == [0.2]


def test_near_boxes_of_other_classes_are_one_lesion_but_a_leaf_is_not_its_blight():
    rows = [(NEAR, "rust", 0.6), (BOX, "miner", 0.7), (BOX, "leaf", 0.9), (FAR, "rust", 0.1)]
    found = decoded(rows, repeats_boxes=False)
    assert found.xyxy.tolist() == [BOX, BOX, FAR]
    assert found.class_scores.tolist() == [[0, 0, 0.9], [0.6, 0.7, 0], [0.1, 0, 0]]


@pytest.mark.parametrize("repeats_boxes", [True, False])
@pytest.mark.parametrize("rows", [[], [([5, 5, 5, 9], "rust", 0.9)]])
def test_no_rows_or_empty_boxes_give_no_detections(rows, repeats_boxes):
    assert decoded(rows, repeats_boxes).class_scores.shape == (0, 3)
