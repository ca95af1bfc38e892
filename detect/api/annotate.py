"""`annotate`. It prints its link, and runs until Ctrl-C."""

import hashlib
import logging
import os
import threading
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from detect.config import load_config
from detect.core.errors import counted
from detect.core.paths import StrPath
from detect.web.server import Server

if TYPE_CHECKING:
    from detect.inference.loading import AnyModel

log = logging.getLogger(__name__)


def annotate(
    photos: StrPath,
    model: "AnyModel | StrPath | None" = None,
    *,
    labels: StrPath | None = None,
    classes: StrPath | None = None,
    config: StrPath = "lite",
    tile: int | None = None,
    port: int | None = None,
    browser: bool = True,
    device: str = "auto",
) -> None:
    """Box lesions in a local page, on the same VOC files as labelImg.

    Args:
        model: a detector that suggests boxes.
        labels: the folder of the XML files, if they aren't beside the photos.
        classes: a text file with one class a line.
        config: what the page's button trains.
        port: by default the first free one from 8600; 0 for any.
    """
    from detect.web.annotator import annotator_app
    from detect.web.assistant import Assistant
    from detect.web.workspace import Workspace

    load_config(config)  # a wrong one is better refused now than at the button
    workspace = Workspace(
        Path(photos), *(None if own is None else Path(own) for own in (labels, classes))
    )
    session = hashlib.blake2b(
        b"\0".join(map(os.fsencode, workspace.photos)), digest_size=8
    ).hexdigest()
    with closing(Assistant(workspace, str(config), tile, device)) as assistant:
        if model is not None:
            assistant.load(model)
        server = Server("127.0.0.1", port, usual_port=8600)
        print(server.link, flush=True)
        log.info(
            "Annotating %s. Ctrl-C stops; each change is saved at once",
            counted(len(workspace.photos), "photo"),
        )
        if browser:
            threading.Thread(target=webbrowser.open, args=(server.link,), daemon=True).start()
        server.run(annotator_app(workspace, assistant, session))
