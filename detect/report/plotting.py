"""The style of our figures, and their files."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from detect.core.atomic import write_bytes
from detect.core.results import Claim

# Okabe and Ito's, which colour-blind readers can tell apart
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_INCHES = 0.17
_HALF_WIDTH, _FULL_WIDTH = 22, 44  # letters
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


def wrapped(name: str, width: int = _HALF_WIDTH) -> str:
    """A name in full, on as many lines as it needs."""
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return textwrap.fill(printable, width)


def rows_height(names: Sequence[str]) -> float:
    """The inches that a row for each of these `wrapped` names takes."""
    lines = max((wrapped(name).count("\n") + 1 for name in names), default=1)
    return len(names) * (lines + 1) * _LINE_INCHES


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Below the figure, which grows to hold every name in full."""
    if not names:
        return
    labels = [wrapped(name, _FULL_WIDTH) for name in names]
    for columns in (2, 1):
        legend = figure.legend(
            handles, labels, loc="outside lower center", ncols=columns, frameon=False
        )
        width, height = (side / figure.dpi for side in legend.get_window_extent().size)
        if columns == 1 or width < figure.get_figwidth() - 0.2:
            break
        legend.remove()
    figure.set_size_inches(max(figure.get_figwidth(), width + 0.2), figure.get_figheight() + height)


def save_figure(figure: Figure, claim: Claim, name: str) -> bytes:
    """Write it as PDF, SVG and 300 dpi PNG, and return the SVG."""
    for kind in ("pdf", "png", "svg"):
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=300)
        figure.set_layout_engine("none")  # laid out once
        write_bytes(claim(f"figures/{name}.{kind}"), buffer.getvalue())
    return buffer.getvalue()
