"""Writing a dataset in another format."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from detect.core import geometry
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, counted
from detect.formats import coco, table, voc, yolo
from detect.formats.layout import copy_photos

FOLDER_WRITERS: dict[str, Callable[[Dataset, Path], object]] = {
    "voc": voc.write,
    "yolo": yolo.write,
    "coco": coco.write,
    "csv": table.write,
    "folders": copy_photos,
}
FILE_WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    "coco": coco.write_file,
    "csv": table.write_file,
}


def require_writable(dataset: Dataset, format: str) -> None:
    if format not in FOLDER_WRITERS:
        raise LesionError(f"can't write '{format}'; choose from: voc, csv, yolo, coco")
    if format != "folders":
        dataset.require_boxes()
    elif dataset.format != "folders":
        raise LesionError("class folders can't hold boxes; choose from: voc, csv, yolo, coco")


def losses(dataset: Dataset, format: str, *, one_file: bool) -> list[str]:
    """What `format` can't hold of this dataset."""
    boxes = [photo.boxes for photo in dataset.photos]
    difficult, crowd = (
        sum(int(getattr(own, flag).sum()) for own in boxes) for flag in ("difficult", "crowd")
    )
    areas = sum(
        int((~np.isclose(own.areas, geometry.area(own.xyxy), rtol=0.01)).sum())
        for own in boxes
        if own
    )
    by_model = sum(photo.by_model for photo in dataset.photos)
    lost = {
        f"the mark of a model's labels on {counted(by_model, 'photo')}": by_model
        and format != "voc",
        f"the 'difficult' flag of {counted(difficult, 'box')}": difficult and format != "voc",
        f"the 'crowd' flag of {counted(crowd, 'box')}": crowd and format != "coco",
        f"the mask area of {counted(areas, 'box')}": areas and format != "coco",
        f"the splits ({', '.join(dataset.splits)}); a folder as OUT keeps them": one_file
        and dataset.splits,
        f"{counted(len(dataset.unlabelled), 'photo')} without labels": dataset.unlabelled,
    }
    notes = [f"Not held by {format}: {what}" for what, applies in lost.items() if applies]
    if dataset.format in ("labelme", "labelme-xml", "cvat", "label-studio", "via", "masks"):
        notes.append("Outlines and turned shapes are kept as their enclosing boxes only")
    return notes
