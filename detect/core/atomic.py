"""Writing files and folders whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detect.core.errors import LesionError, WriteError
from detect.core.folders import is_in_use, make_output_folder


@contextmanager
def atomic_path(path: Path, *, durable: bool = True, suffix: str = ".part") -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has ended well.

    `durable` waits for the disk, so that the file also survives a power cut.
    """
    temporary = path.with_name(f".{secrets.token_hex(6)}{suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if durable:
                with open(temporary, "r+b") as file:
                    os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(path, error) from error


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `folder`, which must be new or empty, once the block has ended well."""
    if is_in_use(folder):
        raise LesionError(f"{folder}: already in use and never overwritten; choose an empty folder")
    target = folder.resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        make_output_folder(temporary)
        yield temporary
        if target.is_dir():  # it may be someone's working folder, so it stays
            for entry in temporary.iterdir():
                os.replace(entry, target / entry.name)
        else:
            temporary.rename(target)
    except OSError as error:
        raise WriteError(folder, error) from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))
