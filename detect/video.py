"""The only video decoder and encoder: OpenCV's, with its FFmpeg."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from detect.core.atomic import atomic_path
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.images import size_of

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".3gp"}
)
_CAMERA = re.compile(r"camera(?::(\d{1,2}))?")


class VideoFrame(NamedTuple):
    number: int
    seconds: float
    pixels: Pixels


def is_video(source: Path) -> bool:
    """A video file, or `camera` or `camera:N`."""
    return (
        (source.suffix.lower() in VIDEO_SUFFIXES and source.is_file())
        if source.exists()
        else _is_camera(source)
    )


def _is_camera(source: Path) -> bool:
    return bool(_CAMERA.fullmatch(str(source)))


class Video:
    """Upright RGB frames. A file gives every one; a `live` source drops those that nobody was ready for."""

    def __init__(self, source: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self.source, self.live = source, _is_camera(source)
        if self.live:
            self._capture = cv2.VideoCapture(int(str(source).partition(":")[2] or 0))
        else:
            self._capture = cv2.VideoCapture(f"file:{source.resolve()}", cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            reason = (
                "no such camera, or it is in use or not permitted"
                if self.live
                else "damaged, or not a video"
            )
            raise LesionError(f"{source}: {reason}")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate <= 1000 else 30.0
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def frames(self, stop: threading.Event, seconds: float) -> Iterator[VideoFrame]:
        """Until the source ends, `stop` is set or `seconds` of it have passed."""
        every = self._every_frame(stop, seconds)
        return newest_only(every) if self.live else every

    def _every_frame(self, stop: threading.Event, seconds: float) -> Iterator[VideoFrame]:
        number, started = 0, None
        try:
            while not stop.is_set() and (frame := self._capture.read()[1]) is not None:
                started = started or time.monotonic()
                at = (
                    time.monotonic() - started
                    if self.live
                    else self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                )
                if at >= seconds:
                    break
                yield VideoFrame(number, at, np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)))
                number += 1
        finally:
            self._capture.release()


def newest_only(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    """A thread drains `frames`, and each request gets the newest that hasn't been given yet."""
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


@contextmanager
def write_video(path: Path, rate: float) -> Iterator[Callable[[Pixels, int], None]]:
    """Yield a function that adds a picture for so many frames. The MP4 appears, whole, when the block ends."""
    writer, written = cv2.VideoWriter(), 0
    with atomic_path(path, durable=False, suffix=".mp4") as temporary:

        def add(pixels: Pixels, frames: int) -> None:
            nonlocal written
            if not (
                written
                or writer.open(
                    str(temporary), cv2.VideoWriter.fourcc(*"mp4v"), rate, size_of(pixels)
                )
            ):
                raise OSError("the encoder refused it")
            picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
            for _ in range(frames):
                writer.write(picture)
            written += frames

        try:
            yield add
        finally:
            writer.release()
        if cv2.VideoCapture(str(temporary), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) < written:
            raise OSError("is the disk full?")  # OpenCV reports no failed write
