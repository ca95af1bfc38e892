"""The hidden record, in each folder, of the files that we wrote there and what they held."""

import hashlib
import json
import os
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LEDGER_NAME = ".lesion-results"


class Entry(NamedTuple):
    """One version of a file. `name` is relative to the folder that the command was given."""

    name: str
    digest: str
    kind: str


class Ledger:
    """Lines are only ever appended, so several processes can share a folder without a lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, set[Entry]] = defaultdict(set)
        try:
            lines = (folder / LEDGER_NAME).read_bytes().splitlines()
        except OSError:
            lines = []
        for line in lines:
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                self._note(Entry(*map(str, json.loads(line))))

    def holds(self, file_name: str) -> bool:
        """Whether we wrote this file, and nobody has changed it since."""
        return bool(self.matching(file_name))

    def matching(self, file_name: str) -> list[Entry]:
        """The entries for what the file holds at present."""
        if versions := self.entries.get(file_name):
            path = self.folder / file_name
            with suppress(OSError):
                if stat.S_ISREG(path.lstat().st_mode):
                    digest = file_digest(path)
                    return [entry for entry in versions if entry.digest == digest]
        return []

    def add(self, entry: Entry) -> None:
        if entry not in self.entries.get(os.path.basename(entry.name), ()):
            with open(self.folder / LEDGER_NAME, "ab") as file:
                file.write(b"\n" + json.dumps(entry).encode())
            self._note(entry)

    def add_subfolder(self, name: str, kind: str) -> None:
        """Note that results of this `kind` also lie below. They are in that folder's own ledger."""
        self.add(Entry(name=f"{name}/", digest="", kind=kind))

    def subfolders(self, kind: str) -> list[Path]:
        names = [Path(entry.name) for entry in self.entries.get("", ()) if entry.kind == kind]
        return [self.folder / name for name in names if not name.anchor and ".." not in name.parts]

    def _note(self, entry: Entry) -> None:
        self.entries[os.path.basename(entry.name)].add(entry)


def file_digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
