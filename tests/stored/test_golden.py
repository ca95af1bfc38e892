"""The shipped models' best detections on generated photos.

Those of `field-diseases` are what version 0.3.0 gave. Write a model's anew, from `best_detections`,
only when its weights are replaced.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import detect
from detect.data.synthetic import synthetic_leaf
from detect.model_file import shipped_models

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


def best_detections(name, device, count=3):
    photos = [synthetic_leaf(np.random.default_rng(seed), 256, 6)[0] for seed in (1, 2)]
    model = detect.load_model(name, device=device)
    model.leaf_finder = None  # the network alone: the search of leaves has tests of its own
    answers = model.detect(photos)
    return [
        [
            [label, round(score, 3), *box]
            for label, score, box in zip(
                found.labels, found.scores.tolist(), found.xyxy.round(1).tolist(), strict=True
            )
            if score > 0.05
        ][:count]
        for found in answers
    ]


@pytest.mark.parametrize("name", shipped_models())
@pytest.mark.parametrize(
    ("device", "score_margin", "box_margin"), [("torch-cpu", 0.01, 0.3), ("cpu", 0.1, 4)]
)
def test_a_shipped_model_gives_its_golden_detections(name, device, score_margin, box_margin):
    assert all(GOLDEN[name])
    for expected, found in zip(GOLDEN[name], best_detections(name, device, 20), strict=True):
        for label, score, *box in expected:
            nearest = min(found, key=lambda row: np.abs(np.subtract(row[2:], box)).max())
            assert nearest[:2] == [label, pytest.approx(score, abs=score_margin)]
            assert nearest[2:] == pytest.approx(box, abs=box_margin)
