"""The tables and figures that a command writes into a folder, which may also hold the user's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from detect.core.atomic import write_text
from detect.core.errors import LesionError
from detect.core.folders import OUTPUT_MARK, make_output_folder
from detect.core.text import read_text

Claim = Callable[[str], Path]


@contextmanager
def results_in(folder: Path, kind: str) -> Iterator[Claim]:
    """Yield a function from a result's name to its path, which refuses to replace a file of the user's.

    A hidden file lists the results of this `kind`. Earlier ones that the block doesn't write again are removed at its
    end, since they would pass for new ones.
    """
    make_output_folder(folder)
    listing, claimed = folder / f".lesion-{kind}", set[str]()
    earlier = set(read_text(listing).split()) if listing.exists() else set()

    def claim(name: str) -> Path:
        if name not in earlier:
            if (folder / name).exists() and not (folder / OUTPUT_MARK).exists():
                raise LesionError(
                    f"{folder / name}: would be overwritten by a result; choose another --out"
                )
            write_text(listing, "\n".join(sorted({name, *earlier, *claimed})))
        claimed.add(name)
        return folder / name

    yield claim
    if stale := earlier - claimed:
        for path in [*folder.glob("*"), *folder.glob("figures/*")]:
            if path.relative_to(folder).as_posix() in stale:
                path.unlink()
        write_text(listing, "\n".join(sorted(claimed)))
