"""Writing files and folders whole, or not at all."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from detect.core.errors import LesionError, WriteError
from detect.core.folders import is_in_use, make_output_folder

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_PART_NAME = re.compile(r"\.lesion-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{12}\.part")
_DAY = 24 * 3600

# By target: called with the finished temporary file just before it takes the target's place.
before_replacing: dict[Path, Callable[[Path], None]] = {}


@contextmanager
def atomic_path(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has ended well.

    `durable` waits for the disk, so that the file also survives a power cut.
    """
    temporary = _part_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_leftovers_once(path.parent)
        try:
            yield temporary
            if durable:
                with open(temporary, "r+b") as file:
                    os.fsync(file.fileno())
            if hook := before_replacing.get(path):
                hook(temporary)
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(path, error) from error


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes the new or empty `folder` if the block ends well."""
    _require_unused(folder)
    target = folder.resolve()
    temporary = _part_beside(target)
    remove_leftovers(target.parent)
    try:
        make_output_folder(temporary)
        yield temporary
        _require_unused(folder)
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


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files and folders that killed runs left in `folder`."""
    for part in folder.glob(".lesion-*.part"):
        with suppress(OSError):
            if not _is_abandoned(part):
                continue
            if part.is_dir():
                shutil.rmtree(part)
            else:
                part.unlink()


# Listing a folder for each file written into it would take quadratic time.
_remove_leftovers_once = cache(remove_leftovers)


def _part_beside(path: Path) -> Path:
    return path.with_name(f".lesion-{_HOST}-{os.getpid()}-{secrets.token_hex(6)}.part")


def _is_abandoned(part: Path) -> bool:
    import psutil

    if not (writer := _PART_NAME.fullmatch(part.name)):
        return False
    if writer["host"] != _HOST:  # on a shared drive, where we can't see the process
        return part.stat().st_mtime < time.time() - _DAY
    try:
        return psutil.Process(int(writer["pid"])).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _require_unused(folder: Path) -> None:
    if is_in_use(folder):
        raise LesionError(f"{folder}: already in use and never overwritten; choose an empty folder")
