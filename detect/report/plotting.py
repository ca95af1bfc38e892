"""The style of our figures, and their files."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from detect.core.atomic import write_bytes
from detect.core.results import Claim

_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
)  # Okabe and Ito's
_STYLE: Any = {
    "text.parse_math": False,  # a class may be named $5
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}


@contextmanager
def figure_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def new_axes(height: float = 3.4, width: float = 5) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def line_style(number: int) -> dict[str, Any]:
    lap, colour = divmod(number, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": ("-", "--", ":", "-.")[lap % 4]}


def short(name: str) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= 32 else name[:31] + "…"


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    if names:
        figure.set_figheight(figure.get_figheight() + 0.1 * len(names))
        figure.legend(
            handles, list(map(short, names)), loc="outside lower center", ncols=2, frameon=False
        )


def save_figure(figure: Figure, claim: Claim, name: str) -> bytes:
    """Write it as PDF, SVG and 300 dpi PNG, and return the SVG."""
    for kind in ("pdf", "png", "svg"):
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300)
        figure.set_layout_engine("none")  # laid out once
        write_bytes(claim(f"figures/{name}.{kind}"), buffer.getvalue())
    return buffer.getvalue()
