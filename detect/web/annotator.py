"""The API behind `lesion annotate`. Photos are named by number, so no request can name another file."""

import io
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from PIL import Image

from detect.core.errors import LesionError
from detect.drawing import COLOURS
from detect.formats.voc_editing import ChangedMeanwhileError, Labels
from detect.images import fit_within, is_plain_jpeg, read_frame, read_photo
from detect.web.assistant import Assistant
from detect.web.server import as_text, new_app
from detect.web.workspace import Workspace

_LONGEST_SIDE = 8192  # browsers draw no larger; boxes are still in pixels of the photo


def annotator_app(workspace: Workspace, assistant: Assistant, session: str) -> FastAPI:
    """`session` is part of every photo's address, so that a page from before a restart can't save to another photo."""
    app = new_app("Lesion Detect annotator", "annotate.html")
    photo = f"/api/photos/{session}/{{number}}"
    Number = Annotated[int, Path(ge=0, lt=len(workspace.photos))]

    @app.get("/api/project")
    def project() -> Response:
        names = list(map(as_text, workspace.names))
        content = {
            "photos": names,
            "classes": workspace.classes,
            "colours": COLOURS,
            "session": session,
        }
        return JSONResponse({"folder": as_text(workspace.root), **content})

    @app.get("/api/states")
    def states() -> Response:
        return JSONResponse({"states": workspace.states(), "classes": workspace.classes})

    @app.get(f"{photo}/picture")
    def picture(number: Number) -> Response:
        path = workspace.photos[number]
        if is_plain_jpeg(path) and max(read_frame(path).size) <= _LONGEST_SIDE:
            return FileResponse(path, media_type="image/jpeg")
        image = Image.fromarray(read_photo(path, fit_within(_LONGEST_SIDE))[0])
        image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        return Response(buffer.getvalue(), media_type="image/jpeg")

    @app.get(f"{photo}/labels")
    def labels(number: Number) -> Labels:
        return workspace.read(number)

    @app.put(f"{photo}/labels")
    def save(number: Number, labels: Labels) -> dict[str, str]:
        try:
            return {"version": workspace.write(number, labels)}
        except ChangedMeanwhileError as error:
            raise HTTPException(409, as_text(error)) from error
        except ValueError as error:
            raise LesionError(f"{workspace.label_file(number)}: {error}") from error

    @app.get(f"{photo}/suggestions")
    def suggestions(number: Number) -> Response:
        return JSONResponse(assistant.suggestions(number))

    @app.get("/api/model")
    def model() -> dict[str, Any]:
        return assistant.status()

    @app.post("/api/doubts")
    def doubts() -> Response:
        assistant.start_ranking()
        return JSONResponse(dict(assistant.doubts))

    @app.post("/api/train")
    def train(minutes: Annotated[float, Query(gt=0, le=600)] = 2) -> dict[str, Any]:
        assistant.start_training(minutes)
        return assistant.status()

    return app
