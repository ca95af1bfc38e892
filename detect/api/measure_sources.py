"""Where `measure` gets its lesions: from a model, or from labels."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from detect.core.classes import lesion_classes
from detect.core.dataset import Dataset, Photo
from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.instances import Boxes, Detections
from detect.core.parallel import ordered_map
from detect.core.paths import StrPath
from detect.data.duplicates import training_copies
from detect.formats.load import load_dataset
from detect.images import UnreadablePhotoError, read_frame
from detect.inference.loading import as_detector
from detect.inference.measuring import measure_instances, measure_with, require_learnt, unmeasured
from detect.inference.predictor import Model
from detect.measuring.severity import Measurement
from detect.model_file import BEST, LAST, shipped_models

type Finish[Result] = Callable[[Path, Measurement], Result]
_LABEL_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml", ".yaml", ".yml")


class LesionSource(Protocol):
    name: str
    classes: Sequence[str]  # of lesions

    def measure_each[Result](
        self, paths: Sequence[Path], finish: Finish[Result]
    ) -> Iterator[Result | UnreadablePhotoError]:
        """`finish(path, measurement)` for each photo in order, or why it can't be read."""

    def trained_on(self, paths: Sequence[Path]) -> list[Path]:
        """Those of the photos that are copies of training photos."""


def names_labels(model: StrPath) -> bool:
    """Whether a path that is given in place of a model is a label file, or a folder of labels."""
    path = Path(model)
    if not path.is_dir():
        return path.suffix.lower() in _LABEL_SUFFIXES
    is_run = any((path / name).is_file() for name in (BEST, LAST))
    return not is_run and str(model) not in shipped_models()


def lesion_source(
    model: Detector | Dataset | StrPath,
    *,
    min_score: float | None,
    tile: int | None,
    flip_averaging: int | None,
    device: str,
) -> LesionSource:
    if isinstance(model, str | os.PathLike) and names_labels(model):
        model = load_dataset(model, need_photos=None)
    if not isinstance(model, Dataset):
        return _FromModel(as_detector(model, device, flip_averaging), min_score, tile)
    if (min_score, tile, flip_averaging) != (None, None, None):
        raise LesionError(
            f"{model.root}: holds labels, but `min_score`, `tile` and `flip_averaging` need a model"
        )
    return _FromLabels(model)


class _FromModel:
    def __init__(self, model: Model, min_score: float | None, tile: int | None) -> None:
        require_learnt(model)
        self._model, self._task, self._tile = model, model.task.with_min_score(min_score), tile
        self.name = model.name
        self.classes: Sequence[str] = self._task.counted_classes

    def measure_each[Result](
        self, paths: Sequence[Path], finish: Finish[Result]
    ) -> Iterator[Result | UnreadablePhotoError]:
        def measured(path: Path, candidates: Detections) -> Result:
            return finish(path, measure_with(self._model, path, self._task.kept(candidates)))

        return self._model.run_files(
            paths, measured, tile=self._tile, outlines_from=self._task.threshold
        )

    def trained_on(self, paths: Sequence[Path]) -> list[Path]:
        known = self._model.info.trained_on
        if not (known and paths):
            return []
        photos = tuple(Photo(str(path), path, (0, 0), Boxes()) for path in paths)
        return list(map(Path, training_copies(Dataset(Path(), (), photos), trained_on=known)))


class _FromLabels:
    def __init__(self, dataset: Dataset) -> None:
        dataset.require_boxes()
        self._dataset = dataset
        self.name = f"the labels in {dataset.root.name}"
        self.classes: Sequence[str] = lesion_classes(dataset.classes, dataset.organs)
        self._by_path = {os.path.realpath(photo.path): photo for photo in dataset.photos}
        self._by_file_name = defaultdict(list)
        for photo in dataset.photos:
            self._by_file_name[photo.path.name].append(photo)

    def measure_each[Result](
        self, paths: Sequence[Path], finish: Finish[Result]
    ) -> Iterator[Result | UnreadablePhotoError]:
        labelled = {path: self._labels_of(path) for path in paths}
        if not any(labelled.values()):
            raise LesionError(
                f"{self._dataset.root}: labels none of the photos, such as {paths[0]}"
            )

        def work(path: Path) -> Result | UnreadablePhotoError:
            try:
                return finish(path, self._measured(path, labelled[path]))
            except UnreadablePhotoError as error:
                return error

        return ordered_map(work, paths)

    def trained_on(self, paths: Sequence[Path]) -> list[Path]:
        return []

    def _measured(self, path: Path, photo: Photo | None) -> Measurement:
        if photo is None:
            return unmeasured(path, "the photo has no labels")
        if all(photo.size) and photo.size != read_frame(path).size:
            return unmeasured(path, "its labels are for a photo of another size")
        return measure_instances(path, photo.boxes, self._dataset.organs)

    def _labels_of(self, path: Path) -> Photo | None:
        """Those of this very file or of a copy. Labels that came without photos go by name."""
        if photo := self._by_path.get(os.path.realpath(path)):
            return photo
        matches = [
            photo
            for photo in self._by_file_name.get(path.name, ())
            if (
                filecmp.cmp(photo.path, path, shallow=False)
                if photo.path.is_file() and path.is_file()
                else path.absolute().as_posix().endswith(f"/{photo.name}")
            )
        ]
        return max(matches, key=lambda photo: len(photo.name), default=None)
