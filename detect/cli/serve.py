"""The command that serves a model."""

from typing import Annotated

from typer import Option

import detect
from detect.cli.options import (
    Device,
    MinScore,
    ModelName,
    Port,
    Tile,
)


def serve(
    model: ModelName,
    host: Annotated[
        str, Option(help="0.0.0.0 lets phones on your network in, with a token.")
    ] = "127.0.0.1",
    port: Port = None,
    min_score: MinScore = None,
    tile: Tile = None,
    device: Device = "auto",
) -> None:
    """Serve a page for phones, and a JSON API."""
    detect.serve(model, host=host, port=port, min_score=min_score, tile=tile, device=device)
