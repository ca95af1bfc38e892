import importlib.util
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import detect
from detect.core import geometry
from detect.inference.cpu_runtime import onnxruntime
from tests.support import finished, lesion, photo, python, write
from tests.test_cli import NETWORK_GUARD

needs_ultralytics = pytest.mark.skipif(
    not importlib.util.find_spec("ultralytics"), reason="needs the extra yolo"
)


def outlined(dataset):
    """With a diamond in each box but a photo's last."""

    def with_diamonds(record):
        diamond = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])
        boxes = record.boxes.xyxy
        outlines = [detect.Outline([box[:2] + diamond * (box[2:] - box[:2])]) for box in boxes]
        outlines[-1:] = [None] * len(outlines[-1:])
        return replace(record, boxes=record.boxes.replace(outlines=outlines))

    return dataset.with_photos(map(with_diamonds, dataset.photos))


@needs_ultralytics
@pytest.mark.slow
@pytest.mark.parametrize("network", ["yolov5n", "yolo12n", "yolo26n-seg"])
def test_a_user_s_own_checkpoint_finds_what_it_finds_in_ultralytics(network, tmp_path):
    pixels, _ = detect.read_photo(photo(tmp_path / "leaf.png", (128, 96), seed=0))
    script = Path(__file__).with_name("untrained_checkpoint.py")
    made = finished(python(script, f"{network}.yaml", cwd=tmp_path))
    assert made.returncode == 0, made.stderr
    theirs = np.load(tmp_path / "theirs.npz")

    exported = detect.export(tmp_path / "mine.pt", tmp_path / "mine.onnx")
    boxes, scores, labels, *_ = onnxruntime.InferenceSession(exported).run(None, {"photo": pixels})
    assert len(theirs["boxes"]) == 5
    for *box, score, label in theirs["boxes"]:
        same = (labels == label) & np.isclose(scores, score, atol=0.01)
        assert geometry.iou(np.array(box), boxes[same]).max() > 0.97

    model = detect.load_model(exported)
    assert model.info.has_outlines == network.endswith("-seg") == bool(len(theirs["masks"]))
    found = model.predict(pixels, min_score=0.02).detections
    for box, mask in zip(theirs["boxes"], theirs["masks"] > 0, strict=False):
        ours = found.outlines[geometry.iou(box[:4], found.xyxy).argmax()].mask((0, 0, 128, 96))
        assert (ours & mask).sum() / (ours | mask).sum() > 0.8


@needs_ultralytics
@pytest.mark.slow
def test_yolo_seg_learns_from_polygons_and_is_scored_on_them(leaves, tmp_path):
    data = detect.load_dataset(leaves)
    data = outlined(data.with_photos(data.photos[::4]))
    config = detect.load_config("yolo-seg").changed(weights="random")
    model = detect.train(data, config, steps=2, out=tmp_path / "run", device="cpu")
    table = pd.read_csv(tmp_path / "run/ultralytics/run/results.csv")
    assert table["train/seg_loss"].min() > 0
    assert model.info.appearance
    assert detect.evaluate(data, model).mask_ap50 is not None
    boxes = detect.Boxes([[10, 20, 50, 40]], ["spot"])
    (outline,) = model.outline(detect.read_photo(data.photos[0].path)[0], boxes).outlines
    assert (outline.bounds[:2] >= (9.9, 19.9)).all() and (outline.bounds[2:] <= (50.1, 40.1)).all()


@needs_ultralytics
@pytest.mark.parametrize(("config", "numbers"), [("yolo", 4), ("yolo-seg", 8)])
def test_outlined_data_is_written_as_the_network_needs_it(
    config, numbers, leaves, tmp_path, monkeypatch
):
    data, lines = outlined(detect.load_dataset(leaves)), []

    def read_labels(verb, folder, **request):
        for path in folder.glob("data/labels/train/*.txt"):
            lines.extend(path.read_text().splitlines())
        raise detect.LesionError("enough")

    monkeypatch.setattr("detect.training.yolo.ask", read_labels)
    with pytest.raises(detect.LesionError, match="enough"):
        detect.train(data, config, steps=1, out=tmp_path / "run")
    assert len(lines) == sum(len(record.boxes) for record in data.split("train").photos)
    assert {len(line.split()) for line in lines} == {1 + numbers}


@needs_ultralytics
def test_yolo_seg_refuses_data_without_outlines(leaves, tmp_path):
    data = detect.load_dataset(leaves)
    boxed = (replace(record, boxes=record.boxes.replace(outlines=None)) for record in data.photos)
    with pytest.raises(detect.LesionError, match="yolo26n-seg learns outlines.*only boxes"):
        detect.train(data.with_photos(boxed), "yolo-seg", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@needs_ultralytics
def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(detect.LesionError, match="mine.pt: not an Ultralytics model"):
        detect.load_model(write(tmp_path / "mine.pt", pickle.dumps(Touch())))
    assert not (tmp_path / "touched").exists()


@needs_ultralytics
@pytest.mark.slow
def test_training_from_random_weights_needs_no_network_and_keeps_to_its_time(leaves, tmp_path):
    write(tmp_path / "site/sitecustomize.py", NETWORK_GUARD)
    write(tmp_path / "c.yaml", "base: yolo\ntraining: {weights: random}")
    env = {
        "CI": "",
        "HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path / "site"),
        "NETWORK_LOG": str(tmp_path / "log"),
    }
    options = "--config", "c.yaml", "--minutes", 0.05, "--out", "run"
    result = lesion("train", leaves, *options, env=env, cwd=tmp_path)
    assert "Traceback" not in result.stderr
    model = detect.load_model(tmp_path / "run")
    assert result.returncode == model.info.found_nothing, result.stderr
    assert not (tmp_path / "log").exists() and not (tmp_path / ".config/Ultralytics").exists()
    assert model.info.training["epochs"] < 30
    arguments = yaml.safe_load((tmp_path / "run/ultralytics/run/args.yaml").read_text())
    assert arguments["time"] > 0 and arguments["epochs"] > 1  # or it would stop after one


def test_without_the_extra_the_message_gives_the_command(leaves, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "ultralytics" else find(name, *rest),
    )
    with pytest.raises(detect.LesionError, match=r"AGPL.*pip install .*\[yolo\]"):
        detect.train(leaves, "yolo", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@needs_ultralytics
def test_weights_that_can_t_be_had_leave_the_run_folder_free(leaves, tmp_path):
    config = detect.load_config("yolo").changed(weights=str(write(tmp_path / "cut.pt", "cut")))
    with pytest.raises(detect.LesionError, match="cut.pt"):
        detect.train(leaves, config, steps=1, out=tmp_path / "run")
    assert not list((tmp_path / "run").glob("[!.]*"))
