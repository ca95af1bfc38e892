"""The annotator's model: suggestions, how unsure it is of each photo, and training it anew in the background."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.instances import Detections
from detect.core.paths import first_free_path
from detect.core.text import read_text
from detect.formats.sheet import write_sheet
from detect.images import UnreadablePhotoError
from detect.web.workspace import Workspace

if TYPE_CHECKING:
    from detect.inference.predictor import Model

_LOWEST_SCORE, _MOST_SUGGESTIONS = 0.03, 2000
_FEWEST_PHOTOS = 3
_LOW_PRIORITY = getattr(
    psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10
)  # Windows' name, or a POSIX niceness


class Assistant:
    """`generation` counts the models that it has had. `message` is the latest news for the page."""

    def __init__(self, workspace: Workspace, config: str, tile: int | None, device: str) -> None:
        self.workspace, self.config, self.tile, self.device = workspace, config, tile, device
        self.model: Model | None = None
        self.generation, self.message = 0, ""
        self.doubts: dict[int, float] = {}
        self._candidates = lru_cache(64)(self._detect)
        self._ranked_generation = 0
        self._training: subprocess.Popen[bytes] | None = None
        self._span = 0.0, 1.0  # when training began, and its seconds
        self._starting, self._closed = threading.Lock(), threading.Event()

    def load(self, model: Any) -> None:
        from detect.inference.loading import (
            as_detector,
        )  # without a model, the page needn't wait for the runtimes

        self.model, self.doubts = as_detector(model, self.device), {}
        self.generation += 1

    def status(self) -> dict[str, Any]:
        return {
            "generation": self.generation,
            "classes": self.model.classes if self.model else (),
            "threshold": self.model.score_threshold if self.model else None,
            "training": self._training
            and min((time.monotonic() - self._span[0]) / self._span[1], 0.99),
            "ranked": len(self.doubts),
            "message": self.message,
        }

    def suggestions(self, number: int) -> list[dict[str, Any]]:
        if self.model is None:
            return []
        path = self.workspace.photos[number]
        found = self._candidates(self.model, path, path.exists() and path.stat().st_mtime_ns)
        rows = zip(
            found.xyxy.round().tolist(), found.labels, found.scores.round(3).tolist(), strict=True
        )
        return [{"corners": box, "label": label, "score": score} for box, label, score in rows][
            :_MOST_SUGGESTIONS
        ]

    def start_ranking(self) -> None:
        with self._starting:
            if self.model and self._ranked_generation != self.generation:
                self._ranked_generation = self.generation
                threading.Thread(
                    target=self._rank, args=(self.model, self.doubts), daemon=True
                ).start()

    def start_training(self, minutes: float) -> None:
        """In a process of its own, at low priority, so that the page stays quick and survives whatever happens."""
        with self._starting:
            if self._training:
                raise LesionError("A model is being trained already")
            folder = first_free_path(Path("runs/annotate").absolute())
            self._write_labels(folder / "labels.csv")
            arguments = (
                folder / "labels.csv",
                "--config",
                self.config,
                "--minutes",
                minutes,
                "--device",
                self.device,
            )
            command = [
                sys.executable,
                "-P",  # or a detect.py in the current folder would run in our place
                "-m",
                "detect",
                "train",
                *map(str, arguments),
                "--out",
                str(folder / "run"),
            ]
            with open(folder / "log.txt", "wb") as log:
                self._training = subprocess.Popen(
                    command, stdout=log, stderr=log, env=os.environ | {"PYTHONUTF8": "1"}
                )
            with suppress(psutil.Error):
                psutil.Process(self._training.pid).nice(_LOW_PRIORITY)
            self._span, self.message = (time.monotonic(), 60 * minutes), ""
            threading.Thread(
                target=self._await_training, args=(self._training, folder), daemon=True
            ).start()

    def close(self) -> None:
        self._closed.set()
        if self._training:
            self._training.terminate()

    def _detect(self, model: "Model", path: Path, _changed: object) -> Detections:
        return model.predict(path, min_score=_LOWEST_SCORE, tile=self.tile).detections

    def _rank(self, model: "Model", doubts: dict[int, float]) -> None:
        """A photo's doubt is the sum over its five most doubtful boxes, each 1 at the threshold and 0 far from it."""
        for number, path in enumerate(self.workspace.photos):
            if model is not self.model or self._closed.is_set():
                return
            doubts[number] = 0
            with suppress(LesionError):
                scores = self._detect(model, path, None).scores
                doubt = np.interp(scores, [0, model.score_threshold, 1], [0, 1, 0])
                doubts[number] = round(float(np.sort(doubt)[-5:].sum()), 3)

    def _write_labels(self, path: Path) -> None:
        """What people have labelled, as it is now. A model's unverified labels would only teach it its own mistakes."""
        rows: list[tuple[Any, ...]] = []
        boxed = 0
        for number, state in enumerate(self.workspace.states()):
            if state in ("boxed", "healthy", "verified"):
                with suppress(UnreadablePhotoError):
                    boxes, photo = (
                        self.workspace.read(number).boxes,
                        str(self.workspace.photos[number]),
                    )
                    rows += [(photo, "train", box.label, *box.corners) for box in boxes] or [
                        (photo, "train")
                    ]
                    boxed += bool(boxes)
        if boxed < _FEWEST_PHOTOS:
            raise LesionError(f"Box the lesions on at least {_FEWEST_PHOTOS} photos first")
        make_output_folder(path.parent)
        with write_sheet(
            path, ("filename", "split", "class", "xmin", "ymin", "xmax", "ymax")
        ) as add_rows:
            add_rows(rows)

    def _await_training(self, process: subprocess.Popen[bytes], folder: Path) -> None:
        try:
            if process.wait() not in (0, 3):  # 3: done, without some damaged photos
                raise LesionError(
                    (read_text(folder / "log.txt").strip().splitlines() or ["it was stopped"])[-1]
                )
            self.load(folder / "run")
            self.message = f"Suggestions now come from {folder / 'run'}"
        except LesionError as error:
            self.message = f"Training failed. {error}"
        finally:
            self._training = None
