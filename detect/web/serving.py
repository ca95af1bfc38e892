"""The API behind `lesion serve`. Uploads are never kept."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.formats.sheet import sheet_text
from detect.images import UnreadablePhotoError, Upload, fit_within, is_plain_jpeg, read_photo
from detect.inference.answers import Answers
from detect.inference.base import Scaled
from detect.inference.loading import AnyModel
from detect.inference.measuring import measure_with
from detect.inference.predictor import Model
from detect.measuring.tables import Tables
from detect.report.overlay import draw_overlay
from detect.report.pages import data_address
from detect.web.batching import Batcher
from detect.web.server import PAGES, limited_body, new_app

MAX_UPLOAD_BYTES = 50_000_000
MAX_WAITING = 32
_MAX_JPEG_PIXELS, _MAX_OTHER_PIXELS = (
    250_000_000,
    50_000_000,
)  # only a JPEG decodes at a reduced size
_MAX_ASPECT = 100
_PICTURE_SIDE = 1280
_SMALL_UPLOAD_BYTES = 300_000  # such photos share a batch; larger ones would keep it waiting


class _Job(NamedTuple):
    upload: Upload
    answers: Answers
    measure: bool
    report: bool


class Lesion(BaseModel):
    label: str
    score: float
    box: tuple[float, float, float, float]


class Severity(BaseModel):
    percent_leaf_area: float | None
    leaves: int | None
    note: str


class Answer(BaseModel):
    """Boxes are `xmin, ymin, xmax, ymax` in pixels of the upright photo. What doesn't apply is left out."""

    filename: str
    width: int
    height: int
    detections: list[Lesion] | None = None
    counts: dict[str, int] | None = None
    capped: bool | None = None
    severity: Severity | None = None
    label: str | None = None
    probabilities: dict[str, float] | None = None
    pictures: dict[str, str] | None = None
    tables: dict[str, tuple[str, str]] | None = None


class Health(BaseModel):
    status: str = "ok"


class About(BaseModel):
    name: str
    classes: tuple[str, ...]
    score_threshold: float | None
    max_upload_bytes: int = MAX_UPLOAD_BYTES


_PHOTO_SCHEMA = {"type": "string", "format": "binary"}
_PREDICT_DOCS: dict[str, Any] = {
    "response_model": Answer,
    "responses": {
        401: {"description": "The token is missing or wrong."},
        413: {
            "description": "Over 50 MB; or over 50 megapixels, or 250 for a JPEG; or longer than 100 to 1."
        },
        422: {"description": "Not a photo, a damaged one, or a wrong parameter."},
        429: {"description": f"{MAX_WAITING} photos are waiting already. Try again in a second."},
    },
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": _PHOTO_SCHEMA},
                "multipart/form-data": {
                    "schema": {"type": "object", "properties": {"photo": _PHOTO_SCHEMA}}
                },
            },
        }
    },
}


def serving_app(
    model: AnyModel, name: str, default_score: float | None, tile: int | None
) -> FastAPI:
    app = new_app("Lesion Detect", "serve.html", "Send a photo, and get its lesions or its class.")
    usual = Answers(model, default_score)
    batcher: Batcher[_Job, str] = Batcher(partial(_answer_all, model, tile))
    waiting = 0

    @app.post("/api/predict", **_PREDICT_DOCS)
    async def predict(
        request: Request,
        filename: Annotated[
            str, Query(max_length=500, description="For the answer and its tables.")
        ] = "",
        min_score: Annotated[
            float | None, Query(ge=0, le=1, description="In place of the threshold.")
        ] = None,
        measure: Annotated[
            bool, Query(description="Add the percent of leaf area diseased.")
        ] = False,
        report: Annotated[
            bool, Query(description="Add pictures, and each table's CSV header and rows.")
        ] = False,
    ) -> Response:
        """One photo, as the body or as a form's file."""
        nonlocal waiting
        if waiting >= MAX_WAITING:
            raise HTTPException(429, "too many photos are waiting; try again", {"retry-after": "1"})
        waiting += 1
        try:
            upload = await _upload(request, filename)
            answers = usual if min_score is None else Answers(model, min_score)
            is_small = (
                not (measure or report or tile) and len(upload.getvalue()) < _SMALL_UPLOAD_BYTES
            )
            answer = await batcher.run(
                _Job(upload, answers, measure, report), 1 / 8 if is_small else 1
            )
            return Response(answer, media_type="application/json")
        finally:
            waiting -= 1

    @app.get("/api/model")
    async def about() -> About:
        """What is being served."""
        return About(
            name=name,
            classes=model.classes,
            score_threshold=usual.threshold if usual.has_boxes else None,
        )

    @app.get("/health")
    async def health() -> Health:
        """Needs no token."""
        return Health()

    app.add_api_route("/docs", lambda: FileResponse(PAGES / "docs.html"), include_in_schema=False)
    return app


async def _upload(request: Request, filename: str) -> Upload:
    body = await limited_body(request, MAX_UPLOAD_BYTES)
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return Upload(body, filename or "photo")

    async def replay() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async with Request(request.scope, replay).form(max_files=1, max_fields=10) as form:
        for part in form.values():
            if isinstance(part, UploadFile):
                return Upload(await part.read(), filename or part.filename or "photo")
    raise UnreadablePhotoError("the form holds no file")


def _answer_all(model: AnyModel, tile: int | None, jobs: Sequence[_Job]) -> list[str | Exception]:
    """Each job's JSON, or its own error."""

    def attempt(step: Callable[..., Any], *arguments: object) -> Any:
        try:
            return step(*arguments)
        except (LesionError, HTTPException) as error:
            return error

    loaded = [attempt(_scaled, model, job.upload, tile) for job in jobs]
    found = iter(model.run_scaled([own for own in loaded if isinstance(own, tuple)]))
    return [
        own if isinstance(own, Exception) else attempt(_answer, job, own[1], next(found), tile)
        for job, own in zip(jobs, loaded, strict=True)
    ]


def _scaled(model: AnyModel, upload: Upload, tile: int | None) -> Scaled:
    def fit(size: Size) -> Size:
        if (pixels := size[0] * size[1]) > _MAX_OTHER_PIXELS and (
            pixels > _MAX_JPEG_PIXELS or not is_plain_jpeg(Upload(upload.getvalue(), upload.name))
        ):
            raise HTTPException(
                413, f"{upload}: over the limit of 50 megapixels, or of 250 for a JPEG"
            )
        if max(size) > _MAX_ASPECT * min(size):  # the network's input is never under 32 px wide
            raise HTTPException(413, f"{upload}: over {_MAX_ASPECT} times as long as it is wide")
        return model.input_size(size, tile)

    return read_photo(upload, fit)


def _answer(job: _Job, size: Size, candidates: Any, tile: int | None) -> str:
    upload, answers, measure, report = job
    model, name, found = answers.model, upload.name, answers.kept(candidates)
    content: dict[str, Any] = {"filename": name, "width": size[0], "height": size[1]}
    pictures, tables = {}, {answers.file_name: (answers.columns, list(answers.rows(name, found)))}
    if isinstance(model, Model):
        rows = tables[answers.file_name][1] if len(found) else []
        content["detections"] = [
            {"label": label, "score": score, "box": box} for _, label, score, *box in rows
        ]
        content |= {
            "counts": {own: int((found.labels == own).sum()) for own in model.classes},
            "capped": found.capped,
        }
        if measure:
            measurement = measure_with(model, upload, found)
            record = Tables(model.task.counted_classes).photo(name, measurement)
            content["severity"] = record
            tables["photos.csv"] = tuple(record), [list(record.values())]
            if report:
                pictures["areas"] = draw_overlay(measurement, model.classes)
    else:
        content |= {
            "label": found.label,
            "probabilities": dict(zip(model.classes, found.probabilities, strict=True)),
        }
    if report:
        pixels, _ = read_photo(upload, fit_within(_PICTURE_SIDE))
        pictures["drawn"] = answers.drawn(
            pixels, found.rescaled(size, pixels.shape[1::-1]) if answers.has_boxes else found
        )
        for picture in pictures.values():
            picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        content["pictures"] = {kind: data_address(picture) for kind, picture in pictures.items()}
        content["tables"] = {
            file: (sheet_text([header]), sheet_text(rows))
            for file, (header, rows) in tables.items()
        }
    return Answer(**content).model_dump_json(exclude_unset=True)
