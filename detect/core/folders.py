"""Walking the user's folders, and marking our own."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from detect.core.errors import LesionError, WriteError

# Marks a folder that we wrote, so that its drawn photos and tables are never read back as the user's data.
OUTPUT_MARK = ".lesion-output"


def walk_files(root: Path) -> Iterator[Path]:
    """The files below `root` in a stable order, without hidden files and without our own output folders."""
    pending = [(root, frozenset[str]())]
    while pending:
        folder, above = pending.pop()
        real = os.path.realpath(folder)
        if real in above:  # a link back to a parent
            continue
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if not above:
                raise LesionError(f"{folder}: can't be listed ({error.strerror})") from error
            logging.getLogger(__name__).warning(
                "Skipped %s: can't be listed (%s)", folder, error.strerror
            )
            continue
        if above and any(entry.name == OUTPUT_MARK for entry in entries):
            continue
        visible = [
            entry
            for entry in entries
            if not entry.name.startswith(".") and entry.name != "__MACOSX"
        ]
        yield from (folder / entry.name for entry in visible if not entry.is_dir())
        pending += [
            (folder / entry.name, above | {real}) for entry in reversed(visible) if entry.is_dir()
        ]


def is_in_use(folder: Path) -> bool:
    return folder.is_file() or any(folder.glob("[!.]*"))


def make_output_folder(folder: Path) -> None:
    """Create `folder`. It is marked as ours unless it already holds someone's files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / OUTPUT_MARK).touch()
    except OSError as error:
        raise WriteError(folder, error) from error
