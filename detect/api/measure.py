"""`measure`."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from detect.api.sources import PhotoBatch
from detect.core.errors import LesionError, counted
from detect.core.instances import Detections
from detect.core.paths import StrPath
from detect.core.results import Claim, results_in
from detect.formats.field_tables import Visit, read_plots, read_reference
from detect.formats.sheet import read_frame_of_ours, write_records, write_sheet
from detect.images import write_photo
from detect.inference.loading import AnyModel, as_detector
from detect.inference.measuring import measured
from detect.measuring.agreement import Agreement, agreement, paired
from detect.measuring.plots import audpc_rows, plot_rows
from detect.measuring.severity import Record, Tables
from detect.report.overlay import draw_overlay

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
_TABLES = ("photos", "leaves", "lesions", "plots", "audpc", "agreement")


@dataclass(frozen=True)
class Measurements:
    """What `measure` wrote. `mean_percent` is over the photos that have one; `without_percent` names the others."""

    folder: Path
    photos: int
    lesions: int
    mean_percent: float | None
    without_percent: tuple[str, ...]
    agreement: tuple[Agreement, ...]
    unreadable: tuple[str, ...]

    def table(self, name: str = "photos") -> "pd.DataFrame":
        """`photos`, `leaves` or `lesions`; with plots also `plots` and `audpc`; with a reference `agreement`."""
        texts = ("filename", "class", "plot", "treatment", "rater", "note")
        return read_frame_of_ours(self.folder / f"{name}.csv", texts)


def measure(
    model: AnyModel | StrPath,
    source: StrPath,
    out: StrPath,
    *,
    pixels_per_mm: float | None = None,
    plots: StrPath | None = None,
    reference: StrPath | None = None,
    min_score: float | None = None,
    tile: int | None = None,
    draw: bool = True,
    device: str = "auto",
) -> Measurements:
    """Count lesions and measure diseased leaf area, into `photos.csv`, `leaves.csv`, `lesions.csv` and overlays.

    Args:
        pixels_per_mm: the photos' scale, for areas in mm².
        plots: a table of filename, plot, treatment and date, for incidence, severity and AUDPC by plot.
        reference: a table of filename and raters' or masks' percent_leaf_area or lesions, for Lin's concordance.
    """
    if pixels_per_mm is not None and not 1e-6 < pixels_per_mm < math.inf:
        raise LesionError(f"the scale must be above 0, not {pixels_per_mm:g}")
    batch, out = PhotoBatch(Path(source), Path(out)), Path(out)
    for table in filter(None, (plots, reference)):
        if any(Path(table).resolve() == (out / f"{name}.csv").resolve() for name in _TABLES):
            raise LesionError(f"{table}: would be overwritten by a result; choose another --out")
    visits = read_plots(Path(plots), batch.names.values()) if plots else None
    rated = read_reference(Path(reference), batch.names.values()) if reference else {}
    pictures = batch.picture_paths() if draw else {}
    detector = as_detector(model, device)
    threshold, tables = detector.threshold(min_score), Tables(detector.classes, pixels_per_mm)

    def finish(
        path: Path, candidates: Detections
    ) -> tuple[Detections, Record, list[Record], list[Record]]:
        name, found = batch.names[path], candidates.above(threshold)
        pixels, own, record = measured(detector, tables, path, name, found, tile)
        if draw:
            write_photo(pictures[path], draw_overlay(pixels, own, detector.classes, record))
        return found, record, tables.leaves(name, own), tables.lesions(name, own)

    photos, sampled = [], []
    with results_in(out, "measurements") as claim:
        photos_csv, leaves_csv, lesions_csv = (
            claim(f"{name}.csv") for name in ("photos", "leaves", "lesions")
        )
        with (
            write_sheet(leaves_csv, tables.columns("leaves")) as add_leaves,
            write_sheet(lesions_csv, tables.columns("lesions")) as add_lesions,
        ):
            for found, record, leaves, lesions in batch.readable(
                detector.run_files(batch.paths, finish, tile=tile), "Measuring"
            ):
                batch.note_cap(record["filename"], found)
                add_leaves(list(own.values()) for own in leaves)
                add_lesions(list(own.values()) for own in lesions)
                if visits is not None:
                    if visit := visits.get(record["filename"]):
                        visit = visit._replace(
                            date=visit.date or (record["taken"] and record["taken"].date())
                        )
                        sampled += [(visit, leaf) for leaf in leaves or [record]]
                    record |= visit._asdict() if visit else dict.fromkeys(Visit._fields)
                photos.append(record)
            if not photos:
                raise LesionError(f"None of the photos can be read. {batch.unreadable[0]}")
            write_records(photos_csv, photos)
        if visits is not None:
            _write_plots(photos, plot_rows(sampled), claim)
        agreements = _write_agreement(photos, rated, claim) if rated else ()
    percents = [own["percent_leaf_area"] for own in photos if own["percent_leaf_area"] is not None]
    return Measurements(
        out,
        len(photos),
        sum(own["lesions"] for own in photos),
        sum(percents) / len(percents) if percents else None,
        tuple(own["filename"] for own in photos if own["percent_leaf_area"] is None),
        agreements,
        tuple(batch.unreadable),
    )


def _write_plots(photos: Sequence[Record], plots: Sequence[Record], claim: Claim) -> None:
    from detect.report.field_figures import write_progress_figure

    for column, fate in (("plot", "in no plot"), ("date", "without a date, and outside AUDPC")):
        if lacking := [
            own["filename"]
            for own in photos
            if not own[column] and (column == "plot" or own["plot"])
        ]:
            log.warning("%s %s, such as %s", counted(len(lacking), "photo"), fate, lacking[0])
    if plots:
        write_records(claim("plots.csv"), plots)
    if areas := audpc_rows(plots):
        write_records(claim("audpc.csv"), areas)
        write_progress_figure(plots, claim)


def _write_agreement(
    photos: Sequence[Record], reference: Mapping[tuple[str, str], Mapping[str, float]], claim: Claim
) -> tuple[Agreement, ...]:
    from detect.report.field_figures import write_agreement_figure

    if unrated := [
        own["filename"]
        for own in photos
        if not any(own["filename"] in values for values in reference.values())
    ]:
        log.warning(
            "The reference has no value for %s, such as %s",
            counted(len(unrated), "photo"),
            unrated[0],
        )
    pairs = [(agreement(*own), own[2], own[3]) for own in paired(photos, reference)]
    if pairs:
        write_records(claim("agreement.csv"), [own._asdict() for own, _, _ in pairs])
    for name in {own.measure for own, _, _ in pairs}:
        write_agreement_figure([pair for pair in pairs if pair[0].measure == name], claim)
    return tuple(own for own, _, _ in pairs)
