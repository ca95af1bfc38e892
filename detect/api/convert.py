"""`convert` and `split`: the verbs that write datasets."""

from dataclasses import dataclass
from pathlib import Path

from detect.core.atomic import atomic_folder
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.paths import StrPath
from detect.core.results import result_file
from detect.data.duplicates import perceptual_hashes
from detect.data.groups import with_groups
from detect.data.split import SHARES, split_photos, write_split_table
from detect.formats.load import load_dataset
from detect.formats.save import (
    FILE_WRITERS,
    FOLDER_WRITERS,
    as_held_by,
    fitting_format,
    losses,
    require_writable,
)


@dataclass(frozen=True)
class Written:
    """The dataset, with its photos' original names, and what the format couldn't hold of it."""

    path: Path
    dataset: Dataset
    notes: tuple[str, ...]


def convert(data: Dataset | StrPath, out: StrPath, to: str) -> Written:
    """Write labels as `voc`, `csv`, `yolo`, `coco`, `labelme` or `masks`.

    `out` is a new folder, which also gets copies of the photos. For `csv` (unless it is a folder
    already) and for a name that ends in `.json`, it is one file of labels.
    """
    dataset = data if isinstance(data, Dataset) else load_dataset(data, need_photos=None)
    out = Path(out)
    require_writable(dataset, to)
    held = as_held_by(dataset, to)
    one_file = not out.is_dir() and (
        to == "csv" or (to == "coco" and out.suffix.lower() == ".json")
    )
    if one_file:
        inputs = {path for photo in dataset.photos for path in (photo.source, photo.path) if path}
        if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
            raise LesionError(f"{out}: is one of the files being converted; choose another name")
        with result_file(out) as path:
            FILE_WRITERS[to](held, path)
    else:
        if absent := next((photo for photo in dataset.photos if not photo.path.exists()), None):
            raise LesionError(
                f"{absent.source}: its photo '{absent.name}' was not found in {dataset.root}"
            )
        with atomic_folder(out) as folder:
            FOLDER_WRITERS[to](held, folder)
    return Written(out, dataset, tuple(losses(dataset, to, one_file=one_file)))


def split(
    data: Dataset | StrPath,
    out: StrPath,
    *,
    val: float = SHARES["val"],
    test: float = SHARES["test"],
    seed: int = 0,
    groups: StrPath | None = None,
    group_column: str | None = None,
    group_by_folder: bool = False,
    group_pattern: str | None = None,
    to: str | None = None,
) -> Written:
    """Write the data into `out`, split anew: seeded, stratified, and with copies together.

    Args:
        groups: a table with a `filename` column and one for the group, whose photos stay together.
        group_column: that column's name. Without `groups`, it is a column of the box CSV.
        group_by_folder: each folder is a group.
        group_pattern: a regular expression; what it, or its first parentheses, finds in a file's
            name is the group.
        to: the format to write; by default the data's own if we write it and it holds the
            outlines, or else `voc`.
    """
    if not (val >= 0 and test >= 0 and val + test < 1):
        raise LesionError(
            f"val and test must be shares that leave photos to train on, not {val:g} and {test:g}"
        )
    dataset = data if isinstance(data, Dataset) else load_dataset(data)
    to = to or fitting_format(dataset)
    require_writable(dataset, to)
    table = None if groups is None else Path(groups)
    grouped = with_groups(
        dataset, table=table, column=group_column, folder=group_by_folder, pattern=group_pattern
    )
    shares = {
        name: share
        for name, share in {"train": 1 - val - test, "val": val, "test": test}.items()
        if share
    }
    with atomic_folder(Path(out)) as folder:
        result, hashes = perceptual_hashes(grouped)
        result = result.with_photos(
            split_photos(result.photos, hashes, shares, seed, result.organs)
        )
        FOLDER_WRITERS[to](as_held_by(result, to), folder)
        write_split_table(result, folder)
    notes = [*grouped.notes[len(dataset.notes) :], *losses(result, to, one_file=False)]
    notes += (
        f"Too few photos or groups for a {name} split"
        for name in shares
        if name not in result.splits
    )
    return Written(Path(out), result, tuple(notes))
