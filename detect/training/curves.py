"""A run's TensorBoard curves and pictures. Training goes on if they can't be written."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from detect.core.detector import Pixels

log = logging.getLogger(__name__)


class Curves:
    def __init__(self, folder: Path, first_step: int) -> None:
        self.folder, self._failed = folder, False
        self._writer: SummaryWriter | None = None
        self._excepthook, threading.excepthook = threading.excepthook, self._on_thread_error
        self._attempt(lambda: self._open(first_step))

    def add_scalar(self, name: str, value: float, step: int) -> None:
        if writer := self._writer:
            self._attempt(lambda: writer.add_scalar(name, value, step))

    def add_picture(self, name: str, pixels: Pixels, step: int) -> None:
        if writer := self._writer:
            self._attempt(lambda: writer.add_image(name, pixels, step, dataformats="HWC"))

    def close(self) -> None:
        if self._writer:
            self._attempt(self._writer.close)
        threading.excepthook = self._excepthook

    def _open(self, first_step: int) -> None:
        # Purging hides the curves' tail from between the last checkpoint and a kill.
        self._writer = SummaryWriter(str(self.folder), purge_step=first_step)

    def _attempt(self, write: Callable[[], object]) -> None:
        try:
            if not self._failed:
                write()
        except OSError as error:
            self._failed = True
            log.warning("%s: can't be written (%s); no more curves", self.folder, error.strerror)

    def _on_thread_error(self, failure: threading.ExceptHookArgs) -> None:
        """The writer's thread dies of a full disk. Its next call raises the same error."""
        if not isinstance(failure.exc_value, OSError):
            self._excepthook(failure)
