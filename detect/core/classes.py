"""Class names: which spellings are one class, and which classes are organs and not lesions."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

ORGANS_BY_NAME = ("leaf", "fruit")


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """What spellings of one class share: case, spacing, width and composition don't count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def organs_among(classes: Iterable[str], named: Iterable[str] = ()) -> tuple[str, ...]:
    """The `classes` that are parts of a plant: `leaf`, `fruit` and those `named`.

    An organ is found and outlined like a lesion, but it is never counted as one, and it doesn't
    make a photo diseased.
    """
    keys = {class_key(name) for name in (*ORGANS_BY_NAME, *named)}
    return tuple(name for name in classes if class_key(name) in keys)


def lesion_classes(classes: Iterable[str], organs: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in classes if name not in organs)
