"""Groups of photos, such as a leaf's or a plot's, which a split must keep together."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from detect.core.classes import class_key
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError, counted
from detect.formats.layout import plain_folders
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.sheet import column_key, read_sheet
from detect.formats.table import FILENAME_SPELLINGS, row_text

GroupOf = Callable[[Photo], str | None]
_USUAL_COLUMNS = ("group", "leaf", "plant", "plot")


def with_groups(
    dataset: Dataset,
    *,
    table: Path | None = None,
    column: str | None = None,
    folder: bool = False,
    pattern: str | None = None,
) -> Dataset:
    """`dataset` with each photo's group, from a column, its folder or its name.

    The `column` is one of `table`, or else of the labels. Names that differ only in letter case or
    spacing are one group, under the first of their spellings.
    """
    if sum([bool(table or column), folder, bool(pattern)]) > 1:
        raise LesionError("groups come from one of: a table or column, the folder, a pattern")
    group_of: GroupOf
    if table or column:
        sources = {photo.source for photo in dataset.photos if photo.source}
        label_tables = sorted(path for path in sources if path.suffix.lower() in (".csv", ".tsv"))
        group_of = _from_tables(dataset, [table] if table else label_tables, column)
    elif pattern:
        group_of = _from_pattern(pattern)
    elif folder:
        group_of = _from_folder
    else:
        return dataset
    spellings: dict[str, str] = {}
    photos = []
    for photo in dataset.photos:
        group = group_of(photo)
        photos.append(replace(photo, group=group and spellings.setdefault(class_key(group), group)))
    alone = [photo.name for photo in photos if photo.group is None]
    if len(alone) == len(photos):
        raise LesionError(
            f"{table or pattern or column}: gives no photo a group; they are named like {alone[0]}"
        )
    notes = [f"{counted(len(alone), 'photo')} in no group, such as {alone[0]}"] if alone else []
    return replace(dataset.with_photos(photos), notes=(*dataset.notes, *notes))


def _from_folder(photo: Photo) -> str:
    return "/".join(plain_folders(photo.name)) or "."


def _from_pattern(pattern: str) -> GroupOf:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise LesionError(f"'{pattern}' is not a regular expression ({error})") from error
    any_case = re.compile(pattern, re.IGNORECASE)

    def group_of(photo: Photo) -> str | None:
        name = PurePosixPath(photo.name).name
        found = expression.search(name) or any_case.search(name)
        return found and found.group(min(expression.groups, 1))

    return group_of


def _from_tables(dataset: Dataset, tables: list[Path], column: str | None) -> GroupOf:
    wanted = [column_key(column)] if column else _USUAL_COLUMNS
    spellings = dict.fromkeys(FILENAME_SPELLINGS, "filename") | {name: name for name in wanted}
    index = PhotoIndex(Path(photo.name) for photo in dataset.photos)
    groups: dict[str, str] = {}
    for path in tables:
        sheet = read_sheet(
            path, spellings, lambda columns: "filename" in columns and len(columns) > 1
        )
        if sheet is None or len(sheet.columns) > 2:
            usual = f"just one of {', '.join(_USUAL_COLUMNS)}, or `group_column`"
            which = f"the column '{column}'" if column else usual
            raise LesionError(f"{path}: a table of groups needs a filename column, and {which}")
        (group_column,) = sheet.columns.keys() - {"filename"}
        for line, cells in sheet.rows:
            try:
                photo = index.find(row_text(sheet, cells, "filename"))
            except AmbiguousPhotoError as error:
                raise LesionError(f"{path}, line {line}: {error}") from error
            if photo and (group := row_text(sheet, cells, group_column)):
                earlier = groups.setdefault(photo.as_posix(), group)
                if class_key(earlier) != class_key(group):
                    raise LesionError(
                        f"{path}, line {line}: {photo} is already in the group '{earlier}'"
                    )
    return lambda photo: groups.get(photo.name)
