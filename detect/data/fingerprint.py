"""Telling photos apart by content, whatever they are called."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from detect.core.dataset import Photo

_SAMPLE_BYTES = 1 << 16


def fingerprints(photos: Iterable[Photo]) -> list[str]:
    """A short text for each photo, which copies of its file share."""
    return [_fingerprint(photo.path) for photo in photos]


def _fingerprint(path: Path) -> str:
    # Small files whole; of large ones three samples, so that 10,000 phone photos need not be read.
    size = path.stat().st_size
    digest = hashlib.blake2b(str(size).encode(), digest_size=8)
    with open(path, "rb") as file:
        if size <= 16 * _SAMPLE_BYTES:
            digest.update(file.read())
        for share in (0.25, 0.5, 0.75) if size > 16 * _SAMPLE_BYTES else ():
            file.seek(int(size * share))
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()
