"""A comparison as one page, with tables and figures for a manuscript."""

import math

from detect.core.errors import counted
from detect.core.results import Claim
from detect.formats.sheet import write_records
from detect.metrics.bootstrap import RESAMPLES
from detect.metrics.comparison import Comparison
from detect.metrics.outcomes import KINDS
from detect.metrics.scores import FIGURE_NAMES
from detect.report.comparison_figures import comparison_figures
from detect.report.comparison_photos import photo_lists, worst_photos
from detect.report.comparison_tables import TABLES
from detect.report.files import confusion_names
from detect.report.pages import data_address, write_page
from detect.report.plotting import figure_style, save_figure
from detect.report.text import as_typed


def write_comparison(comparison: Comparison, claim: Claim) -> None:
    tables = {name: list(records(comparison)) for name, records in TABLES.items()}
    for name, records in tables.items():
        write_records(claim(f"{name}.csv"), records)
    with figure_style():
        figures = {
            name: data_address(save_figure(figure, claim, name))
            for name, figure in comparison_figures(comparison)
        }
    page = claim("report.html")
    write_page(
        page,
        "report.html",
        comparison=comparison,
        tables=tables,
        figures=figures,
        names=FIGURE_NAMES,
        kinds=KINDS,
        resamples=RESAMPLES,
        cell=_cell,
        as_typed=as_typed,
        counted=counted,
        confusion_names=confusion_names,
        worst=[worst_photos(comparison.dataset, entry) for entry in comparison.entries],
        photo_lists=photo_lists(comparison, page.parent),
    )


def _cell(value: object, decimals: int = 3) -> str:
    if isinstance(value, float):
        return "–" if math.isnan(value) else f"{value:.{decimals}f}"
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
