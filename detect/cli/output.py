"""Results go to standard output, and messages to standard error."""

import logging
import re
import sys
from collections.abc import Sequence

import typer

from detect.core.errors import counted
from detect.core.machine import process_rank

EXIT_ERROR, EXIT_PHOTOS_SKIPPED = 1, 3
# Messages name an argument as Python callers know it, in backticks. `app` fills in its flag.
FLAGS: dict[str, str] = {}


def with_flags(message: str) -> str:
    return re.sub(r"`(\w+)`", lambda match: FLAGS.get(match[1], match[0]), message)


def say(text: str) -> None:
    if process_rank()[0] == 0:
        print(text)


def complain(message: str) -> None:
    # Standard error is looked up each time, since a progress bar replaces it while it shows.
    print(with_flags(message), file=sys.stderr, flush=True)


def exit_if_skipped(unreadable: Sequence[str]) -> None:
    if unreadable:
        complain(f"{counted(len(unreadable), 'file')} could not be read, as named above")
        raise typer.Exit(EXIT_PHOTOS_SKIPPED)


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())
