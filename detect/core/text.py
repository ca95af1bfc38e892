"""Reading label and settings files."""

import os
from pathlib import Path

import chardet

from detect.core.errors import LesionError

MAX_LABEL_FILE_BYTES = 1 << 30
# A label file has too few words to tell one single-byte code page from another, so only the Western one is here.
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "cp1252",
    "cp932",
    "cp949",
    "gb18030",
)


def read_bytes(path: Path) -> bytes:
    """The content of a label or settings file."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_LABEL_FILE_BYTES:
                raise LesionError(
                    f"{path}: larger than the limit of 1 GiB for a label file; split it"
                )
            return file.read()
    except OSError as error:
        raise LesionError(f"{path}: can't be read ({error.strerror})") from error


def read_text(path: Path) -> str:
    return decoded(read_bytes(path))


def decoded(data: bytes, *declared: str) -> str:
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=(*_ENCODINGS, *declared)
    )
    return data.decode(found["encoding"] or "utf-8", errors="replace")
