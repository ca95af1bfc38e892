"""`measure`."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from detect.api.measure_sources import LesionSource, lesion_source
from detect.api.sources import PhotoBatch, Photos
from detect.api.trial import Trial
from detect.core.dataset import Dataset
from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.paths import StrPath
from detect.core.results import Results, results_in
from detect.formats.sheet import read_frame_of_ours, write_records, write_sheet
from detect.images import read_photo, write_photo
from detect.measuring.agreement import Agreement
from detect.measuring.plots import assessed_photos
from detect.measuring.severity import Measurement, Record
from detect.measuring.tables import Tables
from detect.report import notebook
from detect.report.overlay import draw_overlay

if TYPE_CHECKING:
    import pandas as pd

_TEXT_COLUMNS = ("filename", "class", "plot", "treatment", "rater", "note")


@dataclass(frozen=True)
class Measurements:
    """What `measure` wrote. A notebook shows it as the table of photos, and overlays.

    Attributes:
        lesions: their number, on the `photos_counted` that give one.
        mean_percent: the mean percent of leaf area diseased, over `photos_in_mean` photos.
        without_percent: the photos that have none.
        unfamiliar: the photos that are unlike the model's training photos.
        training_copies: the rated photos that `agreement` leaves out.
        page: the report.
    """

    folder: Path
    photos: int
    lesions: int
    photos_counted: int
    mean_percent: float | None
    photos_in_mean: int
    without_percent: tuple[str, ...]
    agreement: tuple[Agreement, ...]
    unreadable: tuple[str, ...]
    unfamiliar: tuple[str, ...]
    training_copies: tuple[str, ...]
    page: Path
    overlays: Mapping[str, Path] = field(repr=False)

    def table(self, name: str = "photos") -> "pd.DataFrame":
        """`photos`, `leaves` or `lesions`; or a table of the plots or of the agreement."""
        if not (path := self.folder / f"{name}.csv").is_file():
            written = ", ".join(sorted(table.stem for table in self.folder.glob("*.csv")))
            raise LesionError(f"no table '{name}'; there are: {written}")
        return read_frame_of_ours(path, _TEXT_COLUMNS)

    def overlay(self, filename: str) -> Image.Image:
        """The picture of what was measured on a photo of the tables."""
        if filename not in self.overlays:
            raise LesionError(f"{filename}: has no overlay; it needs `draw`, and a measured photo")
        return Image.fromarray(read_photo(self.overlays[filename])[0])

    def _repr_html_(self) -> str:
        table = self.table().dropna(axis="columns", how="all")
        shown = table.head(notebook.MOST_ROWS).astype(object).where(table.notna(), None)
        names = list(self.overlays)[: notebook.MOST_PICTURES]
        pictures = notebook.gallery(((name, self.overlay(name)) for name in names), self.photos)
        return notebook.table_html(list(table), shown.to_numpy().tolist(), len(table)) + pictures


class _Rows(NamedTuple):
    photo: Record
    leaves: list[Record]
    lesions: list[Record]


def measure(
    model: Detector | Dataset | StrPath,
    source: Photos,
    out: StrPath | None = None,
    *,
    pixels_per_mm: float | None = None,
    plots: StrPath | None = None,
    reference: StrPath | None = None,
    keep_copies: bool = False,
    min_score: float | None = None,
    tile: int | None = None,
    flip_averaging: int | None = None,
    draw: bool = True,
    device: str = "auto",
) -> Measurements:
    """Count lesions and measure diseased leaf area, for each photo, leaf and lesion.

    Args:
        model: a model, or labels that take its place.
        source: a photo, a tree of folders, or a list of photos.
        out: the folder for tables, overlays and the report. Without it they last as long as the
            result does.
        pixels_per_mm: the scale of all photos, in place of each one's printed marker.
        plots: a table of filename, plot, treatment and date, for incidence, severity and AUDPC.
        reference: a table of filename and raters' percent_leaf_area or lesions, for Lin's
            concordance.
        keep_copies: compare with the reference also on photos that the model was trained on.
        flip_averaging: 1, 2 or 4 passes over flipped photos, in place of the model's own number.
    """
    if pixels_per_mm is not None and not 1e-6 < pixels_per_mm < float("inf"):
        raise LesionError(f"`pixels_per_mm` must be above 0, not {pixels_per_mm:g}")
    batch = PhotoBatch(source, None if out is None else Path(out))
    trial = Trial(batch.names.values(), plots, reference)
    lesions_from = lesion_source(
        model, min_score=min_score, tile=tile, flip_averaging=flip_averaging, device=device
    )
    tables = Tables(lesions_from.classes, pixels_per_mm)
    if out is not None:
        return _measure_into(Path(out), lesions_from, batch, trial, tables, draw, keep_copies)
    scratch = Path(tempfile.mkdtemp(prefix="lesion-measure-"))
    try:
        result = _measure_into(scratch, lesions_from, batch, trial, tables, draw, keep_copies)
    except BaseException:
        shutil.rmtree(scratch)
        raise
    weakref.finalize(result, shutil.rmtree, scratch, ignore_errors=True)
    return result


def _measure_into(
    folder: Path,
    lesions_from: LesionSource,
    batch: PhotoBatch,
    trial: Trial,
    tables: Tables,
    draw: bool,
    keep_copies: bool,
) -> Measurements:
    trial.check_folder(folder)
    with results_in(folder, "measurements") as claim:
        for name in ("photos.csv", "leaves.csv", "lesions.csv"):
            claim(name)
        trial.reserve(claim)
        pictures = batch.picture_paths(claim) if draw else {}

        def rows_of(path: Path, measurement: Measurement) -> _Rows:
            if draw:
                write_photo(pictures[path], draw_overlay(measurement, tables.classes))
            name = batch.names[path]
            photo = tables.photo(name, measurement)
            leaves = tables.leaves(name, measurement)
            return _Rows(
                photo=photo | trial.place(photo),
                leaves=[leaf | trial.place(photo, leaf["leaf"]) for leaf in leaves],
                lesions=tables.lesions(name, measurement),
            )

        results = batch.readable(lesions_from.measure_each(batch.paths, rows_of), "Measuring")
        photos, leaves = _write_tables(results, tables, trial.columns, claim)
        measured = {photo["filename"] for photo in photos}
        overlays = {
            batch.names[path]: picture
            for path, picture in pictures.items()
            if batch.names[path] in measured
        }
        rated = set() if keep_copies else trial.rated & measured
        trained_on = lesions_from.trained_on(
            [path for path, name in batch.names.items() if name in rated]
        )
        written = trial.write(
            photos,
            leaves,
            claim,
            model=lesions_from.name,
            trained_on={batch.names[path] for path in trained_on},
            overlays=overlays,
        )

    def names_where(is_wanted: Callable[[Record], object]) -> tuple[str, ...]:
        return tuple(photo["filename"] for photo in photos if is_wanted(photo))

    percents = [photo["percent_leaf_area"] for photo in assessed_photos(photos)]
    percents = [percent for percent in percents if percent is not None]
    return Measurements(
        folder=folder,
        photos=len(photos),
        lesions=sum(photo["lesions"] or 0 for photo in photos),
        photos_counted=sum(photo["lesions"] is not None for photo in photos),
        mean_percent=fmean(percents) if percents else None,
        photos_in_mean=len(percents),
        without_percent=names_where(lambda photo: photo["percent_leaf_area"] is None),
        agreement=written.agreement,
        unreadable=tuple(batch.unreadable),
        unfamiliar=names_where(lambda photo: photo["unfamiliar"]),
        training_copies=written.training_copies,
        page=written.page,
        overlays=overlays,
    )


def _write_tables(
    results: Iterator[_Rows], tables: Tables, plot_columns: Sequence[str], claim: Results
) -> tuple[list[Record], list[Record]]:
    """The rows of the photos and of the leaves. Those of lesions are written and forgotten."""
    photos, leaves = [], []
    with (
        write_sheet(claim("leaves.csv"), [*tables.columns("leaves"), *plot_columns]) as add_leaves,
        write_sheet(claim("lesions.csv"), tables.columns("lesions")) as add_lesions,
    ):
        for rows in results:
            add_leaves(list(leaf.values()) for leaf in rows.leaves)
            add_lesions(list(lesion.values()) for lesion in rows.lesions)
            photos.append(rows.photo)
            leaves += rows.leaves
        write_records(claim("photos.csv"), photos)
    return photos, leaves
