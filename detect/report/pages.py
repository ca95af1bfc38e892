"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from detect.core.atomic import write_bytes


def write_page(path: Path, template: str, **values: Any) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("detect.report", "."), autoescape=True
    )
    page = environment.get_template(template).render(**values)
    write_bytes(path, page.encode(errors="backslashreplace"))


def data_address(picture: Image.Image | bytes) -> str:
    """A photo, or the bytes of an SVG, as the `src` of an image."""
    if isinstance(picture, bytes):
        return "data:image/svg+xml;base64," + base64.b64encode(picture).decode()
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
