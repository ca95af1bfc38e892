"""Finding copies of a photo, also flipped, turned by quarters, resized or recompressed.

A photo's perceptual hash is the signs of the 16×16 lowest frequencies of its DCT, after Zauner,
"Implementation and Benchmarking of Perceptual Image Hash Functions" (2010). Flipping the photo
inverts every other row or column of the signs, and a quarter turn also transposes them.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, compress, product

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
# Copies differ in up to about 15 bits, and different leaves in one pose in 50 or more.
_MAX_HAMMING_DISTANCE = 32
# Locality-sensitive hashing (LSH): only photos that agree in all bits of some band are compared,
# which keeps the search about linear.
_BANDS = np.random.default_rng(0).permuted(np.tile(np.arange(_BITS), (48, 1)), axis=1)[:, :20]
# A larger crowd of copies in one band is still joined, through its first members.
_MAX_RIVALS = 16
_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{20,}(-\d+)?\.\w+$")


def perceptual_hashes(dataset: Dataset, *, quiet: bool = False) -> tuple[Dataset, Hashes]:
    """The photos that decode whole, and their hashes. The others join `unreadable`."""
    parts = (dataset.photos[start : start + 16] for start in range(0, len(dataset), 16))
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        results = list(chain.from_iterable(pool.map(lambda part: [*map(_hash, part)], parts)))
    failures = [result for result in results if isinstance(result, str)]
    if not quiet:
        if failures and len(failures) == len(results):
            raise LesionError(f"None of the photos can be read. {failures[0]}")
        for message in failures:
            logging.getLogger(__name__).warning("Skipped %s", message)
    decoded = [isinstance(result, bytes) for result in results]
    readable = dataset.with_photos(compress(dataset.photos, decoded))
    hashes = _stacked(result for result in results if isinstance(result, bytes))
    return replace(readable, unreadable=(*dataset.unreadable, *failures)), hashes


def training_copies(
    dataset: Dataset,
    hashes: Hashes | None = None,
    *,
    among: Dataset | None = None,
    trained_on: Iterable[str] | None = None,
) -> set[str]:
    """The names of the photos that are copies of training photos, or Roboflow's variants of them.

    Photos that are absent or damaged are judged by their names alone.

    Args:
        dataset: the whole dataset, with its `train` split.
        hashes: those of its photos, if they are at hand.
        among: the photos to judge; by default all that are not in `train`.
        trained_on: a model's hashes, as from `to_text`, in place of those of the `train` split.
    """
    training = [photo for photo in dataset.photos if photo.split == "train"]
    held_out = [photo for photo in dataset.photos if photo.split != "train"]
    judged = held_out if among is None else among.photos
    rows = {photo.name: row for row, photo in enumerate(dataset.photos)}

    def hashed(photos: Sequence[Photo]) -> tuple[Sequence[Photo], Hashes]:
        if hashes is not None:
            return photos, hashes[[rows[photo.name] for photo in photos]]
        readable, found = perceptual_hashes(dataset.with_photos(photos), quiet=True)
        return readable.photos, found

    originals = set(map(roboflow_original, training)) - {None}
    names = {
        photo.name
        for photo in judged
        if photo.split != "train" and roboflow_original(photo) in originals
    }
    known = hashed(training)[1] if trained_on is None else from_text(trained_on)
    if len(known):
        readable, queries = hashed(judged)
        names.update(readable[row].name for row in copies(queries, known)[0])
    return names


def roboflow_original(photo: Photo) -> str | None:
    """The photo of which Roboflow made this augmented variant, too changed for a hash to find."""
    variant = _ROBOFLOW_VARIANT.search(photo.name)
    # In class folders, photos of different classes often share a name.
    return variant and f"{photo.diagnosis or ''}/{variant[1]}"


def to_text(hashes: Hashes) -> tuple[str, ...]:
    return tuple(row.tobytes().hex() for row in hashes)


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
        differing = variants.view(np.uint64)[variant] ^ known.view(np.uint64)[rival]
        is_close = np.bitwise_count(differing).sum(axis=1) <= _MAX_HAMMING_DISTANCE
        pair = variant % max(len(queries), 1) * len(known) + rival
        found.append(pair[is_close])
    return np.divmod(np.unique(np.concatenate(found)), max(len(known), 1))


def copy_groups(hashes: Hashes, *keys: Sequence[object]) -> Ints:
    """A group number for each photo, which copies share.

    So do photos that have the same value, other than None, in one of `keys`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[object, int] = {}
    links = [
        (row, first.setdefault((kind, key), row))
        for kind, column in enumerate(keys)
        for row, key in enumerate(column)
        if key is not None
    ]
    edges = np.hstack([copies(hashes, hashes), np.array(links, np.int64).reshape(-1, 2).T])
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(len(hashes),) * 2)
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _hash(photo: Photo) -> bytes | str:
    """A photo's hash, or why it can't be read."""
    try:
        # Twice the thumbnail's size first, so that photos of any size and shape are averaged alike.
        pixels, _ = read_photo(photo.path, lambda _: (2 * _THUMBNAIL, 2 * _THUMBNAIL))
    except UnreadablePhotoError as error:
        return str(error)
    grey = pixels @ np.array([0.3, 0.59, 0.11], np.float32)
    grey = grey[::2] + grey[1::2]
    return np.packbits(_COSINES @ (grey[:, ::2] + grey[:, 1::2]) @ _COSINES.T > 1e-3).tobytes()


def _stacked(hashes: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, _BITS // 8)


def _variants(hashes: Hashes) -> Hashes:
    """The photos' hashes in each of their eight orientations, one orientation after another."""
    signs = np.unpackbits(hashes, axis=1).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    odd = (np.arange(_FREQUENCIES) % 2).astype(np.uint8)
    turned = [
        grid ^ (odd * across) ^ (odd * down)[:, None]
        for grid, across, down in product((signs, signs.transpose(0, 2, 1)), (0, 1), (0, 1))
    ]
    return np.packbits(np.concatenate(turned).reshape(-1, _BITS), axis=1)


def _keys(bits: NDArray[np.uint8]) -> Ints:
    """(bits, photos) → a number for each photo."""
    keys = np.zeros(bits.shape[1], np.int32)
    for row in bits:
        keys = keys << 1 | row
    return keys.astype(np.int64)
