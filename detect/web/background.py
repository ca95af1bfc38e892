"""A training in a process of its own, so that the page stays quick and survives its faults."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.text import read_text

LOG = ".annotator.log"  # hidden, since a run starts only in an empty folder
FAILURE = "Training failed: "  # in the log, before the reason
_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows', or a niceness


class Training:
    """Runs the module `worker` in the run `folder`, with this process's id as its argument."""

    def __init__(self, worker: str, folder: Path, seconds: float) -> None:
        self.folder, self._seconds, self._started = folder, seconds, time.monotonic()
        self.stopped = False
        make_output_folder(folder)
        # Modules come from where ours did, and never from the user's current folder: a detect.py
        # there would run in our place.
        package_home = Path(__file__).parents[2]
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = [str(package_home), *filter(os.path.isabs, inherited)]
        with open(folder / LOG, "wb") as log:
            self._process = psutil.Popen(
                [sys.executable, "-P", "-m", worker, str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONUTF8": "1", "PYTHONPATH": os.pathsep.join(paths)},
            )
        with suppress(psutil.Error):
            self._process.nice(_LOW_PRIORITY)

    def status(self) -> dict[str, float]:
        spent = time.monotonic() - self._started
        return {
            "progress": min(spent / self._seconds, 0.99),
            "seconds_left": max(self._seconds - spent, 0),
        }

    def run(self, arguments: Mapping[str, Any]) -> None:
        """Hand the worker the arguments of `train`, and wait. Raises what it failed with."""
        with suppress(OSError), self._process.stdin as pipe:  # it may have ended already
            pickle.dump(arguments, pipe)
        if self._process.wait() != 0:
            said = read_text(self.folder / LOG).strip()
            last_line = said.rpartition("\n")[2] or "Its process was ended."
            reason = said.rpartition(FAILURE)[2] if FAILURE in said else last_line
            raise LesionError(reason)

    def stop(self) -> None:
        self.stopped = True
        end_with_children(self._process)


def end_with_children(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
