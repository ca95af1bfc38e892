"""Detections files: our `detections.csv`, and COCO results."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, counted, listing
from detect.core.geometry import Floats
from detect.core.instances import Detections
from detect.core.machine import collector_paused
from detect.formats.coco_results import Listed, read_coco_results
from detect.formats.pairing import AmbiguousPhotoError, PhotoIndex
from detect.formats.raw import Reading
from detect.formats.sheet import Row, Sheet, unguarded
from detect.formats.table import box_columns, read_box_sheet

COLUMNS = ("filename", "class", "score", "xmin", "ymin", "xmax", "ymax")
_CLASS_SCORE = re.compile(r"\s*score\s*[(（](.+)[)）]\s*", re.IGNORECASE | re.DOTALL)
_MOST_FAULTS = 20


def detection_columns(classes: Sequence[str] = ()) -> tuple[str, ...]:
    """The header of `detections.csv`, with a column for the score of each of `classes`."""
    return (*COLUMNS, *(f"score({name})" for name in classes))


def detection_rows(name: str, detections: Detections, classes: Sequence[str] = ()) -> Iterator[Row]:
    """A photo's rows under `detection_columns(classes)`; an empty one if it has no detections."""
    if not detections:
        yield name, *[None] * (len(COLUMNS) + len(classes) - 1)
    columns = [detections.scores.round(5).tolist(), *detections.xyxy.round(2).T.tolist()]
    for class_name in classes:
        if detections.class_scores is not None and class_name in detections.classes:
            scores = detections.class_scores[:, detections.classes.index(class_name)]
        else:
            scores = detections.scores * (detections.labels == class_name)
        columns.append(scores.round(5).tolist())
    yield from zip([name] * len(detections), detections.labels, *columns, strict=True)


@collector_paused()
def read_detections(path: Path, scored: Dataset, whole: Dataset) -> dict[str, Detections]:
    """The detections in a file, by the name of their photo in `whole`, else by the file's name.

    A name that fits photos in several splits means the one in `scored`.
    """
    reading = Reading()
    with reading.collecting(path):
        is_json = path.suffix.lower() == ".json"
        listed = read_coco_results(path, scored) if is_json else _read_csv(path, reading)
    if reading.faults:
        headline = f"{path}: not a usable detections file"
        raise LesionError(listing(headline, reading.faults[:_MOST_FAULTS]))

    names = _photo_names(path, listed.photos, scored, whole)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names.values()))}
    number_of = {reference: numbers[name] for reference, name in names.items()}
    photo = np.fromiter(map(number_of.__getitem__, listed.references), np.int64)
    if len(photo) and not any(entry.name in numbers for entry in scored.photos):
        raise LesionError(
            f"{path}: names none of the {counted(len(scored), 'photo')} to be scored, such as "
            f"{scored.photos[0].name}, but others, such as {listed.references[0]}. "
            "Is it of another `split`?"
        )
    order = np.argsort(photo, kind="stable")
    found = listed.detections[order]
    ends = np.searchsorted(photo[order], np.arange(len(numbers) + 1)).tolist()
    return {name: found[ends[number] : ends[number + 1]] for name, number in numbers.items()}


def _photo_names(
    path: Path, references: Sequence[str], scored: Dataset, whole: Dataset
) -> dict[str, str]:
    names = {reference: reference for reference in references}
    if not (inexact := names.keys() - {photo.name for photo in whole.photos}):
        return names
    in_whole = PhotoIndex(Path(photo.name) for photo in whole.photos)
    in_scored = PhotoIndex(Path(photo.name) for photo in scored.photos)
    for reference in sorted(inexact):
        try:
            try:
                photo = in_whole.find(reference)
            except AmbiguousPhotoError:
                photo = in_scored.find(reference)
        except AmbiguousPhotoError as error:
            raise LesionError(f"{path}: {error}") from error
        names[reference] = photo.as_posix() if photo else reference
    return names


def _read_csv(path: Path, reading: Reading) -> Listed:
    sheet = read_box_sheet(path)
    if sheet is None or "score" not in sheet.columns:
        raise ValueError(f"the header must name the columns {', '.join(COLUMNS)}")

    def texts(rows: list[tuple[int, list[str]]], column: str) -> list[str]:
        position = sheet.columns[column]
        cells = [row[position] for _, row in rows]
        return list(map({cell: unguarded(cell).strip() for cell in set(cells)}.__getitem__, cells))

    class_columns = {
        named[1]: position
        for position, title in enumerate(sheet.header)
        if (named := _CLASS_SCORE.fullmatch(title))
    }
    _, by_corners = box_columns(sheet)
    far_corner = ("xmax", "ymax") if by_corners else ("box_width", "box_height")
    positions = [sheet.columns[name] for name in ("xmin", "ymin", *far_corner, "score")]
    positions += class_columns.values()
    numeric_cells = itemgetter(*positions)
    # A row that is cut short, or has a class but no box, is no photo without detections.
    filled_cells = itemgetter(sheet.columns["class"], *positions)
    rows = [
        (line, cells)
        for line, cells in sheet.rows
        if "".join(filled_cells(cells)).strip() or line in sheet.short_lines
    ]
    labels, references = texts(rows, "class"), texts(rows, "filename")
    for what, cells in (("class", labels), ("photo's name", references)):
        lines = (line for (line, _), cell in zip(rows, cells, strict=True) if not cell)
        reading.faults += (f"line {line}: the {what} is missing" for line in lines)
    values = _numbers(sheet, rows, numeric_cells, len(positions), reading)
    if not by_corners:
        values[:, 2:4] += values[:, :2]
    detections = Detections(
        xyxy=geometry.ordered(values[:, :4]),
        labels=labels,
        scores=values[:, 4],
        class_scores=values[:, 5:] if class_columns else None,
        classes=tuple(class_columns),
    )
    photos = filter(None, dict.fromkeys(texts(sheet.rows, "filename")))
    return Listed(photos=list(photos), references=references, detections=detections)


def _numbers(
    sheet: Sheet,
    rows: list[tuple[int, list[str]]],
    cells_of: Callable[[list[str]], Sequence[str]],
    width: int,
    reading: Reading,
) -> Floats:
    """All at once if they are plain, and otherwise row by row, to name each fault."""
    with suppress(ValueError):
        cells = chain.from_iterable(map(cells_of, map(itemgetter(1), rows)))
        parse = float if sheet.delimiter == "," else sheet.number
        values = np.fromiter(map(parse, cells), np.float64)
        if np.isfinite(values).all():
            return values.reshape(-1, width)
    table = np.zeros((len(rows), width))
    for position, (line, row) in enumerate(rows):
        try:
            table[position] = list(map(sheet.number, cells_of(row)))
        except ValueError as error:
            reading.faults.append(f"line {line}: {error}")
    return table
