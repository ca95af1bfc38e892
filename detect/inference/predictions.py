"""`Predictions`: what `predict` returns."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detect.core.errors import LesionError, counted
from detect.formats.sheet import read_frame_of_ours
from detect.inference.base import attempt
from detect.report import notebook
from detect.tasks import Task

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions:
    """What `predict` found and wrote.

    Iterating gives each photo's `Prediction`, or a classifier's `Classification`; so does indexing
    by position or by the table's `filename`.

    Attributes:
        csv: the table's file, if there was an output folder.
        photos: how many photos or frames were read.
        counts: lesions by class, without organs; or for a classifier, photos.
        capped: the photos that may show more lesions than the model reports.
        video: the drawn video.
        csv_text: the table, where it has no file.
    """

    csv: Path | None
    photos: int
    counts: dict[str, int]
    capped: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    task: Task[Any] = field(repr=False)
    video: Path | None = None
    by_name: Mapping[str, Any] = field(default_factory=dict, repr=False)
    csv_text: str = field(default="", repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.by_name.values())

    def __getitem__(self, photo: int | str) -> Any:
        return self.by_name[photo] if isinstance(photo, str) else list(self)[photo]

    def table(self) -> "pd.DataFrame":
        """The rows of the CSV."""
        source: Any = self.csv or io.StringIO(self.csv_text)
        return read_frame_of_ours(source, texts=("filename", "class"))

    def headline(self, unit: str = "photo") -> str:
        """Such as "12 lesions on 3 photos"."""
        return self.task.headline(self.counts, counted(self.photos, unit))

    def _repr_html_(self) -> str:
        table = self.table()
        first_rows = table.head(notebook.MOST_ROWS).astype(object).fillna("").to_numpy().tolist()
        html = notebook.paragraph(self.headline("frame" if "frame" in table else "photo"))
        html += notebook.table_html(list(table.columns), first_rows, len(table))
        first_photos = islice(self.by_name.items(), notebook.MOST_PICTURES)
        drawn = ((name, attempt(prediction.draw)) for name, prediction in first_photos)
        pictures = ((name, image) for name, image in drawn if not isinstance(image, LesionError))
        return html + notebook.gallery(pictures, len(self.by_name))
