from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detect
from detect import Detections
from detect.data.synthetic import synthetic_leaf
from detect.inference.flip_averaging import FlipAveraging, fused
from detect.inference.runtime import RawAnswer
from detect.model_file import ModelFile
from tests.inference.fakes import COLOURS, ColourDetector, spotted_leaf


def scored(*rows):
    """Rows of a box, and its scores for the classes a, b and leaf."""
    boxes, scores = zip(*rows, strict=True)
    return Detections.from_class_scores(boxes, scores, ("a", "b", "leaf"))


class ColourRuntime:
    """Its lesion map shows the rust, which it gives no box."""

    name, batch_size = "colours", 1

    def run_raw(self, inputs):
        answers = []
        for pixels in inputs:
            found = ColourDetector(outlines=False).detect([pixels])[0]
            is_rust = (pixels[::2, ::2] == COLOURS["rust"]).all(axis=2)
            answers.append(RawAnswer(found.without_classes(["rust"]), np.where(is_rust, 5.0, -5)))
        return answers

    def outline(self, pixels, boxes, is_organ):
        return [None] * len(boxes)


def test_scores_are_means_over_all_passes_and_boxes_are_weighted():
    first = scored(([0, 0, 10, 10], [0.6, 0.3, 0]), ([50, 50, 60, 60], [0.8, 0, 0]))
    found = fused([first, scored(([0, 0, 10, 15], [0.1, 0.9, 0]))], ["leaf"])
    assert found.labels.tolist() == ["b", "a"]
    assert found.xyxy == pytest.approx(np.array([[0, 0, 10, 13], [50, 50, 60, 60]]))
    assert found.class_scores == pytest.approx(np.array([[0.35, 0.6, 0], [0.4, 0, 0]]))


def test_a_blight_is_not_fused_with_the_leaf_that_it_fills():
    box = [0, 0, 90, 90]
    found = fused([scored((box, [0.8, 0, 0])), scored((box, [0, 0, 0.6]))], ["leaf"])
    assert dict(zip(found.labels, found.scores, strict=True)) == {"a": 0.4, "leaf": 0.3}


def test_passes_that_find_nothing_count_and_a_cap_is_kept():
    plain = Detections([[0, 0, 10, 10]], ["a"], [0.8], capped=True)
    found = fused([Detections(), plain], ())
    assert (found.scores.tolist(), found.capped) == ([0.4], True)
    assert not fused([Detections(), Detections()], ())


@given(st.lists(st.tuples(*[st.integers(1, 20)] * 4), min_size=1, max_size=12, unique=True))
def test_passes_that_agree_change_nothing_however_their_boxes_overlap(rows):
    boxes = [[x, y, x + width, y + height] for x, y, width, height in rows]
    one = Detections(boxes, ["a"] * len(boxes), np.linspace(0.9, 0.1, len(boxes)))
    found = fused([one, one[::-1], one, one], ())
    assert found.xyxy == pytest.approx(one.xyxy) and found.scores == pytest.approx(one.scores)


@pytest.mark.parametrize("passes", [2, 4])
def test_boxes_and_maps_are_flipped_back(passes):
    pixels = spotted_leaf(spots=(("rust", 80, 70, 25), ("<b>spot", 200, 120, 10)))
    (found,) = FlipAveraging(ColourRuntime(), passes, ("leaf",)).run([pixels], 0)
    _, spot, patch = found.xyxy
    assert spot == pytest.approx([190, 110, 211, 131]) and found.scores[1] == pytest.approx(0.9)
    assert patch == pytest.approx([55, 45, 106, 96], abs=2.1) and found.outlined[2]


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_an_averaging_model_outlines_a_mirrored_photo_alike(device):
    model = detect.load_model("lesions", device=device).with_flip_averaging(4)
    model.leaf_finder = None
    pixels = synthetic_leaf(np.random.default_rng(0), 384, 4)[0]
    found, mirrored = (model.predict(photo).detections for photo in (pixels, pixels[:, ::-1]))
    assert len(found) >= 2 and found.outlined.all()
    assert mirrored.transformed([[-1, 0], [0, 1]], (384, 0)).xyxy == pytest.approx(
        found.xyxy, abs=0.5
    )


def test_each_verb_takes_it_and_leaves_the_model_as_it_was(leaves, model):
    photo, averaging = leaves / "test/synthetic-leaf-000.jpg", model.with_flip_averaging(2)
    expected = averaging.predict(photo).detections
    assert detect.predict(model, photo, flip_averaging=2)[0].detections.scores.tolist() == (
        expected.scores.tolist()
    )
    assert model.predict(photo).detections.scores.tolist() != expected.scores.tolist()
    scores = detect.evaluate(leaves, model, flip_averaging=2)
    assert scores.ap == detect.evaluate(leaves, averaging).ap and scores.ap50 > 0.8
    ours, theirs = detect.measure(model, photo, flip_averaging=2), detect.measure(averaging, photo)
    assert ours.table("lesions").equals(theirs.table("lesions"))


def test_a_models_config_sets_its_default(model, tmp_path):
    stored = ModelFile.load(model.path)
    info = stored.info.model_copy(update={"config": stored.info.config.changed(flip_averaging=4)})
    replace(stored, info=info).save(path := tmp_path / "averaging.safetensors")
    assert (model.flip_averaging, detect.load_model(path).flip_averaging) == (1, 4)


def test_what_cannot_be_averaged_is_refused(leaves, model):
    photo = leaves / "test/synthetic-leaf-000.jpg"
    with pytest.raises(detect.LesionError, match="1, 2 or 4, not 3"):
        detect.predict(model, photo, flip_averaging=3)
    with pytest.raises(detect.LesionError, match="needs a model file"):
        detect.predict(ColourDetector(), photo, flip_averaging=2)
    with pytest.raises(detect.LesionError, match="need a model"):
        detect.measure(leaves, photo, flip_averaging=2)
