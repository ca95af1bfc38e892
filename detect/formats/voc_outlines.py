"""The outlines of a VOC file, in a JSON file beside it.

labelImg drops the elements that it doesn't know when it saves, so the XML can't hold them. Each
outline is stored with its box, and goes back to the box that is still there.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detect.core.atomic import write_text
from detect.core.geometry import Size
from detect.core.instances import Boxes
from detect.core.outline import Outline
from detect.formats.documents import load_json
from detect.formats.mask_outlines import outlined_by
from detect.formats.raw import RawBox

SUFFIX = ".outlines.json"


def path_for(xml: Path) -> Path:
    return xml.with_name(xml.stem + SUFFIX)


def text_of(boxes: Boxes, size: Size) -> str:
    outlined = boxes[boxes.outlined]
    instances = [
        {"box": box, "rings": [ring.round(2).ravel().tolist() for ring in outline.rings]}
        for box, outline in zip(outlined.xyxy.round(2).tolist(), outlined.outlines, strict=True)
    ]
    return json.dumps({"size": size, "instances": instances}, separators=(",", ":"))


def write_outlines(xml: Path, boxes: Boxes, size: Size) -> None:
    """Store the outlines of the boxes in `xml`, on a photo of `size`."""
    if boxes.outlined.any():
        write_text(path_for(xml), text_of(boxes, size))
    else:
        path_for(xml).unlink(missing_ok=True)


def with_outlines(
    xml: Path, boxes: Sequence[RawBox], size: tuple[float, float] | None
) -> list[RawBox]:
    """The boxes of `xml`, each with its stored outline unless it was moved off it since."""
    content = load_json(path_for(xml))
    instances = content["instances"]
    stored = Boxes(
        [instance["box"] for instance in instances],
        [""] * len(instances),
        outlines=[Outline(instance["rings"]) for instance in instances],
    )
    stored = stored.rescaled(tuple(content["size"]), size or tuple(content["size"]))
    corners = np.sort(np.reshape([box.corners for box in boxes], (-1, 2, 2)), axis=1)
    # labelImg truncates corners and raises 0 to 1, which would part a small box from its outline.
    margin = np.array([-4, -4, 4, 4])
    present = Boxes(corners.reshape(-1, 4) + margin, [""] * len(boxes))
    matched = outlined_by(present, stored.replace(xyxy=stored.xyxy + margin))
    return [
        box._replace(outline=outline or box.outline)
        for box, outline in zip(boxes, matched.outlines, strict=True)
    ]
