from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from detect import Boxes, Detections, Diagnosis
from detect.data.distortions import DISTORTIONS
from detect.metrics.bootstrap import Resamples, resampled_figures
from detect.metrics.classification import score_diagnoses
from detect.metrics.comparison import Candidate, compared
from detect.metrics.evaluation import score_detections
from detect.metrics.outcomes import KINDS, outcomes_of
from tests.support import dataset_of


def random_case(seed, photos=8):
    rng = np.random.default_rng(seed)
    truth, found = [], {}
    for number in range(photos):
        corners = rng.uniform(0, 100, (rng.integers(0, 5), 2))
        boxes, labels = np.hstack([corners, corners + 20]), rng.choice(["a", "b"], len(corners))
        truth.append(Boxes(boxes, labels, crowd=rng.random(len(boxes)) < 0.1))
        guesses = np.repeat(boxes, 2, axis=0) + rng.uniform(-5, 5, (2 * len(boxes), 4))
        found[f"{number}.jpg"] = Detections(
            guesses, rng.choice(["a", "b"], len(guesses)), rng.random(len(guesses))
        )
    return dataset_of(*truth), found


def drawn_dataset(dataset, resamples, column):
    copies = resamples.draws[resamples.unit, column].astype(int)
    return dataset.with_photos(
        photo for photo, count in zip(dataset.photos, copies, strict=True) for _ in range(count)
    )


@given(st.integers(0, 1000))
def test_a_resample_s_ap_is_that_of_the_photos_drawn(seed):
    dataset, found = random_case(seed)
    resamples = Resamples.of(["x", "x", None, "y", "y", "y", None, None], count=3)
    figures = resampled_figures(score_detections(dataset, found).match_table, resamples)
    for column in range(3):
        scores = score_detections(drawn_dataset(dataset, resamples, column), found)
        assert (figures["ap50"][column], figures["ap"][column]) == pytest.approx(
            (scores.ap50, scores.ap), nan_ok=True
        )


@given(st.integers(0, 1000))
def test_a_classifier_s_scores_are_scikit_learn_s(seed):
    rng, classes = np.random.default_rng(seed), ("a", "b", "c")
    truth = np.append([0, 1, 2], rng.integers(0, 3, 17))
    shares = rng.integers(1, 5, (20, 3)) + 2 * np.eye(3)[truth]
    shares /= shares.sum(axis=1, keepdims=True)
    dataset = dataset_of(*[Boxes()] * 20)
    dataset = dataset.with_photos(
        replace(p, diagnosis=classes[t].upper()) for p, t in zip(dataset.photos, truth, strict=True)
    )
    answers = {
        photo.name: Diagnosis(classes, row)
        for photo, row in zip(dataset.photos, shares, strict=True)
    }
    scores, predicted = score_diagnoses(dataset, answers), shares.argmax(axis=1)
    expected = metrics.precision_recall_fscore_support(
        truth, predicted, average="macro", zero_division=0
    )[:3]
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(expected)
    assert scores.auc == pytest.approx(metrics.roc_auc_score(truth, shares, multi_class="ovr"))
    assert scores.confusion.tolist() == metrics.confusion_matrix(truth, predicted).tolist()
    resamples = Resamples.of([None] * 20, count=1)
    drawn, figures = (
        score_diagnoses(drawn_dataset(dataset, resamples, 0), answers),
        resampled_figures(scores.match_table, resamples),
    )
    assert (figures["accuracy"][0], figures["f1"][0]) == pytest.approx((drawn.accuracy, drawn.f1))


def test_groups_widen_intervals_and_pairing_cancels_the_photos():
    dataset, found = random_case(1, photos=20)
    copies = [replace(photo, group=photo.name) for photo in dataset.photos for _ in range(6)]
    widths = []
    for photos in ([replace(photo, group=None) for photo in copies], copies):
        scores = score_detections(grouped := dataset.with_photos(photos), found)
        comparison = compared(grouped, [Candidate("first", scores), Candidate("second", scores)])
        interval = comparison.entries[0].intervals["ap50"]
        assert interval.low < interval.value < interval.high
        assert (
            comparison.differences[0].interval == (0, 0, 0)
            and not comparison.differences[0].is_clear
        )
        widths.append(interval.high - interval.low)
    assert comparison.units == 20 and widths[1] > 1.8 * widths[0]


def test_each_error_has_one_kind():
    truth = Boxes([[x, 0, x + 10, 10] for x in (0, 100, 200, 300)], ["a"] * 4)
    boxes = [
        [0, 0, 10, 10],
        [0, 0, 10, 9],
        [100, 0, 110, 10],
        [206, 0, 216, 10],
        [500, 0, 510, 10],
        [300, 0, 310, 10],
    ]
    found = Detections(boxes, ["a", "a", "b", "a", "a", "a"], [0.9, 0.8, 0.8, 0.8, 0.8, 0.1])
    scores = score_detections(dataset_of(truth), {"0.jpg": found}, score_threshold=0.5)
    assert outcomes_of(scores).errors_by_photo(1).tolist() == [[1] * len(KINDS)]


@pytest.mark.parametrize(
    "distortion", [step for step in DISTORTIONS if step.kind in ("scale", "rotation")]
)
def test_boxes_follow_a_distorted_photo(distortion):
    rows, columns = np.mgrid[:128, :160]
    pixels = np.zeros((128, 160, 3), np.uint8)
    pixels[np.hypot((columns - 99.5) / 12, (rows - 49.5) / 6) <= 1] = 255
    distorted, boxes = distortion.applied(pixels, Boxes([[88, 44, 112, 56]], ["a"]), 0)
    ys, xs = np.nonzero(distorted[..., 0] > 140)
    assert boxes.xyxy[0] == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=1.1)
