"""`load_dataset`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from detect.core.dataset import EXPECTED_LABELS, Dataset
from detect.core.errors import LesionError, counted, listing
from detect.core.machine import collector_paused
from detect.core.paths import StrPath
from detect.formats import class_folders, mask_outlines, masks, voc
from detect.formats.assemble import Assembler
from detect.formats.finding import DatasetFiles, find_files
from detect.formats.messages import grouped
from detect.formats.raw import BoxFrame, Origin, RawPhoto, Reading
from detect.formats.recognise import FORMATS, completeness, read_formats

__all__ = ["FORMATS", "load_dataset"]
log = logging.getLogger(__name__)


@collector_paused()
def load_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    unlabelled_healthy: bool = False,
    unreviewed: bool = False,
    box_frame: BoxFrame | None = None,
    mask_classes: Mapping[str, str] | None = None,
    organs: Sequence[str] = (),
    need_photos: bool | None = True,
    strict: bool = True,
) -> Dataset:
    """Read the labels in a folder, or in one label file, and pair them with their photos.

    Args:
        format: one of `FORMATS`, to read only that of several in a folder.
        unlabelled_healthy: take photos without any label as healthy, rather than leave them out.
        unreviewed: take a model's pre-labels that nobody has reviewed, rather than leave them out.
        box_frame: how boxes were drawn on photos whose label gives a sideways size, where the
            files can't tell.
        mask_classes: the class of each mask value (`"2"`), of each colour (`"#ff0000"`), or of
            `"all"` others but 0.
        organs: classes that are parts of the plant and no lesions, as `leaf` and `fruit` are.
        need_photos: False loads labels without their photos, which is enough to score a
            detections file. None allows that only if there are no photos at all.
        strict: False keeps faults in the dataset's `faults`, and logs nothing, rather than raise.
    """
    target = Path(os.path.abspath(path))
    if not target.exists():
        raise LesionError(f"{path}: no such file or folder")
    if format is not None and format not in FORMATS:
        raise LesionError(f"unknown format '{format}'; choose from: {', '.join(FORMATS)}")
    files = find_files(target)
    organs = (organs,) if isinstance(organs, str) else tuple(organs)
    assembler = partial(
        Assembler,
        root=files.root,
        unlabelled_healthy=unlabelled_healthy,
        unreviewed=unreviewed,
        box_frame=box_frame,
        need_photos=bool(files.images) if need_photos is None else need_photos,
    )
    named_values = {str(value): name for value, name in (mask_classes or {}).items()}
    dataset = _Loader(files, assembler, format, named_values, organs).dataset()
    if dataset is None:
        raise LesionError(f"{path}: no labels found. Expected {EXPECTED_LABELS}")
    dataset = replace(dataset, named_organs=organs)
    if strict:
        _require_usable(dataset, path)
        log.info("%s: %s", path, dataset.summary())
        skipped = [f"Skipped {message}" for message in dataset.unreadable]
        for note in [*(group.text for group in grouped(dataset.notes)), *skipped]:
            log.warning("%s", note)
    return dataset


def _require_usable(dataset: Dataset, path: StrPath) -> None:
    if len(dataset.faults) == 1:
        raise LesionError(dataset.faults[0])
    if dataset.faults:
        raise LesionError(listing(f"{len(dataset.faults)} faults in the labels:", dataset.faults))
    if not dataset.photos:
        causes = [*dataset.unreadable, *dataset.notes]
        raise LesionError(listing(f"{path}: no usable photo", causes))


@dataclass
class _Loader:
    """Chooses among the formats in a folder, and lays pre-labels under it and edits over it."""

    files: DatasetFiles
    assembler: Callable[..., Assembler]
    format: str | None
    mask_classes: Mapping[str, str]
    organs: Sequence[str]

    def dataset(self) -> Dataset | None:
        """None if there are no labels."""
        files, edits = self.files, Reading() if self.format else self._edits()
        edited = {raw.source for raw in edits.photos}
        labels = [file for file in files.labels if file not in edited] if edited else files.labels
        found = self._read_boxes(labels)
        name = max(found, key=lambda name: completeness(found[name]), default=None)

        boxes_beside_masks = None
        if self._wants_masks or not (found or self.format or files.is_one_file):
            boxes_beside_masks = self._assembled(name, found[name]) if name else None
            found = self._read_masks(files.images if files.is_one_file else labels)
            name = next(iter(found), None)
        reading = found[name] if name else Reading()
        takes_outlines = bool(name and files.masks and not self.format and not reading.has_outlines)

        self._add_other_formats(reading, name, found)
        name = self._add_prelabels(reading, name)
        name = self._add_edits(reading, name, edits)
        if not name and self.format in (None, "folders") and not self._wants_masks:
            name, reading = "folders", class_folders.read(labels, files.root)
        if not (name and (reading.photos or reading.faults)):
            return None
        dataset = self._assembled(name, reading)
        if boxes_beside_masks:
            only_those = files.is_one_file
            return mask_outlines.with_splits(dataset, boxes_beside_masks, only_those=only_those)
        return self._outlined(dataset) if takes_outlines and name != "masks" else dataset

    @property
    def _wants_masks(self) -> bool:
        return self.format == "masks" or (not self.format and bool(self.mask_classes))

    def _read_boxes(self, labels: Sequence[Path]) -> dict[str, Reading]:
        only = "yolo" if self.files.data_yaml else None if self._wants_masks else self.format
        found = self._read(labels, only)
        rows = found.get("csv", Reading()).photos
        if rows and rows[0].origin == Origin.DETECTIONS and not self.files.is_one_file:
            del found["csv"]
        return found

    def _assembled(self, name: str, reading: Reading) -> Dataset:
        # Box labels may be of photos in a folder that is only named like one of masks.
        images = self.files.photos or ([] if name == "masks" else self.files.images)
        return self.assembler(photo_files=images, format=name, reading=reading).dataset()

    def _read(self, files: Sequence[Path], only: str | None) -> dict[str, Reading]:
        return self._reviewed(read_formats(files, only, self.files.data_yaml))

    def _read_masks(self, files: Sequence[Path]) -> dict[str, Reading]:
        reading = masks.read(files, self.files.masks, self.mask_classes, self.organs)
        reading.split_lists = voc.image_sets(files, for_masks=True) if reading.photos else []
        return self._reviewed({"masks": reading}) if reading.photos or reading.faults else {}

    def _reviewed(self, readings: dict[str, Reading]) -> dict[str, Reading]:
        if self.files.manifests:
            for reading in readings.values():
                for raw in reading.photos:
                    self.files.manifests.apply(raw)
        return readings

    def _add_other_formats(
        self, reading: Reading, name: str | None, found: Mapping[str, Reading]
    ) -> None:
        """Their unreviewed photos are counted, and the rest is only named."""
        unread = []
        for other_name, other in found.items():
            if other_name != name:
                reading.photos += (raw for raw in other.photos if raw.by_model)
                if reviewed := sum(not raw.by_model for raw in other.photos):
                    unread.append(f"{other_name} ({counted(reviewed, 'photo')})")
        if unread:
            reading.notes.append(
                f"Read the {name} labels, and not those in {', '.join(unread)}; `format` chooses"
            )

    def _add_prelabels(self, reading: Reading, name: str | None) -> str | None:
        """Returns the format's name, which is the pre-labels' if there are no other labels."""
        for files in self.files.prelabels:
            found = self._read([*files, *self.files.photos], self.format)
            if self.format in (None, "masks"):
                found |= self._read_masks(files)
            for other_name, other in found.items():
                name = name or other_name
                for raw in other.photos:
                    raw.origin = Origin.PRELABELS
                reading.extend(other)
        return name

    def _add_edits(self, reading: Reading, name: str | None, edits: Reading) -> str | None:
        reading.extend(edits)
        if name and edits.photos:
            corrected = counted(len(edits.photos), "photo")
            reading.notes.append(f"The annotator's VOC files hold the labels of {corrected}")
        return name or ("voc" if edits.photos or edits.faults else None)

    def _edits(self) -> Reading:
        folders = self.files.edited_folders
        saved = [path for folder in folders for path in sorted(folder.glob("[!.]*.xml"))]
        reading = self._read(saved, "voc").get("voc", Reading())
        for aside in (path for folder in folders for path in folder.glob(".*.xml.removed")):
            if not (xml := aside.with_name(aside.stem[1:])).exists():
                reading.photos.append(RawPhoto(xml, "", sidecar=True, removed=True))
        for raw in reading.photos:
            raw.origin = Origin.EDITS
        return reading

    def _outlined(self, dataset: Dataset) -> Dataset:
        """`dataset` with outlines from the masks beside its boxes, if those can be understood."""
        files = self.files.images if self.files.is_one_file else self.files.labels
        try:
            reading = masks.read(files, self.files.masks, organs=self.organs, beside_boxes=True)
        except masks.UnnamedValuesError:
            log.info("%s: for outlines, name its masks' values with `mask_classes`", dataset.root)
            return dataset
        return mask_outlines.with_outlines(dataset, self._assembled("masks", reading))
