"""Roboflow's "YOLO v3 Keras" and "YOLO v4 PyTorch": `_annotations.txt` and `_classes.txt`."""

import re
from collections.abc import Sequence
from pathlib import Path

from detect.core.text import read_text
from detect.formats.raw import RawBox, RawPhoto, Reading
from detect.formats.shapes import enclosing

_BOX = re.compile(r"\s+((?:-?[\d.]+,){4})(\d+)(?=\s|$)")


def read(files: Sequence[Path]) -> Reading:
    reading = Reading()
    for path in files:
        if path.name == "_annotations.txt":
            with reading.collecting(path):
                _read_file(path, reading)
    return reading


def _read_file(path: Path, reading: Reading) -> None:
    names = read_text(path.with_name("_classes.txt")).splitlines()
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        photo, place = RawPhoto(path, _BOX.sub("", line).strip()), f"line {line_number}"
        reading.photos.append(photo)
        for corners, class_id in _BOX.findall(line):
            if int(class_id) >= len(names):
                raise ValueError(f"{place}: class {class_id} is not in _classes.txt")
            photo.boxes.append(
                RawBox(enclosing(corners.split(",")[:4]), names[int(class_id)], place)
            )
