import importlib.util
import json
import pickle

import numpy as np
import pytest
import yaml

import detect
from detect.core import geometry
from tests.support import finished, lesion, photo, python, write
from tests.test_cli import NETWORK_GUARD

needs_ultralytics = pytest.mark.skipif(
    not importlib.util.find_spec("ultralytics"), reason="needs the extra yolo"
)
# A user's own checkpoint, whose untrained head is made to see things, and what Ultralytics itself finds with it.
OWN = """
import json, pathlib, sys
from detect.yolo.offline import import_yolo
YOLO = import_yolo(pathlib.Path.cwd())
import torch
torch.manual_seed(0)
model = YOLO(sys.argv[1])
for layer in model.model.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.momentum = 1
with torch.no_grad():
    model.model.train()(torch.nn.functional.interpolate(torch.rand(4, 3, 6, 6), 128, mode="bicubic"))
    for level in model.model.model[-1].cv3:
        level[-1].weight.mul_(8)  # or near ties would decide what is suppressed
        level[-1].bias.fill_(-30)[:2] = -4
torch.save({"model": model.model.eval().half(), "train_args": {"imgsz": 128}}, "own.pt")
print(json.dumps(YOLO("own.pt").predict("leaf.png", conf=0.02, verbose=False)[0].boxes.data[:5].tolist()))
"""


@needs_ultralytics
@pytest.mark.parametrize("network", ["yolov5n.yaml", "yolo26n.yaml"])
def test_a_user_s_own_checkpoint_finds_what_it_finds_in_ultralytics(network, tmp_path):
    leaf = photo(tmp_path / "leaf.png", (128, 96))
    made = finished(python("-c", OWN, network, cwd=tmp_path))
    assert made.returncode == 0, made.stderr
    theirs = np.array(json.loads(made.stdout.splitlines()[-1]))
    from detect.inference.cpu_runtime import onnxruntime

    session = onnxruntime.InferenceSession(
        detect.export(tmp_path / "own.pt", tmp_path / "own.onnx")
    )
    boxes, scores, labels, _ = session.run(None, {"photo": detect.read_photo(leaf)[0]})
    assert len(theirs) == 5
    for *box, score, label in theirs:
        same = (labels == label) & np.isclose(scores, score, atol=0.01)
        assert geometry.iou(np.array(box), boxes[same]).max() > 0.97


@needs_ultralytics
def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with pytest.raises(detect.LesionError, match="own.pt: not an Ultralytics model"):
        detect.load_model(write(tmp_path / "own.pt", pickle.dumps(Touch())))
    assert not (tmp_path / "touched").exists()


@needs_ultralytics
def test_training_from_random_weights_needs_no_network_and_keeps_to_its_time(leaves, tmp_path):
    write(tmp_path / "site/sitecustomize.py", NETWORK_GUARD)
    write(tmp_path / "c.yaml", "base: yolo\ntraining: {weights: random}")
    env = {
        "CI": "",
        "HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path / "site"),
        "NETWORK_LOG": str(tmp_path / "log"),
    }
    result = lesion(
        "train",
        leaves,
        "--config",
        "c.yaml",
        "--minutes",
        0.05,
        "--out",
        "run",
        env=env,
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "log").exists() and not (tmp_path / ".config/Ultralytics").exists()
    assert detect.load_model(tmp_path / "run").info.training["epochs"] < 30
    arguments = yaml.safe_load((tmp_path / "run/ultralytics/run/args.yaml").read_text())
    assert (
        arguments["time"] > 0 and arguments["epochs"] > 1
    )  # or it would stop after one, whatever the time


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
