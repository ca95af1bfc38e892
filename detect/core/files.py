"""Reading text, walking folders and writing atomically."""

import logging
import os
import secrets
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

import chardet

from detect.core.errors import LesionError, WriteError

StrPath = str | os.PathLike[str]

MAX_LABEL_FILE_BYTES = 1 << 30
# A label file has too few words to tell one single-byte code page from another, so only the Western one is here.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp932", "cp949", "gb18030")
# Marks a folder that we wrote, so that its drawn photos and tables are never read back as the user's data.
OUTPUT_MARK = ".lesion-output"


def read_bytes(path: Path) -> bytes:
    """The content of a label or settings file."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_LABEL_FILE_BYTES:
                raise LesionError(f"{path}: larger than the limit of 1 GiB for a label file; split it")
            return file.read()
    except OSError as error:
        raise LesionError(f"{path}: can't be read ({error.strerror})") from error


def read_text(path: Path) -> str:
    return decoded(read_bytes(path))


def decoded(data: bytes, *declared: str) -> str:
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=(*_ENCODINGS, *declared))
    return data.decode(found["encoding"] or "utf-8", errors="replace")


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
            logging.getLogger(__name__).warning("Skipped %s: can't be listed (%s)", folder, error.strerror)
            continue
        if above and any(entry.name == OUTPUT_MARK for entry in entries):
            continue
        visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
        yield from (folder / entry.name for entry in visible if not entry.is_dir())
        pending += [(folder / entry.name, above | {real}) for entry in reversed(visible) if entry.is_dir()]


def first_free_path(path: Path) -> Path:
    """`path`, or else `path-2`, `path-3`, ..."""
    stem, suffix = (path.stem, path.suffix) if path.is_file() else (path.name, "")
    return next(own for name in _numbered(stem) if not (own := path.with_name(name + suffix)).exists())


def first_free_name(name: str, taken: Container[str]) -> str:
    return next(own for own in _numbered(name) if own not in taken)


def _numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name}-{number}" for number in count(2)))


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


def packaged_folder(name: str) -> Path:
    """`configs` or `weights`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / name if (package / name).is_dir() else package.parent / name
