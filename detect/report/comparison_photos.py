"""The photos behind a report's numbers. Where labels come without photos, only names show."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import numpy as np
from PIL import Image, ImageDraw

from detect.core import geometry
from detect.core.dataset import Dataset, Photo
from detect.core.geometry import Flags, Floats, Size
from detect.core.instances import Detections
from detect.core.parallel import ordered_map
from detect.drawing import draw_detections
from detect.images import UnreadablePhotoError, fit_within, read_photo, size_of
from detect.metrics.comparison import Comparison, Entry
from detect.metrics.evaluation import Evaluation
from detect.metrics.outcomes import KINDS, MATCH, Outcomes
from detect.report.files import confusion_names
from detect.report.pages import data_address

_WORST_PHOTOS = 6
# These bound the page's size and the time that it takes to write, however many photos are scored.
_LISTED_PHOTOS, _CROPS_A_LIST = 50, 12
_MOST_LISTINGS, _MOST_DECODED, _MOST_CROPS = 4000, 150, 600
_DECODED_SIDE, _CROP_SIDE = 1600, 144
_LABELLED_COLOUR, _PREDICTED_COLOUR = "#39ff14", "#ff4fd8"


@dataclass(frozen=True, kw_only=True)
class WorstPhoto:
    name: str
    picture: str
    caption: str


@dataclass(kw_only=True)
class Listing:
    """One photo in a list. `row` is the outcome that its `crop`, if it gets one, shows."""

    photo: Photo
    link: str | None
    caption: str
    outcomes: Outcomes = field(repr=False)
    row: int
    crop: str | None = None


@dataclass(frozen=True, kw_only=True)
class PhotoList:
    """The first photos behind one number, and how many there are in all."""

    title: str
    listings: list[Listing]
    photos: int


def photo_lists(comparison: Comparison, folder: Path) -> dict[str, PhotoList]:
    """A list for each class, confusion cell and kind of error of each model, by its anchor."""
    lists = {
        f"m{number}-{anchor}": _photo_list(
            comparison.dataset, entry.outcomes, rows, f"{entry.name}: {title}", folder
        )
        for number, entry in enumerate(comparison.entries, 1)
        for anchor, title, rows in _selections(entry)
        if rows.any()
    }
    lengths = np.array([len(listed.listings) for listed in lists.values()])
    fitting = (
        n for n in range(_LISTED_PHOTOS, 1, -1) if lengths.clip(max=n).sum() <= _MOST_LISTINGS
    )
    longest = next(fitting, 1)
    for listed in lists.values():
        del listed.listings[longest:]
    _add_crops(list(lists.values()))
    return lists


def worst_photos(dataset: Dataset, entry: Entry) -> list[WorstPhoto]:
    """Those with the most errors; among equals, with the surest ones."""
    outcomes, scores = entry.outcomes, entry.scores
    names = [row.name for row in scores.classes]
    is_error = outcomes.headline & np.isin(outcomes.kind, KINDS)
    weights = 1 + np.nan_to_num(outcomes.score[is_error]).clip(0, 1) / 1000
    badness = np.bincount(outcomes.photo[is_error], weights, minlength=len(dataset))

    def drawn(number: int) -> WorstPhoto | None:
        photo = dataset.photos[number]
        try:
            pixels, size = read_photo(photo.path, fit_within(1024))
        except UnreadablePhotoError:
            return None
        rows = np.flatnonzero(is_error & (outcomes.photo == number))
        if isinstance(scores, Evaluation):
            table = scores.match_table
            found = table.found[
                (table.found.photo == number) & (table.found.scores >= scores.score_threshold)
            ]
            labels = [names[label] for label in found.label]
            shown = Detections(found.xyxy, labels, found.scores, outlines=found.outlines)
            truth = table.truth.xyxy[(table.truth.photo == number) & table.truth.headline]
            picture = draw_detections(
                pixels,
                shown.rescaled(size, size_of(pixels)),
                names,
                truth=geometry.rescaled(truth, size, size_of(pixels)),
                organs=[row.name for row in scores.classes if row.organ and not scores.only_organs],
            )
            mistakes = _kinds_text(outcomes.kind[rows])
        else:
            picture = Image.fromarray(pixels)
            taken_for, score = names[outcomes.predicted[rows[0]]], outcomes.score[rows[0]]
            mistakes = f"taken for {taken_for} ({score:.2f})"
        picture.thumbnail((640, 640))
        caption = f"Labelled {', '.join(sorted(photo.classes)) or 'healthy'}; {mistakes}"
        return WorstPhoto(name=photo.name, picture=data_address(picture), caption=caption)

    worst = np.argsort(-badness, kind="stable")[:_WORST_PHOTOS]
    return list(filter(None, ordered_map(drawn, worst[badness[worst] > 0].tolist())))


def _selections(entry: Entry) -> Iterator[tuple[str, str, Flags]]:
    """An anchor, a title and the rows of the outcomes."""
    outcomes, names = entry.outcomes, confusion_names(entry.scores)
    background = len(entry.scores.classes)
    if isinstance(entry.scores, Evaluation):
        for kind in KINDS:
            yield kind, f"{kind} errors", outcomes.headline & (outcomes.kind == kind)
    for label, name in enumerate(names[:background]):
        yield f"class-{label}", name, (outcomes.labelled == label) | (outcomes.predicted == label)
    for row, column in np.argwhere(entry.scores.confusion).tolist():
        labelled = "not labelled" if row == background else f"labelled {names[row]}"
        predicted = "not found" if column == background else f"taken for {names[column]}"
        rows = (outcomes.labelled == row) & (outcomes.predicted == column)
        yield f"cell-{row}-{column}", f"{labelled}, {predicted}", rows


def _photo_list(
    dataset: Dataset, outcomes: Outcomes, selected: Flags, title: str, folder: Path
) -> PhotoList:
    """The photos with the most errors come first, and each shows its surest error."""
    rows = np.flatnonzero(selected)
    is_error = outcomes.kind[rows] != MATCH
    order = np.lexsort((-np.nan_to_num(outcomes.score[rows]), ~is_error, outcomes.photo[rows]))
    rows, is_error = rows[order], is_error[order]
    photos, starts, counts = np.unique(outcomes.photo[rows], return_index=True, return_counts=True)
    errors = np.add.reduceat(is_error.astype(np.int64), starts)
    listings = [
        Listing(
            photo=dataset.photos[photos[at]],
            link=_link(dataset.photos[photos[at]].path, folder),
            caption=_kinds_text(outcomes.kind[rows[starts[at] : starts[at] + counts[at]]]),
            outcomes=outcomes,
            row=int(rows[starts[at]]),
        )
        for at in np.lexsort((-counts, -errors))[:_LISTED_PHOTOS].tolist()
    ]
    return PhotoList(title=title, listings=listings, photos=len(photos))


def _kinds_text(kinds: np.ndarray) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds).most_common())


def _link(photo: Path, folder: Path) -> str | None:
    """Relative to the page, so that it holds when a project moves, and names no home folder."""
    try:
        relative = os.path.relpath(photo.resolve(strict=True), folder.resolve())
    except OSError, ValueError:  # absent, or on another drive
        return None
    return quote(os.fsencode(relative.replace(os.sep, "/")))


def _add_crops(lists: list[PhotoList]) -> None:
    """Every list gets its first crop before any gets its second. A photo is decoded once."""
    by_photo: dict[Photo, list[Listing]] = defaultdict(list)
    in_turn = (
        listed.listings[turn]
        for turn in range(_CROPS_A_LIST)
        for listed in lists
        if turn < len(listed.listings)
    )
    crops = 0
    for listing in in_turn:
        if crops < _MOST_CROPS and (listing.photo in by_photo or len(by_photo) < _MOST_DECODED):
            by_photo[listing.photo].append(listing)
            crops += 1

    def crop_all(photo: Photo) -> None:
        try:
            pixels, size = read_photo(photo.path, fit_within(_DECODED_SIDE))
        except UnreadablePhotoError:
            return
        image = Image.fromarray(pixels)
        for listing in by_photo[photo]:
            outcomes, row = listing.outcomes, listing.row
            boxes = np.stack([outcomes.labelled_xyxy[row], outcomes.predicted_xyxy[row]])
            listing.crop = data_address(_crop(image, geometry.rescaled(boxes, size, image.size)))

    list(ordered_map(crop_all, by_photo))


def _crop(image: Image.Image, boxes: Floats) -> Image.Image:
    """A square around the labelled and the predicted box, either of which may be NaN."""
    left, top, side = _square_around(boxes[~np.isnan(boxes[:, 0])], image.size)
    crop = image.crop((left, top, left + side, top + side)).resize((_CROP_SIDE, _CROP_SIDE))
    draw = ImageDraw.Draw(crop)
    for box, colour in zip(boxes, (_LABELLED_COLOUR, _PREDICTED_COLOUR), strict=True):
        if not np.isnan(box[0]):
            corners = (box - (left, top, left, top)) * _CROP_SIDE / side
            draw.rectangle(corners.tolist(), outline=colour, width=2)
    return crop


def _square_around(boxes: Floats, size: Size) -> tuple[int, int, int]:
    """Left, top and side; without boxes, around the whole photo."""
    if len(boxes):
        within = geometry.clipped(boxes, size)
        low, high = within[:, :2].min(axis=0), within[:, 2:].max(axis=0)
        side = min(max(round(2 * (high - low).max()), 48), max(size))
    else:
        low, high, side = np.zeros(2), np.array(size), max(size)
    spare = np.array(size) - side  # negative where the square is wider than the photo
    corner = np.where(spare < 0, spare / 2, np.clip((low + high - side) / 2, 0, spare))
    left, top = corner.round().astype(int).tolist()
    return left, top, side
