"""Results as a notebook shows them. Users' text stays text."""

import io
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

from detect.report.pages import data_address

MOST_ROWS, MOST_PICTURES = 20, 6
_SIDE, _THUMBNAIL_SIDE = 1024, 384


def png_of(picture: Image.Image) -> bytes:
    _shrunk(picture, _SIDE).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def picture_html(picture: Image.Image) -> str:
    return f'<img src="{data_address(_shrunk(picture, _SIDE))}" style="max-width: 100%" alt="">'


def gallery(pictures: Iterable[tuple[str, Image.Image]], total: int) -> str:
    """Small `pictures` with their captions, side by side, out of `total`."""
    figures = [
        '<figure style="display: inline-block; margin: 4px">'
        f'<img src="{data_address(_shrunk(picture, _THUMBNAIL_SIDE))}" alt="">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, picture in pictures
    ]
    return "".join(figures) + _remainder(len(figures), total, "pictures")


def table_html(header: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> str:
    """The first of `rows`, out of `total`."""
    shown = rows[:MOST_ROWS]
    lines = [_line("th", header), *(_line("td", row) for row in shown)]
    return f"<table>{''.join(lines)}</table>" + _remainder(len(shown), total, "rows")


def _line(tag: str, cells: Sequence[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"


def _remainder(shown: int, total: int, things: str) -> str:
    return paragraph(f"{shown:,} of {total:,} {things}") if 0 < shown < total else ""


def _shrunk(picture: Image.Image, side: int) -> Image.Image:
    picture.thumbnail((side, side))
    return picture
