"""The command that opens the annotator."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import detect
from detect.cli.options import (
    Device,
    Port,
    Tile,
)


def annotate(
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A tree of folders with photos.")],
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="A detector that suggests boxes.")
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="DIR", help="For the XML files, if not beside the photos.")
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="A text file with one class a line.")
    ] = None,
    config: Annotated[
        str, Option(metavar="NAME|FILE", help="What the page's button trains.")
    ] = "lite",
    tile: Tile = None,
    port: Port = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    device: Device = "auto",
) -> None:
    """Box lesions in the browser."""
    detect.annotate(
        photos,
        model,
        labels=labels,
        classes=classes,
        config=config,
        tile=tile,
        port=port,
        browser=browser,
        device=device,
    )
