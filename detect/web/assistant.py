"""The annotator's model: its suggestions, its doubts, its answer to a click, and its training."""

import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detect.config import Config
from detect.core.classes import class_key
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.core.paths import first_free_path
from detect.formats.voc_editing import rings_of
from detect.web.background import Training
from detect.web.records import Trained
from detect.web.workspace import Workspace

if TYPE_CHECKING:
    from detect.inference.loading import ModelLike
    from detect.inference.picking import Picker
    from detect.inference.predictor import Model

SHIPPED = "lesions"
_LOWEST_SCORE, _MOST_SUGGESTIONS = 0.03, 2000
_FEWEST_PHOTOS = 3
_MOST_DOUBTS = 5  # of a photo's boxes count towards its doubt


class Assistant:
    """`worker` is the module that trains, and `config` what it fits from scratch, if anything.

    `message` is the latest news for the page.
    """

    def __init__(
        self,
        workspace: Workspace,
        worker: str,
        config: Config | None = None,
        tile: int | None = None,
        device: str = "auto",
    ) -> None:
        self._workspace, self._worker, self._config = workspace, worker, config
        self._base: str | Path = SHIPPED
        self._tile, self._device = tile, device
        self._trained = workspace.records / "model.json"
        self.model: Model | None = None
        self.doubts: dict[str, float] = {}
        self.message, self.failed = "", False
        self._name, self._id = "", ""
        self._training: Training | None = None
        self._candidates = lru_cache(64)(self._detect)
        self._pickers = lru_cache(2)(self._new_picker)
        self._loaded, self._closed = threading.Event(), threading.Event()
        self._starting, self._picking, self._ranking = (threading.Lock() for _ in range(3))

    def load(self, model: "ModelLike") -> "Model":
        from detect.inference.loading import as_detector  # the page needn't wait for the runtimes

        opened = as_detector(model, self._device)
        is_named = isinstance(model, str | Path)
        self._name = str(model) if is_named else opened.name
        self.model, self.doubts, self._id = opened, {}, secrets.token_hex(8)
        self._loaded.set()
        return opened

    def load_given(self, model: "ModelLike") -> "Model":
        """The user's choice. Training goes on from it, if it is a network of ours."""
        opened = self.load(model)
        if opened.path and opened.path.suffix == ".safetensors" and opened.info.has_network:
            self._base = opened.path.absolute()
        return opened

    def load_default(self) -> None:
        """The model that was last trained for this folder, else the shipped one."""
        try:
            if run := Trained.load(self._trained).run:
                self.load(Path(run))
        except LesionError as error:
            self._tell(f"The model that was trained here can't be used. {error}", failed=True)
        try:
            if self.model is None:
                self.load(self._base)
        except LesionError as error:
            self._tell(str(error), failed=True)
        finally:
            self._loaded.set()

    def status(self) -> dict[str, Any]:
        model, training = self.model, self._training
        return {
            "id": self._id,
            "name": self._name,
            "loading": not self._loaded.is_set(),
            "threshold": model.score_threshold if model else 0.5,
            "tells_classes": not model or len(model.info.lesion_classes) != 1,
            "training": training and training.status(),
            "message": self.message,
            "failed": self.failed,
        }

    def suggestions(self, key: str) -> list[dict[str, Any]]:
        if self.model is None:
            return []
        found = self._candidates(self.model, *self._photo(key))[:_MOST_SUGGESTIONS]
        scores = found.scores.round(3).tolist()
        return [
            _for_page(found.xyxy[row], found.outlines[row]) | {"label": label, "score": score}
            for row, (label, score) in enumerate(zip(found.labels, scores, strict=True))
        ]

    def picker(self, key: str) -> "Picker":
        """It takes a while to make, so the page asks for it as soon as it opens a photo."""
        self._loaded.wait()
        with self._picking:
            return self._pickers(self.model, *self._photo(key))

    def pick(self, key: str, x: float, y: float, *, organ: bool) -> dict[str, Any] | None:
        """The lesion or the organ at a point. `organ` is the class of one, or None for a lesion."""
        picker = self.picker(key)
        found = picker.organ_at(x, y) if organ else picker.at(x, y)
        if not found:
            return None
        name = found.labels[0] if found.labels[0] in picker.organ_classes else None
        return _for_page(found.xyxy[0], found.outlines[0]) | {"organ": name}

    def start_ranking(self) -> None:
        if self.model and self._ranking.acquire(blocking=False):
            threading.Thread(target=self._rank, args=(self.model, self.doubts), daemon=True).start()

    def start_training(self, minutes: float) -> None:
        with self._starting:
            if self._training:
                raise LesionError("A model is being trained already")
            dataset = _without_stray_leaves(self._workspace.dataset())
            if sum(bool(photo.boxes) for photo in dataset.photos) < _FEWEST_PHOTOS:
                raise LesionError(f"Box the lesions on at least {_FEWEST_PHOTOS} photos first")
            folder = first_free_path(Path("runs/annotate").absolute())
            arguments = {"data": dataset, "minutes": minutes, "out": folder, "device": self._device}
            self._training = training = Training(self._worker, folder, 60 * minutes)
            self._tell("")
            start = {"config": self._config} if self._config else {"from_model": self._base}
            job = training, {**arguments, **start}
            threading.Thread(target=self._train, args=job, daemon=True).start()

    def stop_training(self) -> None:
        if training := self._training:
            training.stop()

    def close(self) -> None:
        self._closed.set()
        self.stop_training()

    def _tell(self, message: str, *, failed: bool = False) -> None:
        self.message, self.failed = message, failed

    def _photo(self, key: str) -> tuple[Path, int]:
        """With the time of its last change, so that nothing stale comes from a cache."""
        path = self._workspace.photos[key]
        return path, path.stat().st_mtime_ns if path.exists() else 0

    def _detect(self, model: "Model", path: Path, _changed: int) -> Detections:
        from detect.inference.picking import suggested

        return suggested(model, path, min_score=_LOWEST_SCORE, tile=self._tile)

    def _new_picker(self, model: "Model | None", path: Path, _changed: int) -> "Picker":
        from detect.inference.picking import Picker

        return Picker(path, model, tile=self._tile)

    def _rank(self, model: "Model", doubts: dict[str, float]) -> None:
        """A box's doubt is 1 at the threshold, and falls to 0 at the scores 0 and 1."""
        try:
            for key, path in self._workspace.photos.items():
                if model is not self.model or self._closed.is_set():
                    return
                if key in doubts:
                    continue
                scores = np.zeros(0)
                with suppress(LesionError):
                    scores = model.run([path], tile=self._tile)[0].scores
                doubt = np.interp(scores, [0, model.score_threshold, 1], [0, 1, 0])
                doubts[key] = round(float(np.sort(doubt)[-_MOST_DOUBTS:].sum()), 3)
        finally:
            self._ranking.release()

    def _train(self, training: Training, arguments: Mapping[str, Any]) -> None:
        try:
            training.run(arguments)
            self.load(training.folder)
            Trained(run=str(training.folder)).save(self._trained)
            self._tell(f"Suggestions now come from {training.folder}")
        except LesionError as error:
            if training.stopped:
                self._tell("Training was stopped. The model is the same as before.")
            else:
                self._tell(f"Training failed. {error}", failed=True)
        finally:
            self._training = None


def _without_stray_leaves(dataset: Dataset) -> Dataset:
    """Leaves that are outlined on only some photos would teach that the others' are none."""
    leaves = {name for name in dataset.classes if class_key(name) == "leaf"}
    others = tuple(name for name in dataset.classes if name not in leaves)
    if not others or all(photo.classes & leaves for photo in dataset.photos):
        return dataset
    photos = (replace(photo, boxes=photo.boxes.without_classes(leaves)) for photo in dataset.photos)
    return replace(dataset.with_photos(photos), classes=others)


def _for_page(corners: Floats, outline: Outline | None) -> dict[str, Any]:
    return {"corners": corners.tolist(), "outline": rings_of(outline)}
