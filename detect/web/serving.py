"""The API behind `lesion serve`. Uploads are never kept."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel
from starlette.datastructures import UploadFile

from detect.images import UnreadablePhotoError, Upload
from detect.web.answers import MAX_UPLOAD_BYTES, About, Answer, Answerer, Job, TooLargeError
from detect.web.batching import Batcher
from detect.web.server import PAGES, limited_body, new_app

MAX_WAITING = 32
_SMALL_UPLOAD_BYTES = 300_000  # such photos share a batch; larger ones would keep it waiting
_SMALL_UPLOADS_A_BATCH = 8


class Health(BaseModel):
    status: str = "ok"


_PHOTO_SCHEMA = {"type": "string", "format": "binary"}
_PREDICT_DOCS: dict[str, Any] = {
    "response_model": Answer,
    "responses": {
        401: {"description": "The token is missing or wrong."},
        413: {"description": "Over 50 MB, 50 megapixels (250 for a JPEG), or 100 to 1 long."},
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


def serving_app(answerer: Answerer, *, offline: bool) -> FastAPI:
    """With `offline`, a phone can open the page while it is out of reach."""
    description = "Send a photo, and get its lesions or its class."
    app = new_app("Lesion Detect", "serve.html", description, offline=offline)
    batcher: Batcher[Job, str] = Batcher(answerer.answer_all)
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
        draw: Annotated[
            bool, Query(description="If false, a report has the plain photo and `areas`.")
        ] = True,
        taken: Annotated[
            datetime | None, Query(description="For a report on a photo with no time in its EXIF.")
        ] = None,
    ) -> Response:
        """One photo, as the body or as a form's file."""
        nonlocal waiting
        if waiting >= MAX_WAITING:
            raise HTTPException(429, "too many photos are waiting; try again", {"retry-after": "1"})
        waiting += 1
        try:
            upload = await _upload(request, filename)
            task = answerer.task.with_min_score(min_score)
            job = Job(
                upload=upload, task=task, measure=measure, report=report, draw=draw, taken=taken
            )
            is_small = (
                not (measure or report or answerer.tile)
                and len(upload.getvalue()) < _SMALL_UPLOAD_BYTES
            )
            answer = await batcher.run(job, 1 / _SMALL_UPLOADS_A_BATCH if is_small else 1)
            return Response(answer, media_type="application/json")
        except TooLargeError as error:
            raise HTTPException(413, str(error)) from error
        finally:
            waiting -= 1

    @app.get("/api/model")
    async def about() -> About:
        """What is being served."""
        return answerer.about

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
