"""What the served API answers, and how a batch of uploads becomes those answers."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from PIL import Image
from pydantic import BaseModel, Field

from detect import __version__
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.instances import Detections
from detect.core.outline import Outline
from detect.drawing import colour_of
from detect.formats.sheet import Row, sheet_text
from detect.images import Upload, fit_within, is_plain_jpeg, page_count, read_capture, read_photo
from detect.inference.base import attempt
from detect.inference.loading import AnyModel
from detect.inference.measuring import measure_with, require_learnt
from detect.inference.predictor import Model
from detect.measuring.severity import Measurement
from detect.measuring.tables import Tables
from detect.report.overlay import draw_overlay
from detect.report.pages import data_address
from detect.tasks import Task

Rings = list[list[tuple[float, float]]]
MAX_UPLOAD_BYTES = 50_000_000
_MAX_JPEG_PIXELS = 250_000_000  # only a JPEG decodes at a reduced size
_MAX_OTHER_PIXELS = 50_000_000
_MAX_ASPECT = 100  # the network's input is never under 32 px wide
_PICTURE_SIDE = 1280


class TooLargeError(LesionError):
    """A photo that would take too much memory."""


class Instance(BaseModel):
    """A point lies inside an `outline` if an odd number of its rings surround it."""

    label: str
    score: float
    box: tuple[float, float, float, float]
    outline: Rings | None = None
    organ: bool = Field(default=False, description="A leaf or a fruit, which is never counted.")


class Severity(BaseModel):
    """The figures of `lesion measure`. Where one is null, `note` says why."""

    percent_leaf_area: float | None
    leaves: int | None
    note: str
    lesions: int | None
    unfamiliar: bool | None = Field(description="Unlike the model's training photos.")


class Area(BaseModel):
    """A measured leaf with its percent, or a lesion with its class."""

    outline: Rings
    percent: float | None = None
    label: str | None = None


class Answer(BaseModel):
    """Boxes are `xmin, ymin, xmax, ymax` in pixels of the upright photo.

    What doesn't apply is left out.
    """

    filename: str
    width: int
    height: int
    detections: list[Instance] | None = None
    counts: dict[str, int] | None = None
    capped: bool | None = None
    severity: Severity | None = None
    label: str | None = None
    probabilities: dict[str, float] | None = None
    pictures: dict[str, str] | None = None
    tables: dict[str, tuple[str, str]] | None = None
    taken: datetime | None = None
    fingerprint: str | None = None
    colours: dict[str, str] | None = None
    areas: list[Area] | None = None


class About(BaseModel):
    name: str
    classes: tuple[str, ...]
    score_threshold: float | None
    max_upload_bytes: int = MAX_UPLOAD_BYTES
    purpose: str
    organs: tuple[str, ...]
    counts_lesions: bool = Field(description="False if it finds whole leaves, fruit or a class.")
    fingerprint: str = Field(description="Changes with the model and its settings.")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One request. `task` holds its threshold."""

    upload: Upload
    task: Task[Any]
    measure: bool
    report: bool
    draw: bool
    taken: datetime | None


class Answerer:
    """A model with the settings that it is served with."""

    def __init__(
        self, model: AnyModel, name: str, min_score: float | None, tile: int | None
    ) -> None:
        if isinstance(model, Model):
            require_learnt(model)
        self._model, self.tile = model, tile
        self.task: Task[Any] = model.task.with_min_score(min_score)
        info = model.info
        finds_only_organs = bool(model.classes) and not self.task.counted_classes
        settings = repr((__version__, name, info, self.task.threshold, tile))
        self.about = About(
            name=name,
            classes=model.classes,
            score_threshold=self.task.threshold,
            purpose=info.purpose,
            organs=info.organs,
            counts_lesions=isinstance(model, Model)
            and info.counts_lesions
            and not finds_only_organs,
            fingerprint=hashlib.sha256(settings.encode(errors="replace")).hexdigest()[:16],
        )

    def answer_all(self, jobs: Sequence[Job]) -> list[str | LesionError]:
        """Each job's JSON, or its own error."""
        thresholds = [job.task.threshold for job in jobs if job.task.threshold is not None]
        results = self._model.run_sources(
            [job.upload for job in jobs],
            tile=self.tile,
            outlines_from=min(thresholds, default=None),
            check_size=_check_size,
        )
        return [
            result if isinstance(result, LesionError) else attempt(self._answer, job, *result)
            for job, result in zip(jobs, results, strict=True)
        ]

    def _answer(self, job: Job, candidates: Any, size: Size) -> str:
        model, task, name = self._model, job.task, job.upload.name
        found = task.kept(candidates)
        answer = Answer(filename=name, width=size[0], height=size[1])
        measurement = None
        if isinstance(model, Model):
            answer.detections = _instances(found, model.info.organs)
            answer.counts = dict.fromkeys(task.counted_classes, 0) | Counter(task.counted(found))
            answer.capped = task.is_capped(found)
            if job.measure:
                measurement = measure_with(model, job.upload, found, tile=self.tile)
                record = Tables(task.counted_classes).photo(name, measurement)
                answer.severity = Severity(**record)
        else:
            answer.label = found.label
            answer.probabilities = dict(
                zip(found.classes, found.probabilities.tolist(), strict=True)
            )
        if job.report:
            answer.fingerprint = self.about.fingerprint
            answer.taken = read_capture(job.upload).taken or job.taken
            answer.tables = _tables(job, found, measurement, answer.taken)
            self._add_pictures(answer, job, found, measurement)
        return answer.model_dump_json(exclude_unset=True)

    def _add_pictures(
        self, answer: Answer, job: Job, found: Any, measurement: Measurement | None
    ) -> None:
        """Drawn pictures, or the plain photo with what a page needs to draw on it."""
        classes = self._model.classes
        pixels, size = read_photo(job.upload, fit_within(_PICTURE_SIDE))
        if job.draw:
            shown = job.task.rescaled(found, size, (pixels.shape[1], pixels.shape[0]))
            pictures = {"drawn": job.task.draw(pixels, shown)}
            if measurement:
                pictures["areas"] = draw_overlay(measurement, classes)
        else:
            pictures = {"photo": Image.fromarray(pixels)}
            labels = {instance.label for instance in answer.detections or ()}
            answer.colours = {label: colour_of(label, classes) for label in labels}
            if measurement:
                answer.areas = _areas(measurement)
        for picture in pictures.values():
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        answer.pictures = {kind: data_address(picture) for kind, picture in pictures.items()}


def _check_size(upload: Upload, size: Size) -> None:
    """The upload is being read, so other looks at it take a copy."""
    copy = Upload(upload.getvalue(), upload.name)
    pixels = size[0] * size[1]
    if pixels > _MAX_OTHER_PIXELS and (pixels > _MAX_JPEG_PIXELS or not is_plain_jpeg(copy)):
        raise TooLargeError(f"{upload}: over the limit of 50 megapixels, or of 250 for a JPEG")
    if max(size) > _MAX_ASPECT * min(size):
        raise TooLargeError(f"{upload}: over {_MAX_ASPECT} times as long as it is wide")
    if (pages := page_count(copy)) > 1:
        raise LesionError(f"{upload}: holds {pages} photos; send each as a file of its own")


def _instances(found: Detections, organs: Sequence[str]) -> list[Instance]:
    """Rounded as in `detections.csv`."""
    scores, boxes = found.scores.round(5).tolist(), found.xyxy.round(2).tolist()
    instances = []
    for label, score, box, outline in zip(found.labels, scores, boxes, found.outlines, strict=True):
        instances.append(instance := Instance(label=label, score=score, box=box))
        if outline:
            instance.outline = _rings(outline)
        if label in organs:
            instance.organ = True
    return instances


def _areas(measurement: Measurement) -> list[Area]:
    lesions = measurement.lesions
    leaves = [
        Area(outline=_rings(leaf.outline), percent=leaf.percent) for leaf in measurement.leaves
    ]
    return leaves + [
        Area(outline=_rings(outline), label=label)
        for outline, label in zip(lesions.outlines, lesions.labels, strict=True)
    ]


def _rings(outline: Outline) -> Rings:
    return [[(x, y) for x, y in ring.round(2).tolist()] for ring in outline.rings]


def _tables(
    job: Job, found: Any, measurement: Measurement | None, taken: datetime | None
) -> dict[str, tuple[str, str]]:
    """The header and this photo's rows of each CSV, as `predict` and `measure` write them."""
    name, task = job.upload.name, job.task
    texts = {task.file_name: _csv(task.columns, task.rows(name, found))}
    if measurement:
        measurement = replace(measurement, capture=measurement.capture._replace(taken=taken))
        tables = Tables(task.counted_classes)
        photo = tables.photo(name, measurement)
        texts["photos.csv"] = _csv(list(photo), _values([photo]))
        texts["leaves.csv"] = _csv(
            tables.columns("leaves"), _values(tables.leaves(name, measurement))
        )
        texts["lesions.csv"] = _csv(
            tables.columns("lesions"), _values(tables.lesions(name, measurement))
        )
    return texts


def _values(records: Iterable[Mapping[str, object]]) -> list[Row]:
    return [list(record.values()) for record in records]


def _csv(header: Sequence[str], rows: Iterable[Row]) -> tuple[str, str]:
    return sheet_text([header]), sheet_text(rows)
