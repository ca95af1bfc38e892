"""The only video decoder and encoder: FFmpeg's, through PyAV. OpenCV opens cameras."""

import math
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from detect.core.atomic import atomic_path
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.images import size_of
from detect.images.colour import coded_conversion

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()  # noqa: SIM905
)
_CAMERA = re.compile(r"camera(?::(\d{1,2}))?")
_USUAL_RATE = 30.0
_TICK = Fraction(1, 90_000)  # of a second, as in MPEG
_BT709, _SRGB_CURVE = 1, 13  # code points of ITU-T H.273


class VideoFrame(NamedTuple):
    number: int
    seconds: float
    pixels: Pixels


def is_video(source: Path) -> bool:
    """A video file, or `camera` or `camera:N`."""
    if source.exists():
        return source.suffix.lower() in VIDEO_SUFFIXES and source.is_file()
    return bool(_CAMERA.fullmatch(str(source)))


def open_video(source: Path) -> "Video | Camera":
    return Video(source) if source.exists() else Camera(source)


class Video:
    """A file's upright sRGB frames, each at its own time.

    Attributes:
        rate: frames a second; their mean where they come unevenly.
        stated_frames: an estimate, for a progress bar.
        damage: what kept frames from being read; known once `frames` has ended.
    """

    live = False

    def __init__(self, source: Path) -> None:
        import av

        self.damage: str | None = None
        try:
            # A playlist under a video's name must not reach the network.
            self._file = av.open(
                f"file:{source.resolve()}",
                container_options={"protocol_whitelist": "file"},
            )
        except av.FFmpegError as error:
            raise LesionError(f"{source}: damaged, or not a video") from error
        stream = self._file.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._file.close()
            raise LesionError(f"{source}: holds no pictures that we can decode")
        self._stream = stream
        stream.codec_context.thread_type = "AUTO"
        self.rate = _sound_rate(float(stream.average_rate or stream.guessed_rate or 0))
        self._stated_seconds = (self._file.duration or 0) / av.time_base
        self.stated_frames = stream.frames or round(self._stated_seconds * self.rate)

    def frames(self, stop: threading.Event, seconds: float) -> Iterator[VideoFrame]:
        """Until the file ends, `stop` is set or `seconds` of it have passed."""
        start, at = None, -1 / self.rate
        with self._file:
            for number, frame in enumerate(self._decoded()):
                if start is None:
                    start = frame.time or 0.0
                stated = (frame.time or 0.0) - start
                # Some containers give no times, or give them in the order of decoding.
                at = stated if stated > at else at + 1 / self.rate
                if stop.is_set() or round(at, 6) >= seconds:
                    break
                yield VideoFrame(number=number, seconds=at, pixels=_upright_pixels(frame))

    def _decoded(self) -> Iterator["av.VideoFrame"]:
        import av

        first, last = math.inf, -math.inf
        try:
            # The stated length is that of all streams: the sound may outlast the pictures.
            for packet in self._file.demux():
                if packet.pts is not None and packet.time_base:
                    first = min(first, float(packet.pts * packet.time_base))
                    end = packet.pts + (packet.duration or 0)
                    last = max(last, float(end * packet.time_base))
                if packet.stream is self._stream:
                    try:
                        yield from self._stream.decode(packet)
                    except av.FFmpegError:
                        self.damage = "some of its frames are damaged"
        except av.FFmpegError as error:
            self.damage = f"it breaks off ({error.strerror})"
        length = last - min(first, 0)
        if 0 < length < self._stated_seconds - max(0.5, 2 / self.rate):
            self.damage = f"only {length:.1f} of its {self._stated_seconds:.1f} s could be read"


class Camera:
    """A camera's frames, without those that nobody was ready for."""

    live, stated_frames, damage = True, 0, None

    def __init__(self, source: Path) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(int(str(source).partition(":")[2] or 0))
        if not self._capture.isOpened():
            raise LesionError(f"{source}: no such camera, or it is in use or not permitted")
        self.rate = _sound_rate(self._capture.get(cv2.CAP_PROP_FPS))

    def frames(self, stop: threading.Event, seconds: float) -> Iterator[VideoFrame]:
        """Until `stop` is set or `seconds` have passed."""
        return newest_only(self._every_frame(stop, seconds))

    def _every_frame(self, stop: threading.Event, seconds: float) -> Iterator[VideoFrame]:
        number, started = 0, None
        try:
            while not stop.is_set() and (frame := self._capture.read()[1]) is not None:
                started = started or time.monotonic()
                if (at := time.monotonic() - started) >= seconds:
                    break
                pixels = np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), np.uint8)
                yield VideoFrame(number=number, seconds=at, pixels=pixels)
                number += 1
        finally:
            self._capture.release()


def newest_only(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    """A thread drains `frames`, and each request gets the newest that is still to give."""
    newest: list[VideoFrame] = []
    changed, ended = threading.Condition(), threading.Event()

    def drain() -> None:
        try:
            for frame in frames:
                with changed:
                    newest[:] = [frame]
                    changed.notify()
        finally:
            with changed:
                ended.set()
                changed.notify()

    threading.Thread(target=drain, daemon=True).start()
    while True:
        with changed:
            changed.wait_for(lambda: newest or ended.is_set())
            if not newest:
                return
            frame = newest.pop()
        yield frame


class VideoWriter:
    """Calling it adds a picture. H.264 in 4:2:0 is what browsers and slide programs all play."""

    def __init__(self, file: "av.container.OutputContainer", rate: float) -> None:
        self._file, self._frame_ticks = file, round(1 / rate / _TICK)
        self._last_tick = -self._frame_ticks
        self._stream = file.add_stream(
            "libx264",
            rate=Fraction(rate).limit_denominator(1001),
            # With B-frames, an MP4 of uneven frames states a wrong length.
            options={"preset": "superfast", "crf": "21", "bf": "0"},
        )
        codec = self._stream.codec_context
        codec.time_base, codec.pix_fmt = _TICK, "yuv420p"
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB_CURVE

    def __call__(self, pixels: Pixels, frames: int = 1, *, seconds: float | None = None) -> None:
        """Show `pixels` for so many `frames`, from `seconds` on or else right after the last."""
        import av

        width, height = size_of(pixels)
        if width % 2 or height % 2:  # 4:2:0 needs even sides
            pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], mode="edge")
        codec = self._stream.codec_context
        if not codec.is_open:
            codec.width, codec.height = size_of(pixels)
        picture = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
            codec.width,
            codec.height,
            "yuv420p",
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
        )
        tick = self._last_tick + self._frame_ticks
        if seconds is not None:
            tick = max(round(seconds / _TICK), self._last_tick + 1, 0)
        for repeat in range(frames):
            self._last_tick = tick + repeat * self._frame_ticks
            picture.pts, picture.time_base = self._last_tick, _TICK
            self._encode(picture)

    def finish(self) -> None:
        self._encode(None)

    def _encode(self, picture: "av.VideoFrame | None") -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._frame_ticks  # counts only for the last
            self._file.mux(packet)


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[VideoWriter]:
    """Yield a function that adds a picture. The MP4 appears, whole, when the block ends."""
    import av

    with atomic_path(path, durable=False) as temporary:
        try:
            file = av.open(f"file:{temporary}", "w", "mp4", options={"movflags": "+faststart"})
            try:
                yield (writer := VideoWriter(file, rate))
                writer.finish()
                file.close()
            finally:
                with suppress(av.FFmpegError):
                    file.close()
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from error


def _sound_rate(stated: float) -> float:
    return stated if 0 < stated < 1000 else _USUAL_RATE


def _upright_pixels(frame: "av.VideoFrame") -> Pixels:
    to_srgb = coded_conversion(frame.color_primaries, frame.color_trc)
    stored = frame.to_ndarray(format="rgb24")
    pixels = np.ascontiguousarray(np.rot90(stored, round(frame.rotation / 90)), dtype=np.uint8)
    return to_srgb(pixels) if to_srgb else pixels
