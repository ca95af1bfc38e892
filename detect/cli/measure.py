"""The command that measures severity."""

from pathlib import Path
from typing import Annotated

from typer import Option

import detect
from detect.cli.options import (
    Device,
    MinScore,
    ModelName,
    Source,
    Tile,
)
from detect.cli.output import exit_if_skipped, say
from detect.core.errors import counted


def measure(
    model: ModelName,
    source: Source,
    out: Annotated[Path, Option(metavar="DIR", help="For the tables and the overlays.")],
    pixels_per_mm: Annotated[
        float | None, Option(help="The scale, for areas in mm². A scan's dpi over 25.4.")
    ] = None,
    plots: Annotated[
        Path | None, Option(metavar="FILE", help="A table of filename, plot, treatment and date.")
    ] = None,
    reference: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A table of filename, and raters' percent_leaf_area or lesions."
        ),
    ] = None,
    min_score: MinScore = None,
    tile: Tile = None,
    draw: Annotated[bool, Option(help="Write each photo with what was counted.")] = True,
    device: Device = "auto",
) -> None:
    """Count lesions, and measure the percent of leaf area diseased."""
    result = detect.measure(
        model,
        source,
        out,
        pixels_per_mm=pixels_per_mm,
        plots=plots,
        reference=reference,
        min_score=min_score,
        tile=tile,
        draw=draw,
        device=device,
    )
    say(
        f"{counted(result.lesions, 'lesion')} on {counted(result.photos, 'photo')}: {out / 'photos.csv'}"
    )
    if result.mean_percent is not None:
        say(f"Mean leaf area diseased: {result.mean_percent:.2f}%")
    if result.without_percent:
        say(
            f"No leaf was found on {counted(len(result.without_percent), 'photo')}; the column note says why"
        )
    for own in result.agreement:
        against = (
            f"{own.measure} against {own.rater or 'the reference'}, {counted(own.photos, 'photo')}"
        )
        say(f"{against}: concordance {own.concordance:.3f}, bias {own.bias:+.2f}")
    exit_if_skipped(result.unreadable)
