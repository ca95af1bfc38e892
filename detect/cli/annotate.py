"""The command that opens the annotator."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import detect
from detect.cli.options import Device, Port, Tile


def annotate(
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A tree of folders with photos.")],
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="Suggests lesions; by default the one last trained here, else lesions.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="DIR", help="For the XML files, if not beside the photos.")
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="A text file with one class a line.")
    ] = None,
    config: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="What Train fits; by default it goes on from a model."),
    ] = None,
    tile: Tile = None,
    host: Annotated[
        str, Option(help="0.0.0.0 lets a tablet on your network in, with a token.")
    ] = "127.0.0.1",
    port: Port = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    device: Device = "auto",
) -> None:
    """Box and outline lesions in the browser."""
    detect.annotate(
        photos,
        model,
        labels=labels,
        classes=classes,
        config=config,
        tile=tile,
        host=host,
        port=port,
        browser=browser,
        device=device,
    )
