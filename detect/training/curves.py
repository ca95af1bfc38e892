"""A run's TensorBoard file. PyTorch's own writer has a thread, which a full disk ends with a traceback."""

import logging
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from detect.core.detector import Pixels

log = logging.getLogger(__name__)


class Curves:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.path: Path | None = folder / f"events.out.tfevents.{time.time_ns()}"
        self._add(file_version="brain.Event:2")
        # This hides the curves' tail from between the last checkpoint and a kill.
        self._add(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalar(self, name: str, value: float, step: int) -> None:
        self._add(step=step, summary=summary.scalar(name, value))

    def add_picture(self, name: str, pixels: Pixels, step: int) -> None:
        self._add(step=step, summary=summary.image(name, pixels, dataformats="HWC"))

    def _add(self, **content: Any) -> None:
        if self.path is None:
            return
        try:
            self.path.parent.mkdir(exist_ok=True)
            with open(self.path, "ab") as file:
                RecordWriter(file).write(
                    Event(wall_time=time.time(), **content).SerializeToString()
                )
        except OSError as error:
            log.warning(
                "%s: can't be written (%s); training goes on without curves",
                self.path,
                error.strerror,
            )
            self.path = None
