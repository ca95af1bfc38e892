import queue
import threading

import cv2
import numpy as np
import pytest

import detect
from detect.video import Video, VideoFrame, newest_only, write_video
from tests.support import write


@pytest.fixture
def clip(leaves, tmp_path):
    with write_video(tmp_path / "walk.mp4", 10) as add:
        for number in range(4):
            add(
                detect.read_photo(leaves / f"test/synthetic-leaf-{number:03}.jpg")[0]
                .repeat(4, 0)
                .repeat(4, 1),
                10,
            )
    return tmp_path / "walk.mp4"


def test_each_frame_gets_the_boxes_that_it_would_get_as_a_photo(clip, model, tmp_path):
    result = detect.predict(model, clip, tmp_path / "out")
    table, frames = result.table(), list(Video(clip).frames(threading.Event(), np.inf))
    assert result.photos == Video(result.video).stated_frames == 40 and set(table["frame"]) == set(
        range(40)
    )
    own = table[table["frame"] == 25]
    assert set(own["seconds"]) == {2.5}
    expected = model.predict(frames[25].pixels).detections.xyxy
    assert own[["xmin", "ymin", "xmax", "ymax"]].to_numpy() == pytest.approx(expected, abs=1)
    assert detect.predict(model, clip, tmp_path / "out", seconds=1, draw=False).photos == 10


def test_a_video_of_the_user_s_is_never_overwritten(clip, classifier):
    theirs = write(clip.with_name("walk-drawn.mp4"), "theirs")
    assert detect.predict(classifier, clip, clip.parent).video.name == "walk-drawn-2.mp4"
    assert theirs.read_text() == "theirs"


def test_a_damaged_video_is_named(clip, model, tmp_path):
    with pytest.raises(detect.LesionError, match="cut.mp4: damaged"):
        detect.predict(
            model, write(tmp_path / "cut.mp4", clip.read_bytes()[:3000]), tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


def test_a_slow_reader_gets_the_newest_frame():
    source, drained = queue.Queue(), threading.Event()

    def frames():
        while (number := source.get()) is not None:
            yield VideoFrame(number, 0, None)
        drained.set()

    source.put(0)
    stream = newest_only(frames())
    assert next(stream).number == 0
    for number in (1, 2, 3, None):
        source.put(number)
    drained.wait()
    assert [frame.number for frame in stream] == [3]


def test_a_camera_s_recordings_are_all_kept(clip, model, tmp_path, monkeypatch):
    capture = cv2.VideoCapture
    monkeypatch.setattr(
        cv2,
        "VideoCapture",
        lambda source, *rest: capture(str(clip) if source == 1 else source, *rest),
    )
    first, second = (detect.predict(model, "camera:1", tmp_path / "out") for _ in range(2))
    assert first.video != second.video and first.csv != second.csv
    assert first.table()["frame"].max() == 39 and first.photos < 40
