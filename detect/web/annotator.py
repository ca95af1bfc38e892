"""The API behind `lesion annotate`. Photos go by a key, so no request can name another file."""

import io
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, FastAPI, HTTPException, Query, Response
from fastapi.responses import FileResponse, JSONResponse
from PIL import Image

from detect.images import fit_within, is_plain_jpeg, read_frame, read_photo
from detect.web.assistant import Assistant
from detect.web.class_list import ClassList
from detect.web.server import as_text, new_app
from detect.web.workspace import ChangedMeanwhileError, Sheet, Workspace

_LONGEST_SIDE = 8192  # browsers draw no larger; boxes are still in pixels of the photo
_CLASS_NAME = r"^[^\s\p{C}][^\p{Cc}\x{fffe}\x{ffff}]*$"
Coordinate = Annotated[float, Query(ge=0, le=1e6)]


def annotator_app(workspace: Workspace, classes: ClassList, assistant: Assistant) -> FastAPI:
    app = new_app("Lesion Detect annotator", "annotate.html")
    app.include_router(_folder_routes(workspace, classes, assistant), prefix="/api")
    app.include_router(_photo_routes(workspace, classes, assistant), prefix="/api/photos/{key}")
    return app


def _folder_routes(workspace: Workspace, classes: ClassList, assistant: Assistant) -> APIRouter:
    routes = APIRouter()

    def photo_names() -> dict[str, str]:
        return {key: as_text(name) for key, name in workspace.names.items()}

    def model_status() -> dict[str, Any]:
        status = assistant.status()
        return status | {text: as_text(status[text]) for text in ("name", "message")}

    @routes.get("/project")
    def project() -> Response:
        """What the page needs to show its first photo. No label file is read for it."""
        content = {
            "key": workspace.key,
            "folder": as_text(workspace.root),
            "notes": list(map(as_text, workspace.originals.notes)),
            "photos": photo_names(),
            "classes": classes.described(),
            "model": model_status(),
        }
        return JSONResponse(content)

    @routes.get("/news")
    def news(since: int = 0) -> Response:
        """What has changed since an earlier answer's `stamp`."""
        stamp = workspace.scan()
        summaries = {
            key: {"state": summary.state, "classes": summary.classes}
            for key, summary in list(workspace.summaries.items())
            if summary.stamp > since
        }
        content = {
            "folder": workspace.key,
            "stamp": stamp,
            "photos": photo_names() if workspace.photos_stamp > since else None,
            "summaries": summaries,
            "classes": classes.described(),
            "model": model_status(),
        }
        return JSONResponse(content)

    @routes.post("/classes/add")
    def add_class(name: Annotated[str, Body(embed=True, pattern=_CLASS_NAME)]) -> dict[str, Any]:
        classes.add(name.strip())
        return classes.described()

    @routes.post("/classes/replace")
    def replace_class(
        old: Annotated[str, Body()], new: Annotated[str | None, Body(pattern=_CLASS_NAME)] = None
    ) -> dict[str, Any]:
        classes.replace(old, new and new.strip())
        return classes.described()

    @routes.post("/classes/undo")
    def undo_classes() -> dict[str, Any]:
        classes.undo()
        return classes.described()

    @routes.post("/doubts")
    def doubts() -> Response:
        assistant.start_ranking()
        return JSONResponse(dict(assistant.doubts))

    @routes.post("/training")
    def train(minutes: Annotated[float, Query(gt=0, le=600)] = 2) -> dict[str, Any]:
        assistant.start_training(minutes)
        return model_status()

    @routes.delete("/training")
    def stop_training() -> dict[str, Any]:
        assistant.stop_training()
        return model_status()

    return routes


def _photo_routes(workspace: Workspace, classes: ClassList, assistant: Assistant) -> APIRouter:
    def require_photo(key: str) -> None:
        if key not in workspace.photos:
            raise HTTPException(404, "the server's folder doesn't hold this photo")

    routes = APIRouter(dependencies=[Depends(require_photo)])

    @routes.get("/picture")
    def picture(key: str) -> Response:
        path = workspace.photos[key]
        if is_plain_jpeg(path) and max(read_frame(path).size) <= _LONGEST_SIDE:
            return FileResponse(path, media_type="image/jpeg")
        image = Image.fromarray(read_photo(path, fit_within(_LONGEST_SIDE))[0])
        image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        return Response(buffer.getvalue(), media_type="image/jpeg")

    @routes.get("/labels")
    def labels(key: str) -> Sheet:
        return workspace.read(key)

    @routes.put("/labels")
    def save(key: str, sheet: Sheet) -> dict[str, str]:
        try:
            with workspace.turn_to_save():
                classes.store()
                version = workspace.write(key, sheet)
                classes.store()
        except ChangedMeanwhileError as error:
            raise HTTPException(409, as_text(error)) from error
        return {"version": version}

    @routes.get("/suggestions")
    def suggestions(key: str) -> Response:
        return JSONResponse(assistant.suggestions(key))

    @routes.put("/pick")
    def prepare_for_clicks(key: str) -> None:
        assistant.picker(key)

    @routes.get("/pick")
    def pick(key: str, x: Coordinate, y: Coordinate, organ: bool = False) -> Response:
        return JSONResponse(assistant.pick(key, x, y, organ=organ))

    @routes.get("/measurement")
    def measurement(key: str) -> dict[str, Any]:
        from detect.inference.measuring import measure_instances

        measured = measure_instances(workspace.photos[key], workspace.read(key).instances())
        return {"percent": measured.percent, "note": measured.note}

    return routes
