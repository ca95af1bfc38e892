"""Gathering messages that differ only in their file, place or numbers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from detect.core.errors import listing

_MOST_APART, _SHOWN = 5, 3
_PLACE = re.compile(r"(\w:)?[/\\].*?: ")
_PARTICULARS = re.compile(r"\(.*?\)|'.*?'|\S*[\d/\\]\S*|\S+\.\w+")


class Group(NamedTuple):
    text: str
    messages: tuple[str, ...]


def grouped(messages: Iterable[str]) -> list[Group]:
    """Each message alone, but many of one kind as their count and the first few."""
    kinds: dict[str, list[str]] = {}
    for message in messages:
        place = _PLACE.match(message)
        words = _PARTICULARS.sub("", message[place.end() if place else 0 :]).partition(":")[0]
        kinds.setdefault(" ".join(words.split()[:6]), []).append(message)
    groups: list[Group] = []
    for alike in kinds.values():
        if len(alike) <= _MOST_APART:
            groups += (Group(message, (message,)) for message in alike)
        else:
            shown = [*alike[:_SHOWN], f"and {len(alike) - _SHOWN:,} more"]
            groups.append(Group(listing(f"{len(alike):,} like these:", shown), tuple(alike)))
    return groups
