"""The commands that run a model on new photos."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import detect
from detect.cli.options import (
    Device,
    FlipAveraging,
    MinScore,
    ModelName,
    Source,
    Tile,
)
from detect.cli.output import exit_if_skipped, say
from detect.core.errors import counted


def predict(
    model: ModelName,
    source: Annotated[
        Path,
        Argument(metavar="SOURCE", help="A photo, a tree of folders, a video, camera or camera:N."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the CSV and the drawn photos.")],
    min_score: MinScore = None,
    tile: Tile = None,
    flip_averaging: FlipAveraging = None,
    draw: Annotated[bool, Option(help="Write each photo with what was found.")] = True,
    masks: Annotated[
        bool, Option("--masks", help="Also write a map of each photo's detections, into DIR/masks.")
    ] = False,
    labels: Annotated[
        Literal["voc", "yolo", "coco", "csv", "labelme", "masks"] | None,
        Option(help="Also write pre-labels, into DIR/labels."),
    ] = None,
    seconds: Annotated[
        float | None, Option(min=0, help="Take only so much of a video or camera.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Find lesions or classify leaves, draw them and list them."""
    result = detect.predict(
        model,
        source,
        out,
        min_score=min_score,
        tile=tile,
        flip_averaging=flip_averaging,
        draw=draw,
        masks=masks,
        labels=labels,
        seconds=seconds,
        keep=False,
        device=device,
    )
    from detect.video import is_video

    say(f"{result.headline('frame' if is_video(source) else 'photo')}: {result.csv}")
    for name, count in result.counts.items():
        if count:
            say(f"{count:8,}  {name}")
    if result.video:
        say(f"Drawn: {result.video}")
    exit_if_skipped(result.unreadable)


def explain(
    model: ModelName,
    source: Source,
    out: Annotated[Path, Option(metavar="DIR", help="For the heat maps.")],
    top: Annotated[
        int, Option(min=1, help="How many of each photo's best detections to explain.")
    ] = 3,
) -> None:
    """Show what a model looks at."""
    result = detect.explain(model, source, out, top=top)
    say(f"{counted(len(result.pictures), 'picture')} in {out}")
    exit_if_skipped(result.unreadable)
