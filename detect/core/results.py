"""The rule for every result: we replace or remove only what we wrote and nobody has changed since.

A command claims its files before the long work, and then writes them through `core.atomic`. Each
file's digest enters its folder's ledger just before the file appears, so a rerun works wherever
a kill strikes.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from detect.core.atomic import before_replacing, remove_leftovers
from detect.core.errors import LesionError
from detect.core.folders import make_output_folder
from detect.core.ledger import Entry, Ledger, file_digest

Claim = Callable[[str], Path]
_Stamp = tuple[int, int, int] | None


class Results:
    """The files that one command writes into `folder`. Calling it claims one."""

    def __init__(self, folder: Path, kind: str = "") -> None:
        self.folder, self.kind = folder, kind
        self._ledgers: dict[Path, Ledger] = {}
        self._claimed: dict[Path, _Stamp] = {}

    def __call__(self, name: str, *, keep: bool = False) -> Path:
        """The path for the result `name`, unless a file of the user's lies there.

        `keep` is for a photo's own results, such as its drawn copy: they stay true when a later
        run takes other photos, so they are never removed as stale.
        """
        path = self.folder / name
        self._require_ours(path)
        before_replacing[path] = partial(self._record, path, name, "" if keep else self.kind)
        return path

    def is_users(self, name: str) -> bool:
        """Whether a claim of `name` would be refused."""
        path = self.folder / name
        return os.path.lexists(path) and not self._ledger(path.parent).holds(path.name)

    def earlier(self) -> dict[Path, _Stamp]:
        """The unchanged results of this kind that earlier runs wrote."""
        below = self._ledger(self.folder).subfolders(self.kind)
        found = {}
        for ledger in map(self._ledger, [self.folder, *below]):
            for file_name, versions in ledger.entries.items():
                candidates = {
                    entry
                    for entry in versions
                    if entry.kind == self.kind
                    and self.folder / entry.name == ledger.folder / file_name
                }
                if candidates and candidates.intersection(ledger.matching(file_name)):
                    found[ledger.folder / file_name] = _stamp(ledger.folder / file_name)
        return found

    def close(self) -> None:
        for path in self._claimed:
            before_replacing.pop(path, None)

    def _ledger(self, folder: Path) -> Ledger:
        if folder not in self._ledgers:
            remove_leftovers(folder)
            self._ledgers[folder] = Ledger(folder)
        return self._ledgers[folder]

    def _require_ours(self, path: Path) -> None:
        ledger, stamp = self._ledger(path.parent), _stamp(path)
        # The ledger is read again before a refusal, since another run may have added to it.
        if stamp not in (None, self._claimed.get(path)) and not (
            ledger.holds(path.name) or Ledger(path.parent).holds(path.name)
        ):
            why = "was changed after we wrote it" if path.name in ledger.entries else "may be yours"
            place = "`out`" if self.kind else "name"
            raise LesionError(
                f"{path}: would be overwritten by a result, but {why}; "
                f"choose another {place}, or move it away"
            )
        self._claimed[path] = stamp

    def _record(self, path: Path, name: str, kind: str, finished: Path) -> None:
        self._require_ours(path)  # the user may have saved it during the long work
        if kind and path.parent != self.folder:
            self._ledger(self.folder).add_subfolder(os.path.dirname(name), kind)
        self._ledger(path.parent).add(Entry(name=name, digest=file_digest(finished), kind=kind))


@contextmanager
def results_in(folder: Path, kind: str) -> Iterator[Results]:
    """Yield `claim`, a function from a result's name to its path.

    Earlier results of this `kind` that the block doesn't write again are removed at its end, since
    they would pass for new ones.
    """
    make_output_folder(folder)
    with closing(Results(folder, kind)) as claim:
        earlier = claim.earlier()
        yield claim
    for path, stamp in earlier.items():
        if _stamp(path) == stamp:
            with suppress(FileNotFoundError):
                path.unlink()


@contextmanager
def result_file(path: Path) -> Iterator[Path]:
    """Claim one file, which the block then writes."""
    with closing(Results(path.parent)) as claim:
        yield claim(path.name)


def _stamp(path: Path) -> _Stamp:
    """Changes whenever the file is saved or replaced. None if there is no file."""
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
