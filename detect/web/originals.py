"""Labels in other formats than VOC, which the annotator shows but never writes."""

import os
from collections.abc import Sequence
from pathlib import Path

from detect.core.dataset import Photo, split_named
from detect.core.errors import LesionError, counted
from detect.formats import voc_outlines
from detect.formats.load import load_dataset
from detect.formats.pairing import PHOTO_FOLDER

CLASS_LISTS = ("classes.txt", "predefined_classes.txt")
_LABEL_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".yaml", ".yml")
_LABEL_FOLDERS = ("labels", "annotations", "Annotations")


class Originals:
    """The labelled `photos` of a dataset by their paths, and `notes` on it for the user."""

    def __init__(self, folder: Path | None = None) -> None:
        self.photos: dict[Path, Photo] = {}
        self.notes: list[str] = []
        if folder is None:
            return
        try:
            dataset = load_dataset(folder, strict=False, unreviewed=True)
        except LesionError:  # its tables and texts are no labels
            return
        if dataset.format == "voc" or dataset.has_diagnoses:
            return
        self.photos = {photo.path: photo for photo in dataset.photos}
        if self.photos:
            self.notes.append(
                f"The {dataset.format} labels are left as they are; "
                "each photo that you edit gets a VOC file, which then counts."
            )
        if faults := dataset.faults:
            self.notes.append(f"{counted(len(faults), 'fault')} in these labels: {faults[0]}")


def may_hold_labels(path: Path) -> bool:
    name = path.name.lower()
    is_ours = name.endswith(voc_outlines.SUFFIX) or name in CLASS_LISTS
    return name.endswith(_LABEL_SUFFIXES) and not is_ours


def dataset_around(root: Path) -> Path | None:
    """The dataset's folder, if `root` is only its `images` or its `images/train`."""
    photos = root.parent if split_named(root.name) else root
    if not (PHOTO_FOLDER.fullmatch(photos.name) and os.access(photos.parent, os.R_OK)):
        return None
    beside: Sequence[Path] = list(photos.parent.iterdir())
    has_labels = any(path.name in _LABEL_FOLDERS for path in beside)
    # A folder of the user's own, such as Pictures, has all sorts of things beside it.
    is_plain = photos.name.lower() == "images" and any(map(may_hold_labels, beside))
    return photos.parent if has_labels or is_plain else None
