"""A model's detections as label files, for people to correct in labelImg or CVAT."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from detect.core.atomic import write_bytes, write_text
from detect.core.dataset import Photo
from detect.core.errors import LesionError, counted
from detect.core.instances import Boxes, Detections
from detect.core.text import read_text
from detect.formats import voc, yolo
from detect.formats.layout import sidecar_name
from detect.images import read_frame

_NOTICE = "MODEL-LABELLED.md"


class Prelabels:
    """Writes into `folder`, and passes over each photo that has a label file there or beside it."""

    def __init__(
        self, format: str, folder: Path, classes: Sequence[str], names: Mapping[Path, str]
    ) -> None:
        if format not in ("voc", "yolo"):
            raise LesionError(f"can't write pre-labels as '{format}'; choose voc or yolo")
        self.suffix = ".xml" if format == "voc" else ".txt"
        self.folder, self.classes, self.names, self.written, self.passed = (
            folder,
            classes,
            names,
            0,
            0,
        )
        self.stems = Counter(
            str(PurePosixPath(name).with_suffix("")).casefold() for name in names.values()
        )
        self.class_list = folder / "classes.txt"
        if format == "yolo" and self.class_list.exists():
            listed = read_text(self.class_list).splitlines()
            if listed[: len(classes)] != list(classes):
                raise LesionError(
                    f"{self.class_list}: lists other classes than the model's; choose another --out"
                )

    def add(self, path: Path, detections: Detections) -> None:
        name = PurePosixPath(self.names[path])
        has_namesake = (
            self.stems[str(name.with_suffix("")).casefold()] > 1 or name.stem.lower() == "classes"
        )
        target = self.folder / name.parent / sidecar_name(path, self.suffix, has_namesake)
        if any(
            own.exists() for own in (target, path.with_suffix(".xml"), path.with_suffix(".txt"))
        ):
            self.passed += 1
            return
        if not self.written:
            write_text(
                self.folder / _NOTICE,
                f"{voc.MODEL_MARK}. Check each box before you train or score on it.\n",
            )
        # labelImg holds whole pixels.
        boxes = Boxes(
            detections.xyxy.round() if self.suffix == ".xml" else detections.xyxy, detections.labels
        )
        photo = Photo(str(name), path, read_frame(path).size, boxes, by_model=True)
        if self.suffix == ".xml":
            write_bytes(target, voc.serialised(voc.annotation(photo, name)))
        else:
            if not (
                class_list := target.with_name("classes.txt")
            ).exists():  # labelImg looks beside each label file
                write_text(class_list, "".join(f"{own}\n" for own in self.classes))
            write_text(target, yolo.label_lines(photo, self.classes))
        self.written += 1

    def summary(self) -> str:
        passed = f"; {counted(self.passed, 'photo')} already had labels" if self.passed else ""
        return f"Pre-labels for {counted(self.written, 'photo')} in {self.folder}{passed}"
