import numpy as np
import pytest
import torch
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

import detect
from detect.batches.whole_photos import WholePhotos
from detect.model_file import ModelFile, ModelInfo
from detect.models.fusion import Decision
from detect.tasks import Classification
from detect.tasks.base import Verdict
from detect.training import loop, selection
from detect.training.fusion import fitted_decision

RULES = {
    "lda": selection.linear_discriminant(),
    "linear-svm": LinearSVC(C=0.1, random_state=0),
    "medium-gaussian-svm": OneVsRestClassifier(SVC(gamma=1 / 6)),
    "coarse-gaussian-svm": OneVsRestClassifier(SVC(gamma=1 / (16 * 6))),
    "fine-knn": KNeighborsClassifier(1),
    "weighted-knn": KNeighborsClassifier(10, weights=lambda distances: distances**-2),
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rule", RULES)
def test_the_stored_decision_is_scikit_learn_s(rule, classes):
    rng = np.random.default_rng(0)
    labels = np.arange(260) % classes
    features = 3 + 2 * (rng.normal(size=(260, 6)) + np.eye(6)[labels])
    settings = detect.load_config("fusion-aco-nca").changed(decision=rule, selection="none").model
    decision = Decision(rule)
    decision.fit(
        fitted_decision(features[:200], labels[:200], np.arange(200), classes + 1, settings, 0)
    )
    values = (features - features[:200].mean(axis=0)) / features[:200].std(axis=0)
    expected = RULES[rule].fit(values[:200], labels[:200]).predict(values[200:])
    assert decision(torch.tensor(features[200:])).argmax(1).tolist() == expected.tolist()


def test_the_colony_and_nca_keep_the_features_that_tell_classes_apart():
    rng = np.random.default_rng(0)
    labels, photos = np.arange(300) % 3, np.arange(300)
    features = rng.normal(size=(300, 200))
    features[:, :9] += 0.9 * np.eye(3)[labels].repeat(3, axis=1)
    chosen = selection.ant_colony(features, labels, photos, 20, rng)
    kept = chosen[selection.after_nca(features[:, chosen], labels, photos, rng)]
    assert (len(chosen), len(kept)) == (20, 18)
    assert (kept < 9).sum() == (chosen < 9).sum() >= 8


def test_small_classes_are_filled_with_distinct_views_of_training_photos(class_folders):
    train = detect.load_dataset(class_folders).split("train")
    info = ModelInfo(
        classes=train.classes, config=detect.load_config("fusion-aco-nca"), input_size=64
    )
    pixels, labels, _ = map(
        np.concatenate, zip(*WholePhotos(train, info).balanced(1000), strict=True)
    )
    assert (
        np.bincount(labels).tolist() == [24] * 3
        and len(np.unique(pixels.reshape(72, -1), axis=0)) == 72
    )


def test_a_plateau_cuts_the_rate_and_then_stops_the_run(class_folders, tmp_path, monkeypatch):
    merits, cuts = iter([1, 0, 0, 0, 0, 0]), []
    monkeypatch.setattr(Classification, "judge", lambda *_: Verdict(next(merits), {}, 0))
    monkeypatch.setattr(
        loop.Stepper,
        "step",
        lambda _self, *given: cuts.append(given[-1]) or {"class": torch.zeros(())},
    )
    config = detect.load_config("compact-cnn").changed(
        input_size=64, batch_size=2, decay_patience=2, stop_patience=4
    )
    model = detect.train(class_folders, config, steps=1000, out=tmp_path)
    assert sorted(set(cuts)) == [0.1, 1] and 240 < len(cuts) < 260
    assert (
        model.info.training["steps"]
        < 60
        < ModelFile.load(tmp_path / "last.safetensors").info.training["steps"]
    )


def test_classes_merge_into_healthy_and_diseased(class_folders, leaves, tmp_path):
    config = detect.load_config("compact-cnn").changed(
        input_size=64, batch_size=16, healthy="Healthy"
    )
    model = detect.train(class_folders, config, steps=80, out=tmp_path / "run")
    scores = detect.evaluate(class_folders, model)
    assert (
        scores.per_class()["photos"].to_dict() == {"diseased": 12, "healthy": 6}
        and scores.accuracy > 0.8
    )
    with pytest.raises(detect.LesionError, match="must be in some class names"):
        detect.train(class_folders, config.changed(healthy="sound"), out=tmp_path / "other")
    with pytest.raises(detect.LesionError, match="a folder for each class"):
        detect.train(leaves, config, out=tmp_path / "other")
