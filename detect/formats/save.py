"""Writing a dataset in another format."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, counted
from detect.core.instances import Boxes
from detect.formats import coco, labelme, mask_writing, table, voc, yolo
from detect.formats.layout import copy_photos

FOLDER_WRITERS: dict[str, Callable[[Dataset, Path], object]] = {
    "voc": voc.write,
    "yolo": yolo.write,
    "coco": coco.write,
    "csv": table.write,
    "labelme": labelme.write,
    "masks": mask_writing.write,
    "folders": copy_photos,
}
FILE_WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    "coco": coco.write_file,
    "csv": table.write_file,
}
_CHOICES = ", ".join(name for name in FOLDER_WRITERS if name != "folders")
_HOLD_CROWDS = ("coco", "labelme")


def require_writable(dataset: Dataset, format: str) -> None:
    if format not in FOLDER_WRITERS:
        raise LesionError(f"can't write '{format}'; choose from: {_CHOICES}")
    if format != "folders":
        dataset.require_boxes()
    elif dataset.format != "folders":
        raise LesionError(f"class folders can't hold boxes; choose from: {_CHOICES}")


def fitting_format(dataset: Dataset) -> str:
    """The dataset's own format if we write it and it holds the outlines; else one that does."""
    if dataset.format in FOLDER_WRITERS and not (dataset.format == "csv" and dataset.has_outlines):
        return dataset.format
    return "voc"


def as_held_by(dataset: Dataset, format: str) -> Dataset:
    """Without the ignored regions that `format` would turn into lesions."""
    if format in _HOLD_CROWDS:
        return dataset
    return dataset.with_photos(
        replace(photo, boxes=photo.boxes[~photo.boxes.crowd]) if photo.boxes.crowd.any() else photo
        for photo in dataset.photos
    )


def losses(dataset: Dataset, format: str, *, one_file: bool) -> list[str]:
    """What `format` can't hold of this dataset."""
    boxes = Boxes.concatenate([photo.boxes for photo in dataset.photos])
    outlined = boxes.outlined
    has_mask_area = ~np.isclose(boxes.areas, geometry.area(boxes.xyxy), rtol=0.01) & ~outlined
    lost = [
        ("the 'difficult' flag of {}", boxes.difficult, format not in ("voc", "labelme")),
        ("the 'crowd' flag of {}, left out", boxes.crowd, format not in _HOLD_CROWDS),
        ("the mask area of {}", has_mask_area, format != "coco"),
        ("the outline of {}", outlined, format == "csv"),
        ("that {} had no outline; each is filled", ~outlined & ~boxes.crowd, format == "masks"),
    ]
    notes = [
        text.format(counted(int(rows.sum()), "box"))
        for text, rows, applies in lost
        if applies and rows.any()
    ]
    if one_file and dataset.splits:
        notes.append(f"the splits ({', '.join(dataset.splits)}); a folder as OUT keeps them")
    if dataset.unlabelled:
        notes.append(f"{counted(len(dataset.unlabelled), 'photo')} without labels")
    return [f"Not held by {format}: {note}" for note in notes]
