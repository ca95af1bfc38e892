"""A progress bar for a series of photos."""

import sys
from collections.abc import Iterable


def tracked[Item](items: Iterable[Item], total: int, description: str) -> Iterable[Item]:
    """`items`, with a bar on standard error if that is a terminal."""
    if total < 2 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(
        items,
        description,
        total,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
