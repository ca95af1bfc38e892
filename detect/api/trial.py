"""`Trial`: what `measure` makes of its records, given the user's plots and reference."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from detect.core.errors import LesionError, counted
from detect.core.paths import StrPath
from detect.core.results import Claim
from detect.formats.field_tables import Visit, read_plots, read_reference
from detect.formats.sheet import write_records
from detect.measuring.agreement import Agreement, agreement, paired
from detect.measuring.plots import audpc_rows, plot_rows
from detect.measuring.severity import Record

log = logging.getLogger(__name__)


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
        self._visits = read_plots(Path(plots), names) if plots else None
        self._reference = read_reference(Path(reference), names) if reference else {}

    @property
    def rated(self) -> set[str]:
        """The photos that have a reference value."""
        return {name for values in self._reference.values() for name in values}

    @property
    def columns(self) -> list[str]:
        """The keys of `place`."""
        return [] if self._visits is None else list(Visit._fields)

    def place(self, photo: Record, leaf: int | None = None) -> Record:
        """The plot table's cells for a photo, or for one of its leaves."""
        visit = self._visit(photo)
        return visit._asdict() if visit else dict.fromkeys(self.columns)

    def check_folder(self, out: Path) -> None:
        """Refuse a folder in which a result would replace one of the user's tables."""
        for name in ("photos", "leaves", "lesions", "plots", "treatments", "audpc", "agreement"):
            if (result := out / f"{name}.csv").resolve() in self._inputs:
                raise LesionError(f"{result}: a result would overwrite it; choose another `out`")

    def reserve(self, claim: Claim) -> None:
        """Claim the page, so that a file in its way stops `measure` before it starts."""
        claim("report.html")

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
        """Write the tables, the figures and the page."""
        from detect.report.field_figures import write_agreement_figure, write_progress_figure

        leaves_of = defaultdict(list)
        for leaf in leaves:
            leaves_of[leaf["filename"]].append(leaf)
        plots = plot_rows(
            (visit, leaf)
            for photo in photos
            if (visit := self._visit(photo)) and photo["lesions"] is not None
            for leaf in leaves_of[photo["filename"]] or [photo]
        )
        if plots:
            write_records(claim("plots.csv"), plots)
        if areas := audpc_rows(plots):
            write_records(claim("audpc.csv"), areas)
            write_progress_figure(plots, claim)
        copies = tuple(sorted(self.rated.intersection(trained_on)))
        if copies:
            log.warning("The agreement leaves out %s", counted(len(copies), "training photo"))
        unseen = [photo for photo in photos if photo["filename"] not in trained_on]
        pairs = [(agreement(*pair), *pair[2:]) for pair in paired(unseen, self._reference)]
        if pairs:
            write_records(claim("agreement.csv"), [pair[0]._asdict() for pair in pairs])
        for name in {pair[0].measure for pair in pairs}:
            write_agreement_figure([pair for pair in pairs if pair[0].measure == name], claim)
        return TrialResults(claim("report.html"), tuple(pair[0] for pair in pairs), copies)

    def _visit(self, photo: Record) -> Visit | None:
        visit = (self._visits or {}).get(photo["filename"])
        taken = photo.get("taken")
        return visit and visit._replace(date=visit.date or (taken and taken.date()))
