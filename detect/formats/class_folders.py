"""Photos in a folder for each class, with no boxes."""

from collections.abc import Sequence
from pathlib import Path

from detect.formats.layout import plain_folders
from detect.formats.raw import RawPhoto, Reading
from detect.images import is_photo


def read(files: Sequence[Path], root: Path) -> Reading:
    """A photo's class is its outermost folder that isn't a split's. One alone makes no classes."""
    photos = [
        RawPhoto(path, str(path), diagnosis=folders[0])
        for path in filter(is_photo, files)
        if (folders := plain_folders(path.relative_to(root).as_posix()))
    ]
    return Reading(photos if len({photo.diagnosis for photo in photos}) > 1 else [])
