"""Kills and full disks in the middle of each kind of write, and damaged input for each reader."""

import os
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detect
from detect.formats.field_tables import read_plots, read_reference
from detect.formats.voc_editing import read_labels
from detect.video import write_video
from tests.conftest import TINY
from tests.support import REPOSITORY, finished, lesion, needs_posix, photo, python, write

pytestmark = needs_posix
COMMANDS = {
    "predict": "predict {run} {leaves}/test --out out --labels voc",
    "video": "predict {run} clip.mp4 --out out",
    "measure": "measure {run} {leaves}/test --out out --no-draw",
    "evaluate": "evaluate {leaves} --detections found.csv --out out",
    "check": "check {leaves} --out out",
    "export": "export {run} --out out/model.onnx",
    "convert": "convert {leaves} out/new --to voc",
    "train": "train {leaves}/val --from {run} --steps 60 --out out/new",
}
MAIN = "from detect.cli import main; main()"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)); " + MAIN
KILL = "import os; os.replace = os.rename = lambda *_: os._exit(9); " + MAIN


def visible_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path: path.read_bytes()
        for path in files
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_earlier_results_outlast_a_kill_and_a_full_disk(name, leaves, run, tmp_path):
    write(
        tmp_path / "found.csv",
        "filename,class,score,xmin,ymin,xmax,ymax\ntest/synthetic-leaf-000.jpg,a,1,1,1,5,5",
    )
    with write_video(tmp_path / "clip.mp4", 10) as add:
        add(detect.read_photo(leaves / "test/synthetic-leaf-000.jpg")[0], 20)
    arguments = [word.format(run=run, leaves=leaves) for word in COMMANDS[name].split()]
    if "out/new" not in arguments:
        assert finished(python("-c", MAIN, *arguments, cwd=tmp_path)).returncode == 0
    before = visible_files(tmp_path)
    assert finished(python("-B", "-c", KILL, *arguments, cwd=tmp_path)).returncode == 9
    assert visible_files(tmp_path) == before
    result = finished(python("-B", "-c", FULL_DISK, *arguments, cwd=tmp_path))
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert (
        "can't be written" in result.stderr.splitlines()[-1]
        and "out" in result.stderr.splitlines()[-1]
    )
    assert visible_files(tmp_path) == before


def test_a_disk_that_fills_in_mid_run_leaves_a_run_to_resume(leaves, run, tmp_path):
    fills = (
        "import resource; from detect.training.loop import Trainer; "
        "save = Trainer._checkpoint; Trainer._checkpoint = "
        "lambda self: (save(self), resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))); "
    )
    config = write(tmp_path / "c.yaml", TINY.replace("batch_size: 8", "checkpoint_seconds: 0"))
    out = tmp_path / "run"
    arguments = "train", leaves, "--from", run, "--config", config, "--steps", 4, "--out", out
    result = finished(python("-B", "-c", fills + MAIN, *arguments))
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "--resume" in result.stderr.splitlines()[-1]
    assert detect.train(leaves, out=out, resume=True).path.exists()


@pytest.mark.slow
def test_read_only_data_is_enough_and_a_read_only_out_is_named(leaves, run, tmp_path):
    under = ["setpriv", "--bounding-set=-dac_override"] * (
        os.geteuid() == 0
    )  # or root could write anyway
    if under and not (
        shutil.which("setpriv") and finished(python("-c", "", under=under)).returncode == 0
    ):
        pytest.skip("root can't give up its rights here")
    data = shutil.copytree(leaves, tmp_path / "data")
    for path in [*data.rglob("*"), data]:
        path.chmod(0o555)
    train = "train", data, "--from", run, "--steps", 2, "--out"
    assert lesion(*train, tmp_path / "run", under=under).returncode == 0
    result = lesion(*train, data / "run", under=under)
    assert (
        result.returncode == 1
        and "run: can't be written (Permission denied); " in result.stderr.splitlines()[-1]
    )


def test_a_photo_that_does_not_fit_in_memory_is_named(tmp_path, monkeypatch):
    path = photo(tmp_path / "a.png")
    monkeypatch.setattr("detect.images.reading._rgb_pixels", lambda *_: bytes(1 << 60))
    with pytest.raises(detect.LesionError, match="a.png: too large for the free memory"):
        detect.read_photo(path)


def test_a_photo_that_is_damaged_in_mid_run_is_named(
    leaves, tiny_config, tmp_path, monkeypatch, caplog
):
    from detect.training.loop import Trainer

    data, train = shutil.copytree(leaves, tmp_path / "data"), Trainer.train
    damaged = [data / split / "synthetic-leaf-003.jpg" for split in ("train", "val")]
    monkeypatch.setattr(
        Trainer, "train", lambda self: ([write(path, "") for path in damaged], train(self))
    )
    detect.train(data, tiny_config, steps=9, out=tmp_path / "run")
    assert all(caplog.text.count(str(path)) == 1 for path in damaged)


_PIECES = [
    b"",
    b"\0",
    b"-1",
    b"1e999",
    b"nan",
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"<",
    b",",
    b"\n",
    b"\xff",
    b"9" * 400,
]
MUTATIONS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(_PIECES)), min_size=1, max_size=3
)


def mutated(data, mutations):
    for share, length, piece in mutations:
        at = int(share * len(data))
        data = data[:at] + piece + data[at + length :]
    return data


@pytest.mark.parametrize(
    "name", ["voc/leaf.xml", "yolo/leaf.txt", "coco.json", "labels.csv", "voc/leaf.jpg"]
)
@settings(max_examples=100)
@given(mutations=MUTATIONS)
def test_a_damaged_file_loads_as_sound_boxes_or_is_refused(name, mutations, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    shutil.copytree(REPOSITORY / "annotations/examples", folder, dirs_exist_ok=True)
    leaf = photo((target := folder / name).with_name("leaf.jpg"), (256, 256))
    write(target, mutated(target.read_bytes(), mutations))
    with suppress(detect.LesionError):
        for own in detect.load_dataset(target.parent if "/" in name else target).photos:
            assert (own.boxes.xyxy >= 0).all() and (own.boxes.xyxy <= own.size * 2).all()
    with suppress(detect.LesionError):
        read_labels(leaf, leaf.with_suffix(".xml")).model_dump_json()


@settings(max_examples=200)
@given(mutations=MUTATIONS)
def test_a_damaged_table_is_read_or_refused(mutations, tmp_path_factory):
    table = b"filename,plot,date,severity\na.jpg,1,13/04/2026,2.5\nb.jpg,2,2026-04-03,0\n"
    path = write(tmp_path_factory.mktemp("fuzz") / "table.csv", mutated(table, mutations))
    for read in (read_plots, read_reference):
        with suppress(detect.LesionError):
            assert read(path, ["a.jpg", "b.jpg"])
