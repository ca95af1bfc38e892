"""The command that measures severity."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import detect
from detect.cli.options import MODEL_HELP, Device, FlipAveraging, MinScore, Source, Tile
from detect.cli.output import exit_if_skipped, say
from detect.cli.reader import Reader, reads_labels
from detect.core.errors import counted


@reads_labels
def measure(
    model: Annotated[
        str, Argument(metavar="MODEL", help=f"{MODEL_HELP} Or labels, to measure those.")
    ],
    source: Source,
    out: Annotated[Path, Option(metavar="DIR", help="For the tables, overlays and report.")],
    reader: Reader,
    pixels_per_mm: Annotated[
        float | None,
        Option(help="The scale, in place of a printed marker's. A scan's dpi over 25.4."),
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
    keep_copies: Annotated[
        bool, Option("--keep-copies", help="Compare with the reference on training photos too.")
    ] = False,
    min_score: MinScore = None,
    tile: Tile = None,
    flip_averaging: FlipAveraging = None,
    draw: Annotated[bool, Option(help="Write each photo with what was counted.")] = True,
    device: Device = "auto",
) -> None:
    """Count lesions, and measure the percent of leaf area diseased."""
    result = detect.measure(
        model if reader == Reader() else reader.load(Path(model), need_photos=None),
        source,
        out,
        pixels_per_mm=pixels_per_mm,
        plots=plots,
        reference=reference,
        keep_copies=keep_copies,
        min_score=min_score,
        tile=tile,
        flip_averaging=flip_averaging,
        draw=draw,
        device=device,
    )
    photos = counted(result.photos, "photo")
    if result.photos_counted:
        some = "" if result.photos_counted == result.photos else f"{result.photos_counted:,} of "
        totals = f"{counted(result.lesions, 'lesion')} on {some}{photos}"
    else:
        totals = f"No count for {photos}"
    say(f"{totals}: {out / 'photos.csv'}")
    if result.mean_percent is not None:
        over = f"{result.photos_in_mean:,} of {photos}"
        say(f"Mean leaf area diseased: {result.mean_percent:.2f}%, over {over}")
    if lacking := len(result.without_percent):
        say(f"No percent for {counted(lacking, 'photo')}; the column note says why")
    if unfamiliar := len(result.unfamiliar):
        say(f"Unlike the model's training photos, and flagged: {counted(unfamiliar, 'photo')}")
    for row in result.agreement:
        against = f"{row.measure} against {row.rater or 'the reference'}"
        figures = f"concordance {row.concordance:.3f}, bias {row.bias:+.2f}"
        say(f"{against}, {counted(row.photos, 'photo')}: {figures}")
    if copies := len(result.training_copies):
        say(f"Left out of the agreement, as the model trained on them: {counted(copies, 'photo')}")
    say(f"Report: {result.page}")
    exit_if_skipped(result.unreadable)
