"""`annotate`. It prints its link, and runs until Ctrl-C."""

import logging
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from detect.config import load_config
from detect.core import folders
from detect.core.errors import counted
from detect.core.paths import StrPath
from detect.web.server import Server

if TYPE_CHECKING:
    from detect.inference.loading import ModelLike

log = logging.getLogger(__name__)
WORKER = "detect.api.annotate_worker"


def annotate(
    photos: StrPath,
    model: "ModelLike | None" = None,
    *,
    labels: StrPath | None = None,
    classes: StrPath | None = None,
    config: StrPath | None = None,
    tile: int | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    browser: bool = True,
    device: str = "auto",
) -> None:
    """Box and outline lesions in a local page, on the same VOC files as labelImg.

    Args:
        model: the detector that suggests lesions; by default the one that the page last trained
            for this folder, else the shipped `lesions`.
        labels: the folder of the XML files, if they aren't beside the photos.
        classes: a text file with one class a line.
        config: what the page's Train fits from scratch; by default it goes on from a model.
        host: `0.0.0.0` lets in a tablet on the local network, with a token in the link.
        port: by default the first free one from 8600; 0 for any.
    """
    from detect.web.annotator import annotator_app
    from detect.web.assistant import Assistant
    from detect.web.class_list import ClassList
    from detect.web.workspace import Workspace

    settings = None if config is None else load_config(config)
    with _each_warning_once(folders.log):
        workspace = Workspace(Path(photos), None if labels is None else Path(labels))
        class_list = ClassList(workspace, None if classes is None else Path(classes))
        with closing(Assistant(workspace, WORKER, settings, tile, device)) as assistant:
            if model is None:
                threading.Thread(target=assistant.load_default, daemon=True).start()
            else:
                class_list.offered += assistant.load_given(model).classes
            server = Server(host, port, usual_port=8600)
            server.print_link()
            log.info(
                "Annotating %s. Ctrl-C stops; each change is saved at once",
                counted(len(workspace.photos), "photo"),
            )
            if browser:
                threading.Thread(target=webbrowser.open, args=(server.link,), daemon=True).start()
            server.run(annotator_app(workspace, class_list, assistant))


@contextmanager
def _each_warning_once(logger: logging.Logger) -> Iterator[None]:
    """The folder is walked again and again, and would name the same broken link each time."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_seen = record.getMessage() in seen
        seen.add(record.getMessage())
        return not was_seen

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
