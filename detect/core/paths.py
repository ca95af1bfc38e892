"""Names and places of files."""

import os
from collections.abc import Container, Iterator
from itertools import chain, count
from pathlib import Path

StrPath = str | os.PathLike[str]


def first_free_path(path: Path) -> Path:
    """`path`, or else `path-2`, `path-3`, ..."""
    stem, suffix = (path.stem, path.suffix) if path.is_file() else (path.name, "")
    candidates = (path.with_name(name + suffix) for name in numbered(stem))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def first_free_name(name: str, taken: Container[str]) -> str:
    return next(candidate for candidate in numbered(name) if candidate not in taken)


def numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name}-{number}" for number in count(2)))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lesion-detect"


def packaged_folder(name: str) -> Path:
    """`configs` or `weights`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / name if (package / name).is_dir() else package.parent / name
