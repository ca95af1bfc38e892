"""`predict`."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from detect.core.boxes import Detections
from detect.core.errors import LesionError
from detect.core.files import StrPath, make_output_folder, walk_files
from detect.core.machine import process_rank
from detect.formats.detections import COLUMNS, detection_rows, detections_frame
from detect.formats.sheet import write_sheet
from detect.images import UnreadablePhotoError, is_our_picture, is_photo, write_photo
from detect.inference.loading import load_model
from detect.inference.predictor import Model, Prediction
from detect.inference.processes import gathered
from detect.report.progress import tracked

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_ROUND_PHOTOS = 512  # under torchrun, each process hands in its results after so many


@dataclass(frozen=True)
class Predictions:
    """What `predict` found and wrote. `capped` names photos that may show more lesions than a model reports."""

    csv: Path
    photos: int
    counts: dict[str, int]
    capped: tuple[str, ...]
    unreadable: tuple[str, ...]

    def table(self) -> "pd.DataFrame":
        """The rows of `detections.csv`."""
        return detections_frame(self.csv)


def predict(
    model: Model | StrPath,
    source: StrPath,
    out: StrPath,
    *,
    min_score: float | None = None,
    tile: int | None = None,
    draw: bool = True,
    device: str = "auto",
) -> Predictions:
    """Find lesions on a photo or in a tree of folders, and write `detections.csv` and drawn photos into `out`.

    Args:
        min_score: overrides the threshold that was chosen on the validation photos.
        tile: for photos that show far more than the training photos did: the side, in pixels, of a square that
            shows about as much as one of those.
    """
    out = Path(out)
    root, paths = _photos(Path(source), out)
    names = {path: path.relative_to(root).as_posix() for path in paths}
    pictures = _picture_paths(names, out) if draw else {}
    model = model if isinstance(model, Model) else load_model(model, device=device)
    threshold, classes = model.threshold(min_score), model.classes

    def finish(path: Path, candidates: Detections) -> tuple[str, Detections]:
        prediction = Prediction(path, candidates.above(threshold), classes)
        if draw:
            write_photo(pictures[path], prediction.draw())
        return names[path], prediction.detections

    rank, processes = process_rank()

    def results() -> Iterator[tuple[str, Detections] | UnreadablePhotoError]:
        if processes == 1:
            yield from model.detect_files(paths, finish, tile=tile)
            return
        for start in range(0, len(paths), _ROUND_PHOTOS * processes):
            part = paths[start : start + _ROUND_PHOTOS * processes]
            shares = gathered(list(model.detect_files(part[rank::processes], finish, tile=tile)))
            yield from (shares[position % processes][position // processes] for position in range(len(part)))

    gathered(None)  # every process has looked at `out` before any writes into it
    make_output_folder(out)
    csv = out / "detections.csv"
    counts: Counter[str] = Counter()
    capped, unreadable = [], []
    with ExitStack() as stack:
        add_rows = stack.enter_context(write_sheet(csv, COLUMNS)) if rank == 0 else lambda _: None
        for result in tracked(results(), len(paths), "Predicting"):
            if isinstance(result, UnreadablePhotoError):
                if len(paths) == 1:
                    raise result
                log.warning("Skipped %s", result)
                unreadable.append(str(result))
                continue
            name, detections = result
            add_rows(detection_rows(name, detections))
            counts.update(detections.labels)
            if detections.capped:
                log.warning("%s: the model reached its limit of boxes, so the count may be low; try --tile", name)
                capped.append(name)
    gathered(None)
    by_class = {name: counts[name] for name in classes}
    return Predictions(csv, len(paths) - len(unreadable), by_class, tuple(capped), tuple(unreadable))


def _photos(source: Path, out: Path) -> tuple[Path, Sequence[Path]]:
    """The folder that names are relative to, and the photos."""
    if not source.exists():
        raise LesionError(f"{source}: no such photo or folder")
    root, paths = (source, list(filter(is_photo, walk_files(source)))) if source.is_dir() else (source.parent, [source])
    if not paths:
        raise LesionError(f"{source}: holds no photos")
    if source.is_dir() and out.exists() and os.path.samefile(source, out):
        raise LesionError(f"{out}: holds the photos themselves, which are never written to; choose another --out")
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        inside = source / out.resolve().relative_to(source.resolve())
        paths = [path for path in paths if not (path.is_relative_to(inside) and is_our_picture(path))]
    return root, paths


def _picture_paths(names: dict[Path, str], out: Path) -> dict[Path, Path]:
    """Where each drawn photo goes: under its own name if that is a JPEG's or a PNG's, else with `.jpg` added."""
    pictures, taken = {}, {name.casefold() for name in names.values()}
    for path, name in names.items():
        if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            while name.casefold() in taken:
                name += ".jpg"
            taken.add(name.casefold())
        pictures[path] = out / name
    if out.is_dir():
        sources = {os.path.realpath(path) for path in names}
        for picture in pictures.values():
            if picture.exists() and (os.path.realpath(picture) in sources or not is_our_picture(picture)):
                raise LesionError(f"{picture}: would be overwritten by a drawn photo; choose an empty folder as --out")
    return pictures
