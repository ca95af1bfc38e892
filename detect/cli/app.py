"""The commands, in the order of a study."""

import io
import logging
import sys
from typing import Annotated

import typer
from typer import Option

import detect
from detect.cli import annotate, labels, measure, models, photos, scores, serve
from detect.cli.output import EXIT_ERROR, Messages
from detect.core.errors import LesionError
from detect.core.machine import process_rank

app = typer.Typer(
    help="Find plant disease lesions in photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(models.demo, annotate.annotate, labels.check, labels.split, labels.convert),
    *(models.train, scores.evaluate, scores.compare),
    *(photos.predict, measure.measure, photos.explain, serve.serve, models.export),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lesion {detect.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a Windows pipe can't carry every class name
    logger = logging.getLogger("detect")
    logger.handlers, logger.propagate = [Messages()], False
    logger.setLevel(logging.INFO if process_rank()[0] == 0 else logging.ERROR)
    try:
        app(prog_name="lesion")
    except (LesionError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
    except MemoryError:
        print(
            "Error: out of memory. Close other programs, or give smaller photos or files",
            file=sys.stderr,
        )
        sys.exit(EXIT_ERROR)
