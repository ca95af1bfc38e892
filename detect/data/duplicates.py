"""Finding copies of a photo, also flipped, turned by quarters, resized or recompressed.

A photo's signature is the signs of its 16×16 lowest cosine frequencies. Flipping the photo inverts every other row
or column of the signs, and a quarter turn also transposes them.
"""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError
from detect.core.geometry import Ints
from detect.core.machine import usable_cores
from detect.images import UnreadablePhotoError, read_photo

Hashes = NDArray[np.uint8]  # (photos, 32)

_THUMBNAIL, _FREQUENCIES = 64, 16
_BITS = _FREQUENCIES**2
_COSINES = np.cos(
    np.outer(np.arange(_FREQUENCIES), np.arange(_THUMBNAIL) + 0.5) * np.pi / _THUMBNAIL
)
_MAX_DISTANCE = (
    32  # bits; copies differ in up to about 15, and different leaves in one pose in 50 or more
)
# Only photos that agree in all bits of some band are compared, which keeps the search about linear.
_BANDS = np.random.default_rng(0).permuted(np.tile(np.arange(_BITS), (48, 1)), axis=1)[:, :20]
_MAX_RIVALS = (
    16  # compared in one band; a larger crowd of copies is still joined, through its first members
)


def perceptual_hashes(dataset: Dataset, *, quiet: bool = False) -> tuple[Dataset, Hashes]:
    """The photos that decode whole, and their signatures. The others join the dataset's `unreadable`."""
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        parts = (dataset.photos[start : start + 16] for start in range(0, len(dataset), 16))
        results = [
            result
            for part in pool.map(lambda part: list(map(_signature, part)), parts)
            for result in part
        ]
    failures = [result for result in results if isinstance(result, str)]
    if not quiet:
        if failures and len(failures) == len(results):
            raise LesionError(f"None of the photos can be read. {failures[0]}")
        for message in failures:
            logging.getLogger(__name__).warning("Skipped %s", message)
    readable = dataset.with_photos(
        p for p, result in zip(dataset.photos, results, strict=True) if isinstance(result, bytes)
    )
    signatures = _stacked(result for result in results if isinstance(result, bytes))
    return replace(readable, unreadable=(*dataset.unreadable, *failures)), signatures


def to_text(signatures: Hashes) -> tuple[str, ...]:
    return tuple(signature.tobytes().hex() for signature in signatures)


def from_text(texts: Iterable[str]) -> Hashes:
    return _stacked(map(bytes.fromhex, texts))


def copies(queries: Hashes, known: Hashes) -> tuple[Ints, Ints]:
    """Rows of `queries` and of `known` that are copies of one another, pair by pair."""
    known_bits = np.unpackbits(known, axis=1)
    variants = _variants(queries)
    variant_bits = np.unpackbits(variants, axis=1).T.copy()
    found = [np.empty(0, np.int64)]
    for band in _BANDS:
        keys, wanted = _keys(known_bits.T[band]), _keys(variant_bits[band])
        order = np.argsort(keys, kind="stable")
        sizes = np.bincount(keys, minlength=1 << len(band))
        counts = np.minimum(sizes[wanted], _MAX_RIVALS)
        variant = np.repeat(np.arange(len(wanted)), counts)
        firsts = (np.cumsum(sizes) - sizes)[wanted] - (np.cumsum(counts) - counts)
        rival = order[np.arange(len(variant)) + firsts[variant]]
        distance = np.bitwise_count(
            variants.view(np.uint64)[variant] ^ known.view(np.uint64)[rival]
        ).sum(axis=1)
        found.append(
            (variant % max(len(queries), 1) * len(known) + rival)[distance <= _MAX_DISTANCE]
        )
    return np.divmod(np.unique(np.concatenate(found)), max(len(known), 1))


def copy_groups(signatures: Hashes, together: Sequence[object] = ()) -> Ints:
    """A group number for each photo. Copies share one, and so do photos with one key in `together`, unless None."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    links = [
        (row, first.setdefault(key, row)) for row, key in enumerate(together) if key is not None
    ]
    edges = np.hstack(
        [copies(signatures, signatures), np.array(links, dtype=np.int64).reshape(-1, 2).T]
    )
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(len(signatures),) * 2)
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _signature(photo: Photo) -> bytes | str:
    try:
        # Twice the thumbnail's size first, so that photos of any size and shape are averaged alike.
        pixels, _ = read_photo(photo.path, lambda _: (2 * _THUMBNAIL, 2 * _THUMBNAIL))
    except UnreadablePhotoError as error:
        return str(error)
    grey = pixels @ np.array([0.3, 0.59, 0.11], np.float32)
    grey = grey[::2] + grey[1::2]
    return np.packbits(_COSINES @ (grey[:, ::2] + grey[:, 1::2]) @ _COSINES.T > 1e-3).tobytes()


def _stacked(signatures: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, _BITS // 8)


def _variants(signatures: Hashes) -> Hashes:
    """The signatures that the photos would have in each of their eight orientations, one orientation after another."""
    signs = np.unpackbits(signatures, axis=1).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    odd = (np.arange(_FREQUENCIES) % 2).astype(np.uint8)
    turned = [
        own ^ (odd * across) ^ (odd * down)[:, None]
        for own, across, down in product((signs, signs.transpose(0, 2, 1)), (0, 1), (0, 1))
    ]
    return np.packbits(np.concatenate(turned).reshape(-1, _BITS), axis=1)


def _keys(bits: NDArray[np.uint8]) -> Ints:
    """(bits, photos) → a number for each photo."""
    keys = np.zeros(bits.shape[1], np.int32)
    for row in bits:
        keys = keys << 1 | row
    return keys.astype(np.int64)
