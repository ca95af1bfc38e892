import pytest

from detect import Boxes, Detections, LesionError
from detect.metrics.evaluation import score_detections
from detect.metrics.outcomes import outcomes_of
from tests.support import dataset_of

LEAF, SPOT, OTHER = [0, 0, 40, 40], [0, 0, 10, 10], [20, 20, 30, 30]
LEAF_WITH_SPOTS = Boxes([LEAF, SPOT, OTHER], ["leaf", "rust", "blight"])


def scored(truth, found, **settings):
    return score_detections(dataset_of(truth), {"0.jpg": found}, **settings)


def test_runners_up_count_only_in_ap():
    truth = Boxes([SPOT, OTHER], ["a", "b"])
    found = Detections.from_class_scores([SPOT, OTHER], [[0.9, 0], [0.5, 0.4]], ["a", "b"])
    scores = scored(truth, found, score_threshold=0.05)
    assert (scores.ap50, scores.voc_ap50, scores.precision, scores.recall) == (1, 1, 0.5, 0.5)
    assert scores.confusion.tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert outcomes_of(scores).errors_by_photo(1).sum() == 1
    assert scores.best_score_threshold == pytest.approx(0.7)


def test_organs_are_classes_but_no_lesions():
    dataset = dataset_of(Boxes([LEAF, SPOT], ["leaf", "rust"]), Boxes([LEAF], ["leaf"]))
    found = {
        "0.jpg": Detections([SPOT, OTHER], ["rust", "fruit"], [0.8, 0.9]),
        "1.jpg": Detections([LEAF], ["leaf"], [0.9]),
    }
    scores = score_detections(dataset, found, score_threshold=0.5)
    assert (scores.boxes, scores.ap, scores.precision, scores.recall) == (1, 1, 1, 1)
    assert (scores.healthy_photos, scores.false_alarms_per_healthy_photo) == (1, 0)
    assert (scores.photo_accuracy, scores.notes) == (1, ())
    assert scores.per_class().loc["leaf", ["recall", "organ"]].tolist() == [0.5, True]


@pytest.mark.parametrize(
    ("truth", "classes"),
    [
        (LEAF_WITH_SPOTS, ["leaf"]),
        (LEAF_WITH_SPOTS[0], ["leaf"]),
        (LEAF_WITH_SPOTS[0], ["leaf", "a"]),
    ],
)
def test_only_organs_are_scored_where_one_side_has_no_lesion_class(truth, classes):
    found = Detections([LEAF, SPOT], ["leaf", "a"], [0.9, 0.9]).of_classes(classes)
    scores = scored(truth, found, model_classes=classes)
    assert (scores.boxes, scores.ap, scores.precision, scores.recall) == (1, 1, 1, 1)
    assert [row.name for row in scores.classes] == ["leaf"]


def test_a_model_of_leaves_on_labels_without_leaves_is_refused():
    with pytest.raises(LesionError, match=r"none of the detector's classes \(leaf\)"):
        scored(LEAF_WITH_SPOTS[1:], Detections(), model_classes=["leaf"])


def test_any_lesion_joins_the_lesion_classes():
    found = Detections([SPOT, SPOT, OTHER], ["blight", "rust", "mould"], [0.9, 0.85, 0.8])
    scores = scored(LEAF_WITH_SPOTS, found, any_lesion=True, score_threshold=0.5)
    assert (scores.ap, scores.precision, scores.recall) == (1, 1, 1)
    assert [row.name for row in scores.classes] == ["lesion", "leaf"]


def test_a_model_of_just_lesion_is_scored_over_any_lesion_unasked():
    found = Detections.from_class_scores([SPOT, OTHER], [[0.9, 0.1]] * 2, ["lesion", "leaf"])
    scores = scored(LEAF_WITH_SPOTS, found)
    assert (scores.ap, scores.any_lesion) == (1, True)
    assert "any lesion" in scores.notes[0]
    assert not scored(Boxes([SPOT, OTHER], ["lesion", "rust"]), found).any_lesion


def test_doubt_between_diseases_costs_a_lesion_no_rank_over_any_lesion():
    scores = [[0.4, 0.35], [0.5, 0]]
    found = Detections.from_class_scores([SPOT, OTHER], scores, ["rust", "blight"])
    assert scored(Boxes([SPOT], ["rust"]), found, any_lesion=True).ap == pytest.approx(1)
