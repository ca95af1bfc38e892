"""Unions and areas of COCO's run-length encodings, which need no map of the photo."""

from collections.abc import Iterable
from typing import Any

from pycocotools import mask as coco_mask

Rle = dict[str, Any]
_MERGED_AT_ONCE = 16  # pycocotools merges one by one, which is quadratic in a long list


def union(parts: Iterable[Rle]) -> list[Rle]:
    """As a list of one, or of none."""
    rles = list(parts)
    while len(rles) > 1:
        starts = range(0, len(rles), _MERGED_AT_ONCE)
        rles = [coco_mask.merge(rles[start : start + _MERGED_AT_ONCE]) for start in starts]
    return rles


def union_area(parts: Iterable[Rle]) -> int:
    return sum(int(coco_mask.area(rle)) for rle in union(parts))
