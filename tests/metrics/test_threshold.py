"""The score threshold that a trained model stores."""

from pathlib import Path

import numpy as np

import detect
from detect.core.dataset import Dataset, Photo
from detect.tasks import Detection


def test_of_thresholds_with_nearly_one_f1_that_with_the_right_count_is_stored():
    boxes = np.array([[20 * row, 0, 20 * row + 10, 10] for row in range(100)])
    truth = detect.Boxes(boxes, ["rust"] * 100)
    photos = (Photo("a.jpg", Path("a.jpg"), (2000, 100), truth, split="val"),)
    # 70 sure hits have an F1 of 0.82. With 30 doubtful rows, 10 of them hits, it is 0.80.
    found = np.vstack([boxes[:80], boxes[80:] + (0, 50, 0, 50)])
    answer = detect.Detections(found, ["rust"] * 100, [0.6] * 70 + [0.4] * 30)
    verdict = Detection(classes=("rust",)).judge(
        Dataset(Path(), ("rust",), photos), {"a.jpg": answer}
    )
    assert len(answer.above(verdict.threshold)) == 100
