"""`predict`."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from detect.api.sources import PhotoBatch
from detect.core.dataset import Dataset
from detect.core.detector import Pixels
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.core.paths import StrPath, first_free_name
from detect.core.results import Results, results_in
from detect.formats.prelabels import Prelabels
from detect.formats.sheet import Row, sheet_text, write_sheet
from detect.images import read_frame, write_photo
from detect.inference.base import AnyPhoto, as_source, pixels_of
from detect.inference.instance_masks import mask_names, with_outlines, write_mask
from detect.inference.loading import ModelLike, as_detector, as_model
from detect.inference.predictions import Predictions
from detect.inference.processes import gathered, shared_out
from detect.tasks import Task
from detect.video import is_video

log = logging.getLogger(__name__)


def predict(
    model: ModelLike,
    source: AnyPhoto | Iterable[AnyPhoto] | Dataset,
    out: StrPath | None = None,
    *,
    min_score: float | None = None,
    tile: int | None = None,
    flip_averaging: int | None = None,
    draw: bool = True,
    masks: bool = False,
    labels: str | None = None,
    seconds: float | None = None,
    keep: bool = True,
    device: str = "auto",
) -> Predictions:
    """Find the lesions on photos, or classify them.

    Args:
        source: a photo, a tree of folders, a list of either, a `Dataset`, a video, `camera` or
            `camera:N`. Without `out`, photos may also be Pillow images or RGB arrays.
        out: a folder for `detections.csv`, or a classifier's `diagnoses.csv`, and drawn copies.
        min_score: overrides the threshold that was chosen on the validation photos.
        tile: for photos that show far more than the training photos did: the side, in pixels, of
            a square that shows about as much as one of those.
        flip_averaging: 1, 2 or 4 passes over flipped photos, in place of the model's own number.
        masks: also write `masks/NAME.png`, a 16-bit map of each detection's row among its photo's.
        labels: `voc`, `yolo`, `coco`, `csv`, `labelme` or `masks`, for pre-labels in `labels/`.
        seconds: how much of a video or camera to take.
        keep: hold each photo's `Prediction` in the result. Turn it off for very many photos.
    """
    needs_detector = masks or labels is not None
    if needs_detector and out is None:
        raise LesionError("`masks` and `labels` are files, so they need `out`")
    opened = (as_detector if needs_detector else as_model)(model, device, flip_averaging)
    task = opened.task.for_table(min_score)
    job = _Job(opened, task, tile=tile, keep=keep)

    if isinstance(source, str | os.PathLike) and is_video(Path(source)):
        if needs_detector:
            raise LesionError(f"{source}: `masks` and `labels` are for photos, not for a video")
        return job.on_video(Path(source), out, draw=draw, seconds=seconds)
    photos = _listed(source)
    if not all(isinstance(photo, str | os.PathLike) for photo in photos):
        if out is not None:
            raise LesionError("`out` is for photos in files; leave it out for arrays and images")
        return job.on_pixels(photos)
    batch = PhotoBatch(photos, out)
    if out is None:
        return job.on_files(batch)
    with results_in(Path(out), "predictions") as claim:
        return job.into_folder(batch, claim, draw=draw, masks=masks, labels=labels)


@dataclass
class _Job:
    """One call of `predict`, with what it has found so far."""

    model: Any
    task: Task[Any]
    tile: int | None
    keep: bool
    counts: Counter[str] = field(default_factory=Counter)
    by_name: dict[str, Any] = field(default_factory=dict)

    def on_video(
        self, source: Path, out: StrPath | None, *, draw: bool, seconds: float | None
    ) -> Predictions:
        from detect.api.predict_video import predict_video

        if out is None:
            with TemporaryDirectory() as folder:
                result = self.on_video(source, folder, draw=False, seconds=seconds)
                assert result.csv is not None
                return replace(result, csv=None, csv_text=result.csv.read_text("utf-8"))
        return predict_video(
            self.model, self.task, source, Path(out), tile=self.tile, draw=draw, seconds=seconds
        )

    def on_pixels(self, photos: list[AnyPhoto]) -> Predictions:
        rows: list[Row] = [self.task.columns]
        names: set[str] = set()
        capped = []
        for number, photo in enumerate(map(as_source, photos), 1):
            name = first_free_name(
                photo.name if isinstance(photo, Path) else f"photo-{number}", names
            )
            names.add(name)
            (answer,) = self.model.run([photo], tile=self.tile, outlines_from=self.task.threshold)
            rows += self._add(name, photo, self.task.kept(answer))
            capped += [name] * self.task.is_capped(answer)
        return self._result(photos=len(photos), capped=tuple(capped), csv_text=sheet_text(rows))

    def on_files(self, batch: PhotoBatch) -> Predictions:
        rows: list[Row] = [self.task.columns]
        for path, answer in self._answers(batch, lambda _, answer: answer, outlines=self.keep):
            rows += self._add(batch.names[path], path, answer)
        return self._result_of(batch, csv_text=sheet_text(rows))

    def into_folder(
        self, batch: PhotoBatch, claim: Results, *, draw: bool, masks: bool, labels: str | None
    ) -> Predictions:
        csv = claim(self.task.file_name)
        pictures = batch.picture_paths(claim) if draw else {}
        maps = _mask_paths(batch, claim, pictures.values()) if masks else {}
        prelabels = labels and Prelabels(
            labels, claim.folder / "labels", self.model.classes, batch.names
        )

        def write_pictures(path: Path, answer: Any) -> Any:
            if masks or labels == "masks":
                answer = with_outlines(self.model, path, answer, self.tile)
            if masks:
                write_mask(maps[path], answer, read_frame(path).size, self.model.info.organs)
            if draw:
                write_photo(pictures[path], self.task.draw(pixels_of(path), answer))
            return answer

        gathered(None)  # every process has looked at the folder before any writes into it
        outlines = draw or masks or self.keep or labels is not None
        answers = self._answers(batch, write_pictures, outlines=outlines)
        if process_rank()[0] > 0:
            for path, answer in answers:
                self._add(batch.names[path], path, answer)
        else:
            with write_sheet(csv, self.task.columns) as add_rows:
                for path, answer in answers:
                    add_rows(self._add(batch.names[path], path, answer))
                    if prelabels:
                        prelabels.add(path, answer)
            if prelabels:
                log.info("%s", prelabels.finish())
        gathered(None)
        return self._result_of(batch, csv=csv)

    def _answers(
        self, batch: PhotoBatch, finish: Callable[[Path, Any], Any], *, outlines: bool
    ) -> Iterator[tuple[Path, Any]]:
        """Each readable photo, and `finish` of what reaches the threshold on it."""

        def run(paths: Sequence[Path]) -> Iterator[Any]:
            return self.model.run_files(
                paths,
                lambda path, answer: (path, finish(path, self.task.kept(answer))),
                tile=self.tile,
                outlines_from=self.task.threshold if outlines else None,
            )

        for path, answer in batch.readable(shared_out(run, batch.paths), "Predicting"):
            if self.task.is_capped(answer):
                batch.note_cap(batch.names[path], answer)
            yield path, answer

    def _add(self, name: str, photo: Path | Pixels, answer: Any) -> Iterable[Row]:
        """Count a photo's answer, and give its rows."""
        self.counts.update(self.task.counted(answer))
        if self.keep:
            self.by_name[name] = self.model.prediction(photo, answer)
        return self.task.rows(name, answer)

    def _result_of(self, batch: PhotoBatch, **table: Any) -> Predictions:
        return self._result(
            photos=len(batch.paths) - len(batch.unreadable),
            capped=tuple(batch.capped),
            unreadable=tuple(batch.unreadable),
            **table,
        )

    def _result(self, csv: Path | None = None, **others: Any) -> Predictions:
        counts = self.task.in_order(self.counts)
        return Predictions(csv=csv, counts=counts, task=self.task, by_name=self.by_name, **others)


def _listed(source: Any) -> list[Any]:
    if isinstance(source, Dataset):
        return [photo.path for photo in source.photos]
    is_one = isinstance(source, str) or (isinstance(source, np.ndarray) and source.ndim < 4)
    return list(source) if isinstance(source, Iterable) and not is_one else [source]


def _mask_paths(batch: PhotoBatch, claim: Results, pictures: Iterable[Path]) -> dict[Path, Path]:
    """Masks number the rows of the CSV, so an earlier run's go stale with it."""
    taken = [picture.relative_to(claim.folder).as_posix() for picture in pictures]
    names = mask_names(batch.names.values(), taken)
    return {path: claim(name) for path, name in zip(batch.names, names, strict=True)}
