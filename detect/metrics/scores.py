"""`Scores`: what the evaluations of detectors and of classifiers share."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from detect.core.errors import counted
from detect.core.geometry import Ints

if TYPE_CHECKING:
    import pandas as pd

FIGURE_NAMES = {
    "ap50": "AP50",
    "ap": "AP",
    "mask_ap50": "Mask AP50",
    "mask_ap": "Mask AP",
    "pixel_dice": "Pixel Dice",
    "accuracy": "Accuracy",
    "f1": "Macro F1",
}


@dataclass(frozen=True, kw_only=True)
class Scores(ABC):
    """One model on one set of photos.

    Attributes:
        training_copies: how many photos were left out as copies of training photos.
        confusion: counts by true class and predicted class; for a detector, with background last.
    """

    split: str
    photos: int
    training_copies: int = 0
    classes: tuple[Any, ...] = field(repr=False)
    confusion: Ints = field(repr=False)
    notes: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()

    @abstractmethod
    def headline(self) -> dict[str, float]:
        """The figures that get intervals, the main one first. `FIGURE_NAMES` has their titles."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The other columns of a comparison."""

    def scored_on(self) -> str:
        which = "all the data" if self.split == "all" else f"the {self.split} split"
        return f"Scored on {which}: {counted(self.photos, 'photo')}"

    def per_class(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [_applicable(asdict(row)) for row in self.classes]
        return pd.DataFrame(rows, columns=None if rows else ["name"]).set_index("name")

    def to_dict(self) -> dict[str, Any]:
        """Everything but the match table, ready for JSON: NaN becomes None."""
        names = (entry.name for entry in fields(self) if entry.name != "match_table")
        content = {name: getattr(self, name) for name in names}
        content["classes"] = [_for_json(asdict(row)) for row in self.classes]
        content["confusion"] = self.confusion.tolist()
        return _for_json(content)

    def _repr_html_(self) -> str:
        import pandas as pd

        headline = pd.DataFrame([self.headline()], index=[""]).rename(columns=FIGURE_NAMES)
        return notebook_html(self.scored_on(), [headline, self.per_class()], self.notes)


def notebook_html(title: str, tables: Iterable["pd.DataFrame"], notes: Iterable[str]) -> str:
    return "\n".join(
        [
            f"<p>{html.escape(title)}</p>",
            *(table.to_html(float_format="{:.3f}".format, na_rep="–") for table in tables),
            *(f"<p><i>{html.escape(note)}</i></p>" for note in notes),
        ]
    )


def _applicable(content: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in content.items() if value is not None}


def _for_json(content: Mapping[str, Any]) -> dict[str, Any]:
    """Without the figures that don't apply, and with None for those that had nothing to rest on."""
    return {
        key: None if isinstance(value, float) and math.isnan(value) else value
        for key, value in _applicable(content).items()
    }
