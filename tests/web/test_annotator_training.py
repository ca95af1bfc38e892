"""Training from the page. But for one test, a stand-in trains."""

import os
import signal

import psutil
import pytest

import detect
from detect.web.background import LOG
from tests.support import call, needs_posix, photo, python, voc, write
from tests.web.annotating import Annotator, Spots, wait_until
from tests.web.fake_training import FINDS_NOTHING, SUCCEEDS


@pytest.fixture(autouse=True)
def labelled(folder):
    for name in "xyz":
        photo(folder / f"{name}.jpg"), voc(folder / f"{name}.xml")


def train(editor, minutes):
    # In Firefox, Playwright's `fill` adds to the number that is there.
    editor.page.eval_on_selector("#minutes", "(field, value) => field.value = value", minutes)
    editor.page.click("#train")


def trainers(parent):
    children = psutil.Process(parent).children(recursive=True)
    return [child for child in children if is_alive(child) and "-P" in child.cmdline()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_shows_its_time_can_be_stopped_and_owns_up_to_finding_nothing(annotate, tmp_path):
    editor = annotate()
    train(editor, 5), editor.sees("#model-text", "about 5 min left")
    wait_until((tmp_path / "runs/annotate/photos.txt").exists)
    (trainer,) = trainers(os.getpid())
    editor.page.click("#stop"), editor.sees("#model-text", "stopped")
    assert not is_alive(trainer)
    train(editor, FINDS_NOTHING)
    editor.sees("#model-text.problem", "Training failed. Its model finds no lesion")
    assert editor.page.text_content("#model-name") == "Spots"


def test_a_new_model_keeps_the_user_s_place_and_outlasts_a_restart(folder, annotate, tmp_path):
    photo(folder / "c.jpg"), photo(folder / "d.jpg")
    voc(folder / "z.xml", [("spot", 10, 20, 30, 40), ("leaf", 5, 5, 90, 70)])  # the only leaf
    write(tmp_path / "detect.py", "open('ran', 'w')")  # as in a checkout of YOLOv5
    editor = annotate(Spots((10, 20, 30, 40)))
    page = editor.page
    page.select_option("#order", "doubt"), page.focus("#stage"), editor.go("d", "b.jpg")
    train(editor, SUCCEEDS), editor.sees("#model-text", "Suggestions now come from")
    wait_until(lambda: len(editor.server.assistant.doubts) == 7)
    editor.server.assistant.doubts[page.get_attribute("#rows div:text('d.jpg')", "data-key")] = 9
    editor.reload(), editor.sees("#rows div:nth-child(3)", "d.jpg")
    assert editor.listed()[:4] == ["a.jpg", "b.jpg", "d.jpg", "c.jpg"]
    editor.go("d", "d.jpg")
    assert not list(tmp_path.rglob("ran"))
    assert (tmp_path / "runs/annotate/photos.txt").read_text() == "x.jpg y.jpg z.jpg spot"

    editor.server.model = None
    editor.server.restart(), editor.reload(), editor.sees("#model-name", "annotate")
    assert detect.load_model("runs/annotate").classes == editor.server.assistant.model.classes


def test_rejections_hold_for_a_new_model(annotate):
    editor = annotate(Spots((10, 20, 30, 40)))
    editor.sees("#accept", "Accept all 1"), editor.press("n", "Delete")
    editor.server.assistant.load(Spots((11, 21, 32, 41), (50, 20, 70, 40)))
    editor.sees("#accept", "Accept all 1"), editor.press("Enter")
    assert editor.saved() == [("rust", 50, 20, 70, 40)]


def test_too_few_photos_are_refused(folder):
    (folder / "x.xml").unlink()
    server = Annotator(folder, Spots())
    status, answer = call(f"{server.link}api/training", b"")
    server.stop()
    assert status == 422 and "at least 3 photos" in answer["detail"]


@needs_posix
def test_a_real_training_runs_no_stray_detect_py_and_dies_with_the_server(folder, tmp_path):
    write(tmp_path / "detect.py", "open('ran', 'w')")
    arguments = "annotate", folder, "--no-browser", "--port", 0
    with python("-P", "-m", "detect", *arguments) as server:
        try:
            link = server.stdout.readline().strip()
            assert call(f"{link}api/training?minutes=10", b"")[0] == 200
            (trainer,) = trainers(server.pid)
            run = tmp_path / "runs/annotate"
            wait_until(lambda: (run / "run.json").exists() or not is_alive(trainer), 240)
            busy_since = trainer.cpu_times().user
            wait_until(lambda: trainer.cpu_times().user > busy_since + 2, 120)
            assert is_alive(trainer), (run / LOG).read_text()
        finally:
            server.send_signal(signal.SIGKILL)
    wait_until(lambda: not is_alive(trainer), 10)
    assert not list(tmp_path.rglob("ran"))
