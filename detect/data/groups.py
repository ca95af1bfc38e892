"""Groups of photos, such as a leaf's or a plot's, which a split must keep together."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError, counted
from detect.formats.layout import plain_folders
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.sheet import column_key, read_sheet
from detect.formats.table import FILENAME_SPELLINGS, row_text

_USUAL_COLUMNS = ("group", "leaf", "plant", "plot")


def with_groups(
    dataset: Dataset,
    *,
    table: Path | None = None,
    column: str | None = None,
    folder: bool = False,
    pattern: str | None = None,
) -> Dataset:
    """`dataset` with each photo's group: from a `column` (of `table`, or of the labels), its folder, or its name."""
    if sum([bool(table or column), folder, bool(pattern)]) > 1:
        raise LesionError("groups come from one of: a table or column, the folder, a pattern")
    group_of: Callable[[Photo], str | None]
    if table or column:
        tables = (
            [table]
            if table
            else sorted(
                {p.source for p in dataset.photos if p.source and p.source.suffix == ".csv"}
            )
        )
        group_of = _from_tables(dataset, tables, column)
    elif pattern:
        group_of = _from_pattern(pattern)
    elif folder:
        group_of = lambda photo: "/".join(plain_folders(photo.name)) or "."  # noqa: E731
    else:
        return dataset
    photos = [replace(photo, group=group_of(photo)) for photo in dataset.photos]
    alone = [photo.name for photo in photos if photo.group is None]
    if len(alone) == len(photos):
        raise LesionError(
            f"{table or pattern or column}: gives no photo a group; they are named like {alone[0]}"
        )
    notes = [f"{counted(len(alone), 'photo')} in no group, such as {alone[0]}"] if alone else []
    return replace(dataset.with_photos(photos), notes=(*dataset.notes, *notes))


def _from_pattern(pattern: str) -> Callable[[Photo], str | None]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise LesionError(f"'{pattern}' is not a regular expression ({error})") from error

    def group_of(photo: Photo) -> str | None:
        found = expression.search(PurePosixPath(photo.name).name)
        return found and found.group(min(expression.groups, 1))

    return group_of


def _from_tables(
    dataset: Dataset, tables: list[Path], column: str | None
) -> Callable[[Photo], str | None]:
    wanted = [column_key(column)] if column else _USUAL_COLUMNS
    spellings = dict.fromkeys(FILENAME_SPELLINGS, "filename") | {name: name for name in wanted}
    index = PhotoIndex(Path(photo.name) for photo in dataset.photos)
    groups: dict[str, str] = {}
    for path in tables:
        sheet = read_sheet(
            path, spellings, lambda columns: "filename" in columns and len(columns) > 1
        )
        if sheet is None or len(sheet.columns) > 2:
            which = (
                f"the column '{column}'"
                if column
                else f"just one of {', '.join(_USUAL_COLUMNS)}, or --group-column"
            )
            raise LesionError(f"{path}: a table of groups needs a filename column, and {which}")
        (name,) = sheet.columns.keys() - {"filename"}
        for line, cells in sheet.rows:
            try:
                photo = index.find(row_text(sheet, cells, "filename"))
            except AmbiguousPhotoError as error:
                raise LesionError(f"{path}, line {line}: {error}") from error
            if (
                photo
                and (group := row_text(sheet, cells, name))
                and groups.setdefault(photo.as_posix(), group) != group
            ):
                raise LesionError(
                    f"{path}, line {line}: {photo} is already in the group '{groups[photo.as_posix()]}'"
                )
    return lambda photo: groups.get(photo.name)
