"""The detector of docs/extending.md, as an installed package that ours knows nothing of."""

import json
import re

import pytest

from tests.support import REPOSITORY, lesion, write


@pytest.mark.slow
def test_another_package_s_detector_trains_predicts_and_compares(leaves, run, tmp_path):
    page = (REPOSITORY / "docs/extending.md").read_text(encoding="utf-8")
    site = write(tmp_path / "site/centres.py", re.search(r"```py\n(.*?)```", page, re.S)[1]).parent
    write(site / "centres-1.dist-info/METADATA", "Name: centres\nVersion: 1\n")
    entry_points = "[lesion_detect.architectures]\ncentres = centres:CENTRES\n"
    write(site / "centres-1.dist-info/entry_points.txt", entry_points)
    config = (
        "model: {detector: centres, width: 48}\ntraining: {weights: random, learning_rate: 0.01}"
    )
    write(tmp_path / "centres.yaml", config)

    def succeeds(*arguments):
        result = lesion(*arguments, cwd=tmp_path, env={"PYTHONPATH": str(site)})
        assert result.returncode == 0, result.stderr
        return result.stdout

    succeeds("train", leaves, "--config", "centres.yaml", "--steps", 300, "--out", "centres")
    assert json.loads(succeeds("evaluate", leaves, "--model", "centres", "--json"))["ap50"] > 0.4
    succeeds("predict", "centres", leaves / "test", "--out", "found", "--no-draw")
    assert "synthetic blight" in (tmp_path / "found/detections.csv").read_text()
    assert "centres" in succeeds("compare", leaves, "centres", run, "--out", "report")

    without = lesion("predict", "centres", leaves / "test", "--out", "other", cwd=tmp_path)
    assert without.returncode == 1 and "unknown architecture 'centres'" in without.stderr
