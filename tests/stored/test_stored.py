"""Each archive holds a stopped run as a release wrote it. Never make one anew: add another."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import detect
from detect.model_file import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_run_predicts_as_it_did_exports_and_resumes(version, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected = json.loads(Path("run/expected.json").read_text())
    pixels = detect.read_photo(Path(expected["photo"]))[0]
    exported = detect.export("run", "model.onnx")
    for source, device, tolerance in (
        ("run", "torch-cpu", 2e-3),
        ("run", "cpu", 0.05),
        (exported, "cpu", 0.05),
    ):
        model = detect.load_model(source, device=device)
        (answer,) = model.run([pixels])
        if isinstance(model, detect.Model):  # the expected scores are those that AP counts
            scores = np.sort([*answer.scores, *answer.runners_up().scores])[::-1][
                : len(expected["scores"])
            ]
        else:
            scores = answer.probabilities
        assert scores == pytest.approx(expected["scores"], abs=tolerance)
    detect.train(expected["data"], "config.yaml", out="run", resume=True, device="cpu")
    assert detect.load_model("run/last.safetensors").info.training["steps"] == 80
