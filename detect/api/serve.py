"""`serve`. It prints its link, and runs until Ctrl-C."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from detect.web.server import Server, as_text

if TYPE_CHECKING:
    from detect.inference.loading import ModelLike

log = logging.getLogger(__name__)


def serve(
    model: "ModelLike",
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    min_score: float | None = None,
    tile: int | None = None,
    device: str = "auto",
) -> None:
    """Serve a page for phones, and a JSON API.

    Args:
        host: `0.0.0.0` lets in the local network, with a token in the printed link and QR code.
        port: by default the first free one from 8000; 0 for any.
    """
    from detect.inference.loading import as_model
    from detect.web.answers import Answerer
    from detect.web.serving import serving_app

    opened = as_model(model, device)
    name = Path(model).absolute().name if isinstance(model, str | os.PathLike) else opened.name
    answerer = Answerer(opened, as_text(name), min_score, tile)
    server = Server(host, port, usual_port=8000)
    app = serving_app(answerer, offline=server.token is not None)
    server.print_link()
    log.info("Serving %s; the API is described at /docs. Ctrl-C stops", name)
    server.run(app)
