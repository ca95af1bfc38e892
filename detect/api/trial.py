"""`Trial`: what `measure` makes of its records, given the user's plots and reference."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from detect.core.errors import LesionError, counted
from detect.core.paths import StrPath
from detect.core.results import Claim
from detect.formats.field_tables import Design, read_plots, read_reference
from detect.formats.sheet import write_records
from detect.measuring.agreement import Agreement, agreement, paired
from detect.measuring.plots import assessed_photos, audpc_rows, plot_rows, treatment_rows
from detect.measuring.severity import Record
from detect.report.trial_page import PAGE_NAME, TrialReport, write_trial_page

log = logging.getLogger(__name__)
_PLOT_TABLES = ("plots.csv", "treatments.csv", "audpc.csv")
_AGREEMENT_TABLE = "agreement.csv"


@dataclass(frozen=True)
class TrialResults:
    """`training_copies` names the rated photos that the agreement leaves out."""

    page: Path
    agreement: tuple[Agreement, ...]
    training_copies: tuple[str, ...]


class Trial:
    """The user's tables, read at once so that a fault in them stops `measure` before it starts."""

    def __init__(
        self, names: Iterable[str], plots: StrPath | None = None, reference: StrPath | None = None
    ) -> None:
        names = list(names)
        self._inputs = [Path(table).resolve() for table in (plots, reference) if table]
        table = read_plots(Path(plots), names) if plots else None
        self._design = table.design if table else None
        self._cells = table.cells if table else {}
        self._reference = read_reference(Path(reference), names) if reference else {}

    @property
    def rated(self) -> set[str]:
        """The photos that have a reference value."""
        return {name for values in self._reference.values() for name in values}

    @property
    def columns(self) -> list[str]:
        """The keys of `place`."""
        return list(self._design.columns) if self._design else []

    def check_folder(self, out: Path) -> None:
        """Refuse a folder in which a result would replace or remove one of the two tables."""
        for name in ("photos.csv", "leaves.csv", "lesions.csv", *self._tables()):
            if (out / name).resolve() in self._inputs:
                raise LesionError(
                    f"{out / name}: would be overwritten by a result; choose another `out`"
                )

    def reserve(self, claim: Claim) -> None:
        """Claim the results, so that a file in their way stops `measure` before it starts."""
        for name in (PAGE_NAME, *self._tables()):
            claim(name)

    def place(self, photo: Record, leaf: int | None = None) -> Record:
        """The plot table's cells for one of a photo's leaves, or those that all of them share."""
        by_leaf = {} if self._lacks_leaves(photo) else self._cells.get(photo["filename"], {})
        if leaf is None or not by_leaf:
            rows = list(by_leaf.values())
        else:
            rows = [by_leaf[key] for key in (leaf, None) if key in by_leaf][:1]
        cells: Record = dict.fromkeys(self.columns)
        if rows:
            first = rows[0]
            cells |= {
                name: first[name] for name in first if all(row[name] == first[name] for row in rows)
            }
            if self._design and self._design.time == "date" and not first["date"]:
                cells["date"] = photo["taken"].date() if photo.get("taken") else None
        return cells

    def write(
        self,
        photos: Sequence[Record],
        leaves: Sequence[Record],
        claim: Claim,
        *,
        model: str = "",
        trained_on: Collection[str] = (),
        overlays: Mapping[str, Path] | None = None,
    ) -> TrialResults:
        """Write the tables, the figures and the page.

        Args:
            photos: the rows of `photos.csv`.
            leaves: the rows of `leaves.csv`. A photo that has none counts as one leaf.
            model: its name, for the page.
            trained_on: the photos to leave out of the agreement.
            overlays: the picture of each photo, by its name.
        """
        copies = self.rated.intersection(trained_on)
        compared = [photo for photo in photos if photo["filename"] not in copies]
        agreements = [(values, agreement(*values)) for values in paired(compared, self._reference)]
        if agreements:
            write_records(claim(_AGREEMENT_TABLE), [result._asdict() for _, result in agreements])

        notes = list(self._photo_notes(photos, copies))
        plots: list[Record] = []
        areas: list[Record] = []
        treatments: list[Record] = []
        if design := self._design:
            samples = list(self._samples(photos, leaves))
            notes += _sample_notes(samples, design)
            plots = plot_rows([sample for sample in samples if sample["plot"]], design)
            areas = audpc_rows(plots, design)
            treatments = treatment_rows(plots, areas, design)
            for name, rows in zip(_PLOT_TABLES, (plots, treatments, areas), strict=True):
                if rows:
                    write_records(claim(name), rows)
        for note in notes:
            log.warning(note)

        report = TrialReport(
            model=model,
            photos=[photo | self.place(photo) for photo in photos],
            flags={photo["filename"]: flag for photo in photos if (flag := self._flag(photo))},
            overlays=overlays or {},
            notes=notes,
            design=design,
            plots=plots,
            areas=areas if len({plot[design.time] for plot in plots if design}) > 1 else [],
            treatments=treatments,
            agreements=agreements,
        )
        return TrialResults(
            page=write_trial_page(report, claim),
            agreement=tuple(result for _, result in agreements),
            training_copies=tuple(sorted(copies)),
        )

    def _tables(self) -> list[str]:
        return [*_PLOT_TABLES * bool(self._design), *[_AGREEMENT_TABLE] * bool(self._reference)]

    def _listed_leaves(self, photo: Record) -> int:
        return max(filter(None, self._cells.get(photo["filename"], ())), default=0)

    def _lacks_leaves(self, photo: Record) -> bool:
        """If so, two leaves may have been taken for one, and the numbers after them are off."""
        return self._listed_leaves(photo) > max(photo.get("leaves") or 0, 1)

    def _samples(self, photos: Sequence[Record], leaves: Sequence[Record]) -> Iterator[Record]:
        """Each leaf's record, with its cells of the plot table."""
        leaves_of = defaultdict(list)
        for leaf in leaves:
            leaves_of[leaf["filename"]].append(leaf)
        assessed = {photo["filename"] for photo in assessed_photos(photos)}
        for photo in photos:
            no_count = {} if photo["filename"] in assessed else {"lesions": None}
            for leaf in leaves_of[photo["filename"]] or [photo]:
                yield leaf | no_count | self.place(photo, leaf.get("leaf"))

    def _flag(self, photo: Record) -> str:
        reasons = [photo.get("note")]
        if photo.get("unfamiliar") and not any(reasons):
            reasons.append("unlike the photos that the model was trained on")
        listed, found = self._listed_leaves(photo), photo.get("leaves") or 0
        if listed and listed != found:
            fate = ", so it is in no plot" if self._lacks_leaves(photo) else ""
            reasons.append(f"the table numbers {listed} leaves and the photo has {found}{fate}")
        return "; ".join(filter(None, reasons))

    def _photo_notes(self, photos: Sequence[Record], copies: Collection[str]) -> Iterator[str]:
        rated = self.rated
        assessed = {photo["filename"] for photo in assessed_photos(photos)}
        yield from _note(
            "In no mean, for want of a leaf that the model knows",
            (photo for photo in photos if photo["filename"] not in assessed),
        )
        yield from _note(
            "In the means, though unlike the model's training photos; check their overlays",
            (
                photo
                for photo in photos
                if photo["filename"] in assessed and photo.get("unfamiliar")
            ),
        )
        yield from _note(
            "With other leaves than the table of plots numbers",
            (
                photo
                for photo in photos
                if self._listed_leaves(photo) not in (0, photo.get("leaves"))
            ),
        )
        yield from _note(
            "Without a value in the reference",
            (photo for photo in photos if rated and photo["filename"] not in rated),
        )
        yield from _note(
            "Left out of the agreement, as copies of training photos",
            (photo for photo in photos if photo["filename"] in copies),
        )


def _sample_notes(samples: Sequence[Record], design: Design) -> Iterator[str]:
    yield from _note("In no plot", (sample for sample in samples if not sample["plot"]))
    placed = [sample for sample in samples if sample["plot"]]
    if any(sample[design.time] is not None for sample in placed):
        undated = (sample for sample in placed if sample[design.time] is None)
        yield from _note("Without a date, and outside AUDPC", undated)


def _note(fate: str, records: Iterable[Record]) -> Iterator[str]:
    if names := list(dict.fromkeys(record["filename"] for record in records)):
        yield f"{fate}: {counted(len(names), 'photo')}, such as {names[0]}"
