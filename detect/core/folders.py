"""Walking the user's folders, and marking our own."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from detect.core.errors import LesionError, WriteError

log = logging.getLogger(__name__)
# Marks a folder that we made, so that its pictures and tables are never read as the user's data.
OUTPUT_MARK = ".lesion-output"


def walk_files(root: Path, on_output: Callable[[Path], None] | None = None) -> Iterator[Path]:
    """The files below `root` in a stable order, without hidden ones.

    Our own output folders are passed over, and given to `on_output`. Links are followed.
    """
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
            log.warning("Skipped %s: can't be listed (%s)", folder, error.strerror)
            continue
        if above and any(entry.name == OUTPUT_MARK for entry in entries):
            if on_output:
                on_output(folder)
            continue
        visible = [entry for entry in entries if _is_visible(entry)]
        yield from (folder / entry.name for entry in visible if entry.is_file())
        pending += [
            (folder / entry.name, above | {real}) for entry in reversed(visible) if entry.is_dir()
        ]


def _is_visible(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name == "__MACOSX":
        return False
    if entry.is_symlink() and not os.path.exists(entry):
        log.warning("Skipped %s: a link that leads to no file", entry.path)
        return False
    return True


def without_repeats(paths: Sequence[Path]) -> list[Path]:
    """One path for each file that links lead to: the most direct, and of those the first."""
    real_folder = cache(os.path.realpath)
    links_above = cache(lambda folder: sum(map(os.path.islink, [folder, *folder.parents])))
    chosen: dict[str, tuple[int, Path]] = {}
    for path in paths:
        folder, is_link = path.parent, os.path.islink(path)
        real = os.path.realpath(path) if is_link else os.path.join(real_folder(folder), path.name)
        links = is_link + links_above(folder)
        if real not in chosen or links < chosen[real][0]:
            chosen[real] = links, path
    kept = {path for _, path in chosen.values()}
    return [path for path in dict.fromkeys(paths) if path in kept]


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
