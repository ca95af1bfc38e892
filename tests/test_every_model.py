"""One contract for every model: it works in each command, and it learns a tiny set."""

import importlib.util

import numpy as np
import pytest

import detect
from detect.config import config_names
from detect.inference.cpu_runtime import onnxruntime

SMALL = {"backbone": "mobilenetv2_035", "weights": "random", "cbam": False, "batch_size": 8}
SHALLOW = {"backbone": "resnet10t", "weights": "random", "optimizer": "adamw"}
# Each config's steps, the test score that it must pass, and what makes it small.
DETECTORS = {
    "ssd": (250, 0.4, SMALL | {"learning_rate": 0.005}),
    "ssd-mobile": (250, 0.4, SMALL | {"learning_rate": 0.005}),
    "faster-rcnn-vgg16": (120, 0.4, SMALL | {"channels": 16}),
    "fast-rcnn": (120, 0.4, SMALL | {"channels": 16}),
    "resnet34-cbam": (
        90,
        0.4,
        {"backbone": "resnet10t", "weights": "random", "clahe": True, "crop_size": 64},
    ),
    "lite": (30, 0.6, {}),
    "paper": (2, None, {"weights": "random", "batch_size": 2, "input_size": 64}),
    "yolo": (2, None, {"weights": "random"}),
    "yolov5": (400, 0.2, {"weights": "random"}),
    "yolov3": (2, None, {"weights": "random", "backbone": "yolov3-tiny"}),
}
CLASSIFIERS = {
    "mobilenetv2": (60, SHALLOW),
    "mobilenetv2-clahe": (60, SHALLOW),
    "dcdm": (60, {"optimizer": "adamw", "learning_rate": 0.0002}),
    "compact-cnn": (100, {"batch_size": 16}),
    "fusion-aco-nca": (
        40,
        SHALLOW | {"second_backbone": "mobilenetv2_035", "selected_features": 40},
    ),
}
ALWAYS_LEARN = ("resnet34-cbam", "lite", "compact-cnn")
# These differ from another config only in settings, or have quick tests of their own.
ONLY_SLOW = ("ssd", "paper", "yolov5", "yolov3", "mobilenetv2-clahe")


def lengths(names, learners):
    """All but those that always learn take two steps, and learn in a slow test."""
    quick = [(name, name in ALWAYS_LEARN) for name in names if name not in ONLY_SLOW]
    slow = (name for name in names if name in (*learners, *ONLY_SLOW) and name not in ALWAYS_LEARN)
    return quick + [pytest.param(name, name in learners, marks=pytest.mark.slow) for name in slow]


def test_the_contract_covers_every_config():
    """tests/yolo has `yolo-seg`, which needs outlines."""
    assert sorted([*DETECTORS, *CLASSIFIERS, "yolo-seg"]) == config_names()


@pytest.mark.parametrize(
    ("name", "learns"), lengths(DETECTORS, [name for name, row in DETECTORS.items() if row[1]])
)
def test_a_detector(name, learns, leaves, tmp_path):
    steps, least, settings = DETECTORS[name]
    if name.startswith("yolo") and not importlib.util.find_spec("ultralytics"):
        pytest.skip("needs the extra yolo")
    before = {path: path.stat().st_mtime_ns for path in leaves.rglob("*")}
    data = detect.load_dataset(leaves)
    data = data if learns else data.with_photos(data.photos[::8])
    detect.train(
        data,
        detect.load_config(name).changed(**settings),
        steps=steps if learns else 2,
        out=tmp_path / "run",
        device="cpu",
    )
    model, photo = detect.load_model(tmp_path / "run", device="cpu"), data.split("test").photos[0]

    scores = detect.evaluate(data, model)
    assert not learns or scores.ap50 > least
    row = detect.compare(data, [model]).table().loc["run"]
    assert (
        row["ap50"] == pytest.approx(scores.uncapped_ap50)
        and min(row[["parameters", "gflops", "latency_ms", "epochs"]]) > 0
    )
    found = detect.predict(model, photo.path, tmp_path / "drawn", min_score=0).table().dropna()
    assert len(found) == len(model.predict(photo.path, min_score=0).detections)
    assert set(found["class"]) <= set(data.classes) and found["xmax"].between(0, 96).all()
    if learns:
        measured = detect.measure(model, photo.path, tmp_path / "measured").table()
        assert measured["lesions"][0] == len(model.predict(photo.path).detections)
        assert 0 < measured["percent_leaf_area"][0] < 40
    if least and (learns or len(found)) and not name.startswith("yolo"):
        pictures = detect.explain(model, photo.path, tmp_path / "maps", top=1).pictures
        assert pictures[-1].name.endswith("grad-cam-1.jpg")
    assert before == {path: path.stat().st_mtime_ns for path in leaves.rglob("*")}


@pytest.mark.parametrize(("name", "learns"), lengths(CLASSIFIERS, CLASSIFIERS))
def test_a_classifier(name, learns, class_folders, tmp_path):
    steps, settings = CLASSIFIERS[name]
    steps = steps if learns else 2
    config = detect.load_config(name).changed(input_size=64, **settings)
    model = detect.train(class_folders, config, steps=steps, out=tmp_path / "run", device="cpu")
    scores = detect.evaluate(class_folders, model)
    assert not learns or scores.accuracy > 0.7
    row = detect.compare(class_folders, [model]).table().loc["run"]
    assert (
        row["accuracy"] == scores.accuracy and min(row[["parameters", "gflops", "megabytes"]]) > 0
    )

    table = detect.predict(model, class_folders / "test", tmp_path / "drawn").table()
    assert (table["filename"].str.split("/").str[0] == table["class"]).mean() == scores.accuracy
    assert np.allclose(table.filter(like="p(").sum(axis=1), 1, atol=1e-3)
    path = class_folders / "test/rust/0.png"
    reference = (
        detect.load_model(model.path, device="torch-cpu").predict(path).diagnosis.probabilities
    )
    exported = detect.export(model, tmp_path / "m.onnx")
    (plain,) = onnxruntime.InferenceSession(exported).run(
        None, {"photo": detect.read_photo(path)[0]}
    )
    for probabilities in (plain, detect.load_model(exported).predict(path).diagnosis.probabilities):
        assert probabilities == pytest.approx(reference, abs=0.1)
    pictures = detect.explain(model, path, tmp_path / "maps").pictures
    assert [picture.name for picture in pictures] == [
        "0.png.grad-cam.jpg",
        "0.png.feature-maps.jpg",
        "filters.png",
    ]
    with pytest.raises(detect.LesionError, match="needs a detector"):
        detect.measure(model, path, tmp_path / "measured")
