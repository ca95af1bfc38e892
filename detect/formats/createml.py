"""Apple's CreateML JSON, as labelImg and Roboflow write it."""

from pathlib import Path
from typing import Any

from detect.formats.documents import first_record
from detect.formats.raw import RawBox, RawPhoto, Reading, label, number, split_in_name
from detect.formats.shapes import corners_from_centre


def recognises(content: Any) -> bool:
    keys = first_record(content).keys()
    return (
        bool(keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"})
        and "annotator" not in keys
    )


def read_document(path: Path, content: Any, reading: Reading) -> None:
    for record in content:
        name = record.get("image") or record["imagefilename"]
        alone = len(content) == 1  # labelImg keeps a file beside each photo
        photo = RawPhoto(
            path, name, sidecar=alone, split=None if alone else split_in_name(path.stem)
        )
        reading.photos.append(photo)
        for position, annotation in enumerate(
            record.get("annotations") or record.get("annotation") or [], 1
        ):
            place = f"{name}, box {position}"
            with reading.collecting(path, place):
                values = (
                    number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height")
                )
                photo.boxes.append(
                    RawBox(corners_from_centre(*values), label(annotation["label"]), place)
                )
