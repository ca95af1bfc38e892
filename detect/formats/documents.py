"""Parsing XML and JSON, once for all the formats that use them."""

import json
import re
from pathlib import Path
from typing import Any

from lxml import etree

from detect.core.errors import LesionError
from detect.core.text import decoded, read_bytes, read_text

type Element = etree._Element
# It opens no other file, expands no entity, and refuses nesting beyond 256 levels.
_XML_PARSERS = {
    comments: etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, remove_comments=not comments
    )
    for comments in (False, True)
}
_DECLARED_CODE_PAGE = re.compile(rb"""(?i)\s*<\?xml[^>]*encoding=["'](?!utf)([-\w]+)["']""")


def load_xml(path: Path) -> Element:
    return parse_xml(path, read_bytes(path))


def parse_xml(
    path: Path, data: bytes, encoding: str | None = None, *, comments: bool = False
) -> Element:
    # labelImg on Windows wrote the local code page, and editors leave a stale declaration.
    if encoding or (data.isascii() and b"\0" not in data):
        text = data.decode(encoding or "ascii")
    else:
        declared = _DECLARED_CODE_PAGE.match(data)
        text = decoded(path, data, declared[1].decode() if declared else None)
    if text.lstrip().startswith("<?xml"):
        text = text.partition("?>")[2]
    try:
        root = etree.fromstring(text, _XML_PARSERS[comments])
    except etree.XMLSyntaxError as error:
        raise LesionError(f"{path}: broken XML ({error.msg})") from error
    if "<!ENTITY" in text:
        raise LesionError(
            f"{path}: uses XML entities, which are never expanded; write the text out"
        )
    return root


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise LesionError(f"{path}: broken JSON ({error})") from error
    except RecursionError as error:
        raise LesionError(
            f"{path}: broken JSON (nested beyond the limit of about 1,000 levels)"
        ) from error


def first_record(content: Any) -> dict[str, Any]:
    """The first object of a JSON list, which tells formats apart; empty if there is none."""
    return (
        content[0] if isinstance(content, list) and content and isinstance(content[0], dict) else {}
    )
