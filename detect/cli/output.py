"""Results go to standard output, and messages to standard error."""

import logging
import sys
from collections.abc import Sequence

import typer

from detect.core.errors import counted
from detect.core.machine import process_rank

EXIT_ERROR, EXIT_PHOTOS_SKIPPED = 1, 3


def say(text: str) -> None:
    if process_rank()[0] == 0:
        print(text)


def exit_if_skipped(unreadable: Sequence[str]) -> None:
    if unreadable:
        print(
            f"{counted(len(unreadable), 'file')} could not be read, as named above", file=sys.stderr
        )
        raise typer.Exit(EXIT_PHOTOS_SKIPPED)


class Messages(logging.Handler):
    """Looks standard error up for each message, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)
