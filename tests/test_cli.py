import json
import socket

import pytest

from tests.support import finished, lesion, lesion_in_process, photo, python, voc, write

# Loaded by every Python process of the command: it records, and refuses, any use of the network.
NETWORK_GUARD = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(event, arguments[-1 if event.endswith(("connect", "sendto")) else 0], file=log)
        raise OSError("no network in this test")
sys.addaudithook(guard)
"""


def imported(*arguments):
    result = finished(python("-X", "importtime", "-m", "detect", *arguments))
    assert result.returncode == 0, result.stderr[-2000:]
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}, result.stdout


def test_help_loads_nothing_heavy():
    modules, output = imported("--help")
    assert "train" in output and not modules & {"numpy", "torch", "pydantic"}


def test_predicting_exporting_and_scoring_need_no_torch(leaves, run, tmp_path):
    assert "torch" not in imported("export", run, "--out", tmp_path / "m.onnx")[0]
    for model in (run, tmp_path / "m.onnx"):
        assert (
            "torch"
            not in imported(
                "predict", model, leaves / "test", "--out", tmp_path / "out", "--device", "cpu"
            )[0]
        )
    modules, output = imported(
        "evaluate",
        leaves,
        "--detections",
        tmp_path / "out/detections.csv",
        "--json",
        "--out",
        tmp_path,
    )
    scores = json.loads(output)
    assert "torch" not in modules
    assert scores["split"] == "test" and all(
        0 < scores[name] <= 1 for name in ("ap", "ap50", "voc_ap50", "voc11_ap50")
    )
    assert json.loads((tmp_path / "scores.json").read_text()) == scores


def test_no_command_touches_the_network(leaves, tmp_path):
    write(tmp_path / "site/sitecustomize.py", NETWORK_GUARD)
    # Libraries keep quiet in CI, and remember what they sent: so no CI, and a new home.
    quiet = dict.fromkeys(["CI", "HF_HUB_OFFLINE", "NO_ALBUMENTATIONS_UPDATE"], "")
    env = {
        **quiet,
        "HOME": str(tmp_path),
        "PYTHONPATH": str(tmp_path / "site"),
        "NETWORK_LOG": str(tmp_path / "log"),
    }
    for arguments in (
        ["demo", "--minutes", 0.1],
        ["export", "lesion-demo/run", "--out", "m.onnx"],
        ["predict", "coffee-lesions", leaves / "test", "--out", "out"],
        ["evaluate", leaves, "--model", "m.onnx"],
    ):
        result = lesion(*arguments, env=env, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("lesion-demo/pictures/synthetic*.jpg"))) == 32
    assert not (tmp_path / "log").exists()
    finished(python("-c", "import socket; socket.getaddrinfo('localhost', 1)", env=env))
    assert "localhost" in (tmp_path / "log").read_text()  # the guard works


@pytest.mark.slow
def test_cached_weights_need_no_network(leaves, tmp_path):
    from tests.models.test_networks import timm_weights

    cache = tmp_path / "hub/models--timm--mobilenetv2_100.ra_in1k"
    write(cache / "refs/main", "0" * 40)
    timm_weights(
        "mobilenetv2_100", write(cache / "snapshots" / ("0" * 40) / "model.safetensors", "")
    )
    write(tmp_path / "site/sitecustomize.py", NETWORK_GUARD)
    env = {
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "PYTHONPATH": str(tmp_path / "site"),
        "NETWORK_LOG": str(tmp_path / "log"),
    }
    config = write(tmp_path / "c.yaml", "base: lite\ntraining: {weights: imagenet}")
    result = lesion(
        "train", leaves, "--config", config, "--steps", 2, "--out", tmp_path / "run", env=env
    )
    assert (tmp_path / "run/best.safetensors").exists(), result.stderr
    assert not (tmp_path / "log").exists()


def assert_clear_error(result, *words):
    assert result.returncode == 1 and not result.stdout
    assert "Traceback" not in result.stderr and result.stderr.count("Error: ") == 1
    assert all(word in result.stderr for word in words), result.stderr


def test_a_failed_download_is_an_error_and_leaves_no_run(leaves, tmp_path):
    with socket.socket() as closed:  # ours, and never listening
        closed.bind(("127.0.0.1", 0))
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        without_waits = "import time; time.sleep = lambda _: None; import detect.cli as cli"
        command = "-c", f"{without_waits}; cli.main()", "train", leaves, "--out", tmp_path / "run"
        result = finished(python(*command, env=env))
    assert_clear_error(result, "could not be downloaded", "training.weights")
    assert "OverflowError" not in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train missing", ["gone.jpg", "not found"]),
        ("train broken", ["a.xml", "broken XML"]),
        ("train good --config bad.yaml", ["bad.yaml", "unknown setting 'model.depth'"]),
        ("train good --config nothing", ["nothing", "resnet34-cbam"]),
        ("train good --minutes 0", ["--minutes must be above 0"]),
        ("train nowhere", ["nowhere", "no such"]),
        ("predict bad.yaml good --out out", ["bad.yaml", "damaged"]),
        ("predict coffee-lesions gone.jpg --out out", ["gone.jpg", "no such photo"]),
        ("predict coffee-lesions bad.yaml --out out", ["bad.yaml", "not a photo"]),
        ("predict coffee-lesions good --out bad.yaml", ["bad.yaml", "can't be written"]),
        ("evaluate good", ["--model", "--detections"]),
        ("evaluate good --detections gone.csv", ["gone.csv"]),
        ("evaluate good --model coffee-lesions --split test", ["no split 'test'"]),
    ],
)
def test_bad_input_gets_one_clear_message(tmp_path, arguments, words):
    photo(tmp_path / "good/a.jpg"), voc(tmp_path / "good/a.xml"), voc(tmp_path / "missing/gone.xml")
    photo(tmp_path / "broken/a.jpg"), write(tmp_path / "broken/a.xml", "<annotation>")
    write(tmp_path / "bad.yaml", "model: {depth: 3}")
    assert_clear_error(lesion_in_process(*arguments.split(), cwd=tmp_path), *words)
