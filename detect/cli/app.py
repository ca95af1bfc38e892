"""The commands, in the order of a study."""

import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer import Option

import detect
from detect.cli import annotate, labels, measure, models, photos, scores, serve
from detect.cli.output import EXIT_ERROR, FLAGS, Messages, complain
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


def _flags_by_argument(command: Any) -> dict[str, str]:
    options = (
        parameter
        for subcommand in command.commands.values()
        for parameter in subcommand.params
        if parameter.opts[0].startswith("--")
    )
    flags = {option.name: option.opts[0] for option in options}
    return flags | {"mask_classes": "--mask-class", "organs": "--organ"}  # repeated, so singular


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe can't carry every class name
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("detect")
    logger.handlers, logger.propagate = [Messages()], False
    logger.setLevel(logging.INFO if process_rank()[0] == 0 else logging.ERROR)
    command = typer.main.get_command(app)
    FLAGS.update(_flags_by_argument(command))
    try:
        command(prog_name="lesion")
    except (LesionError, OSError) as error:
        complain(f"Error: {error}")
        sys.exit(EXIT_ERROR)
    except MemoryError:
        complain("Error: out of memory. Close other programs, or give smaller photos or files")
        sys.exit(EXIT_ERROR)
