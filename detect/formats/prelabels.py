"""A model's detections as label files, for people to review."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from detect.core.atomic import atomic_path, write_text
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError, WriteError, counted
from detect.core.instances import Boxes, Detections
from detect.core.results import Results
from detect.core.text import read_text
from detect.formats import labelme, mask_writing, masks, review, voc, voc_outlines, yolo
from detect.formats.layout import LabelFiles, sidecar_name
from detect.formats.save import FILE_WRITERS
from detect.images import file_of, read_frame

FORMATS = ("voc", "yolo", "coco", "csv", "labelme", "masks")
_SHARED_FILES = {"coco": "annotations.json", "csv": "labels.csv"}
_CLASS_LIST = "classes.txt"
_NOTICE_TEXT = f"""{voc.MODEL_MARK}.

These labels neither train nor score until they are reviewed. A photo's file is reviewed once it
is saved again. In a CSV or COCO file, edit one of the photo's boxes, or delete its
`{review.FIELD}` value. Keep {review.MANIFEST} here: it leads back to the photos.
"""


class Prelabels:
    """Writes into `folder`, and passes over each photo that someone has labelled or reviewed.

    Args:
        classes: the model's, as far as they are known.
        names: each photo's name.
    """

    def __init__(
        self, format: str, folder: Path, classes: Sequence[str], names: Mapping[Path, str]
    ) -> None:
        if format not in FORMATS:
            raise LesionError(
                f"can't write pre-labels as '{format}'; choose from: {', '.join(FORMATS)}"
            )
        self.format, self.folder, self.names = format, folder, names
        self.written = self.passed = 0
        self._claim = Results(folder)
        self._stems = Counter(_stem_key(name) for name in names.values())
        self._shared_photos: list[Photo] = []
        self._class_lists: dict[str, int] = {}  # how many classes each one names
        # Earlier label files number the classes by the earlier list, so that only grows.
        self._classes = list(dict.fromkeys([*self._listed_classes(), *classes]))
        if format in _SHARED_FILES:
            self._claim(_SHARED_FILES[format])

    def add(self, path: Path, detections: Detections) -> None:
        if file_of(path) != path:  # no labelling tool opens a file's later pages
            return
        name = PurePosixPath(self.names[path])
        self._classes += [
            label for label in dict.fromkeys(detections.labels) if label not in self._classes
        ]
        # labelImg holds whole pixels.
        corners = detections.xyxy.round() if self.format == "voc" else detections.xyxy
        boxes = Boxes(corners, detections.labels, outlines=detections.outlines)
        photo = Photo(str(name), path, read_frame(path).size, boxes, by_model=True)
        files = {} if self.format in _SHARED_FILES else self._files(photo, name)
        suffixes = (".xml", ".txt", ".json") if self.format == "labelme" else (".xml", ".txt")
        beside = (path.with_suffix(suffix) for suffix in suffixes)
        if any(map(Path.exists, beside)) or any(self._claim.is_users(str(file)) for file in files):
            self.passed += 1
            return
        if not files:
            self._shared_photos.append(photo)
            self._record(photo, review.Entry(file=_SHARED_FILES[self.format], name=photo.name))
        else:
            first, content = next(iter(files.items()))
            # Before the file, so that no kill leaves one that passes for reviewed.
            self._record(photo, review.Entry(file=str(first), digest=review.file_digest(content)))
            self._write_class_lists(first)
            for file, content in files.items():
                with atomic_path(self._claim(str(file)), durable=False) as temporary:
                    temporary.write_bytes(content)
        self.written += 1

    def finish(self) -> str:
        """Write what is still due, and say what was written."""
        if self._shared_photos:
            dataset = Dataset(self.folder, tuple(self._classes), tuple(self._shared_photos))
            FILE_WRITERS[self.format](dataset, self._claim(_SHARED_FILES[self.format]))
        self._claim.close()
        passed = f"; {counted(self.passed, 'photo')} already had labels" if self.passed else ""
        return f"Pre-labels for {counted(self.written, 'photo')} in {self.folder}{passed}"

    def _files(self, photo: Photo, name: PurePosixPath) -> LabelFiles:
        has_namesake = self._stems[_stem_key(photo.name)] > 1 or name.stem.lower() == "classes"

        def sidecar(suffix: str) -> PurePosixPath:
            return name.with_name(sidecar_name(photo.path, suffix, has_namesake))

        if self.format == "voc":
            stale_outlines = voc_outlines.path_for(self.folder / sidecar(".xml")).exists()
            return voc.label_files(photo, name, sidecar(".xml"), always_outlines=stale_outlines)
        if self.format == "yolo":
            polygons = bool(photo.boxes.outlined.any())
            return {sidecar(".txt"): yolo.label_lines(photo, self._classes, polygons).encode()}
        if self.format == "labelme":
            image_path = _paths_to(photo.path, self.folder / name.parent)[0]
            return {sidecar(".json"): labelme.document(photo, image_path, self._classes)}
        return mask_writing.label_files(photo, sidecar(".png"), self._classes)

    def _record(self, photo: Photo, entry: review.Entry) -> None:
        if not self.written and not (self.folder / review.NOTICE).exists():
            write_text(self.folder / review.NOTICE, _NOTICE_TEXT)
        manifest = self.folder / review.MANIFEST
        try:
            with open(manifest, "a", encoding="ascii") as file:
                file.write(entry._replace(photo=_paths_to(photo.path, self.folder)).line())
        except OSError as error:
            raise WriteError(manifest, error) from error

    def _listed_classes(self) -> list[str]:
        if self.format == "yolo" and (self.folder / _CLASS_LIST).exists():
            return read_text(self.folder / _CLASS_LIST).strip().splitlines()
        if self.format == "masks" and (self.folder / masks.LEGEND).exists():
            return [name for name, _ in masks.read_labelmap(self.folder / masks.LEGEND)[1:]]
        return []

    def _write_class_lists(self, label_file: PurePosixPath) -> None:
        if self.format == "yolo":  # labelImg looks beside each label file
            names = [_CLASS_LIST, str(label_file.with_name(_CLASS_LIST))]
            text = "".join(f"{name}\n" for name in self._classes)
        elif self.format == "masks":
            names, text = [masks.LEGEND], mask_writing.legend(self._classes)
        else:
            return
        for name in names:
            if self._class_lists.get(name) != len(self._classes):
                self._class_lists[name] = len(self._classes)
                path = self.folder / name
                if not (path.exists() and read_text(path).splitlines() == text.splitlines()):
                    write_text(self._claim(name), text)


def _stem_key(name: str) -> str:
    return str(PurePosixPath(name).with_suffix("")).casefold()


def _paths_to(photo: Path, folder: Path) -> tuple[str, ...]:
    """The path from `folder`, which holds when both are moved, and the absolute one."""
    absolute = Path(os.path.abspath(photo)).as_posix()
    with suppress(ValueError):  # on Windows, they may lie on different drives
        return Path(os.path.relpath(photo, folder)).as_posix(), absolute
    return (absolute,)
