import os
import queue
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import detect
from detect.core.instances import Detections
from detect.video import Video, VideoFrame, newest_only, write_video
from tests.support import write

UNEVEN = [*(number / 30 for number in range(30)), *(1 + number / 10 for number in range(20))]


class BrightSpots:
    """Boxes whatever is bright."""

    classes = ("spot",)
    score_threshold = 0.5

    def detect(self, photos):
        return [self.found(pixels) for pixels in photos]

    def found(self, pixels):
        left, top, width, height = cv2.boundingRect((pixels.min(axis=2) > 150).astype(np.uint8))
        box = np.array([[left, top, left + width, top + height]], float)
        return Detections(xyxy=box, labels=np.array(["spot"]), scores=np.array([0.9]))


def picture(number, size=(128, 96)):
    pixels = np.full((size[1], size[0], 3), (40, 110, 30), np.uint8)
    pixels[20:40, number : number + 20] = 255
    return pixels


def film(path, times, codec="libx264", sound_seconds=0, rotation=0, colour=None, **options):
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream(codec, rate=30, width=128, height=96, pix_fmt="yuv420p")
        if colour:
            stream.codec_context.color_primaries, stream.codec_context.color_trc = colour
        if rotation:
            stream.set_display_rotation(rotation)
        sound = file.add_stream("aac", rate=8000, layout="mono") if sound_seconds else None
        for number, seconds in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(number))
            frame.pts, frame.time_base = round(seconds * 30), Fraction(1, 30)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if sound:
            silence = np.zeros((1, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            file.mux([*sound.encode(samples), *sound.encode()])
    return path


def frames_of(path):
    return list(Video(path).frames(threading.Event(), np.inf))


@pytest.fixture
def clip(tmp_path):
    with write_video(tmp_path / "walk.mp4", 10) as add:
        for number in range(40):
            add(picture(number))
    return tmp_path / "walk.mp4"


def test_each_frame_gets_its_own_boxes(clip, tmp_path):
    result = detect.predict(BrightSpots(), clip, tmp_path / "out")
    table = result.table()
    assert result.photos == Video(result.video).stated_frames == 40
    assert table["frame"].tolist() == list(range(40))
    assert table["seconds"].tolist() == pytest.approx(np.arange(40) / 10)
    assert table["xmin"].tolist() == pytest.approx(range(40), abs=1)
    assert frames_of(result.video)[0].pixels[-1, -1].tolist() == pytest.approx([40, 110, 30], abs=4)
    assert detect.predict(BrightSpots(), clip, tmp_path / "out", seconds=1, draw=False).photos == 10


@pytest.mark.parametrize(
    ("name", "codec", "sound_seconds"),
    [
        ("a.mkv", "libx264", 0),
        ("a.mkv", "libx264", 6),
        ("a.webm", "libvpx", 0),
        ("a.mp4", "libx264", 0),
        ("a.mov", "mpeg4", 6),
        ("a.avi", "mpeg4", 0),
        ("a.mts", "libx264", 0),
        ("a.flv", "flv", 0),
        ("a.wmv", "wmv2", 0),
    ],
)
def test_uneven_frames_keep_their_times(tmp_path, name, codec, sound_seconds):
    source = film(tmp_path / name, UNEVEN, codec, sound_seconds)
    result = detect.predict(BrightSpots(), source, tmp_path / "out")
    assert not result.unreadable
    assert result.table()["seconds"].tolist() == pytest.approx(UNEVEN, abs=0.002)
    assert [frame.seconds for frame in frames_of(result.video)] == pytest.approx(UNEVEN, abs=0.002)


def test_chromium_plays_the_drawn_video(tmp_path, browser):
    result = detect.predict(BrightSpots(), film(tmp_path / "a.mkv", UNEVEN), tmp_path / "out")
    with browser.new_page() as page:
        page.goto(write(tmp_path / "a.html", "<video muted src=out/a-drawn.mp4></video>").as_uri())
        played = page.evaluate("""async () => {
            const video = document.querySelector("video");
            video.playbackRate = 8;
            await video.play();
            await new Promise((end, fail) => { video.onended = end; video.onerror = fail; });
            return [video.currentTime, video.videoWidth / video.videoHeight];
        }""")
    assert result.video.name == "a-drawn.mp4" and played == pytest.approx([2.93, 4 / 3], abs=0.04)


def test_a_phone_s_video_is_upright_and_srgb(tmp_path):
    source = film(tmp_path / "a.mp4", [0], rotation=-90, colour=(12, 13))
    (frame,) = frames_of(source)
    by_opencv = cv2.VideoCapture(str(source)).read()[1]
    assert frame.pixels.shape == (128, 96, 3)
    assert np.array_equal(frame.pixels.min(axis=2) > 150, by_opencv.min(axis=2) > 150)
    tagged = Image.fromarray(picture(0))
    tagged.info["nclx_profile"] = {"color_primaries": 12, "transfer_characteristics": 13}
    expected = detect.images.upright_pixels(tagged)[-1, -1].tolist()
    assert frame.pixels[-1, 0].tolist() == pytest.approx(expected, abs=5) and expected[0] < 20


def test_odd_sides_and_names(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9: 100%d.mp4")
    with write_video(path, 10) as add:
        add(picture(0, (101, 75)), 3)
    assert [frame.pixels.shape for frame in frames_of(path)] == [(76, 102, 3)] * 3
    assert detect.predict(BrightSpots(), path, tmp_path / "out").photos == 3


def test_a_video_of_the_user_s_is_never_overwritten(clip):
    edited = write(detect.predict(BrightSpots(), clip, clip.parent / "out").video, "theirs")
    for _ in range(2):
        assert detect.predict(BrightSpots(), clip, edited.parent).video.name == "walk-drawn-2.mp4"
    assert edited.read_text() == "theirs"
    table = write(edited.with_name("detections.csv"), "theirs")
    with pytest.raises(detect.LesionError, match="detections.csv"):
        detect.predict(BrightSpots(), clip, edited.parent)
    assert table.read_text() == "theirs"


def test_a_damaged_video_is_named(clip, tmp_path):
    cut = write(tmp_path / "cut.mp4", clip.read_bytes()[:300])
    with pytest.raises(detect.LesionError, match="cut.mp4: "):
        detect.predict(BrightSpots(), cut, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mkv", "mpeg4"), ("a.mp4", "mpeg4"), ("a.avi", "mpeg4")]
)
def test_a_video_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path, name, codec):
    options = {"movflags": "+faststart"} if name == "a.mp4" else {}
    whole = film(tmp_path / name, np.arange(100) / 30, codec, **options).read_bytes()
    cut = write(tmp_path / name, whole[: len(whole) * 2 // 3])
    result = detect.predict(BrightSpots(), cut, tmp_path / "out", draw=False)
    assert 10 < result.photos < 90 and name in result.unreadable[0]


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


def test_a_camera_s_recordings_are_all_kept(clip, tmp_path, monkeypatch):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture(str(clip)))
    first, second = (detect.predict(BrightSpots(), "camera:1", tmp_path / "out") for _ in range(2))
    detect.predict(BrightSpots(), clip, tmp_path / "out")
    assert first.video != second.video and first.csv != second.csv
    assert first.table()["frame"].max() == 39 and len(frames_of(first.video)) == first.photos
