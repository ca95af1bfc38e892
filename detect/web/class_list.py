"""A folder's classes: their order and colours, and renaming, merging and removing them."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from detect.core import geometry
from detect.core.classes import ORGANS_BY_NAME, class_key, organs_among
from detect.core.errors import LesionError, counted
from detect.core.text import read_text
from detect.drawing import COLOURS
from detect.formats.voc_editing import EditedBox, Labels
from detect.web.originals import CLASS_LISTS
from detect.web.records import Record
from detect.web.workspace import Sheet, Workspace

UNNAMED = "unnamed"  # the page's class for boxes that are drawn before there is any
_SAME_BOX_IOU = 0.5


class Classes(Record):
    """What is stored of a folder's classes.

    Attributes:
        colours: each class with the number of its colour, in the order of the digit keys.
        renamed: what became of each former class, by its key; None if it was removed.
        undoable: the replacements so far, in words. Each has a `Replacement` on the disk.
    """

    colours: dict[str, int] = {}
    renamed: dict[str, str | None] = {}
    undoable: list[str] = []

    def find(self, name: str) -> str | None:
        return next((known for known in self.colours if class_key(known) == class_key(name)), None)

    def include(self, names: Iterable[str]) -> None:
        keys = set(map(class_key, self.colours)) | {""}
        for name in names:
            if class_key(name) not in keys:
                keys.add(class_key(name))
                taken = set(self.colours.values())
                self.colours[name.strip()] = next(free for free in count() if free not in taken)

    def replace(self, old: str, new: str | None) -> None:
        """A renamed class keeps its place and colour."""
        if new is None or new in self.colours:
            del self.colours[old]
        else:
            self.colours = {new if name == old else name: n for name, n in self.colours.items()}
        self.renamed = {key: new if name == old else name for key, name in self.renamed.items()}
        self.renamed[class_key(old)] = new
        self.renamed.pop(class_key(new or ""), None)


class Replacement(Record):
    """What undoing needs: the classes before, and by photo its flags and its boxes of `old`."""

    old: str = ""
    new: str | None = None
    before: Classes = Classes()
    photos: dict[str, Labels] = {}


class ClassList:
    """The stored classes, then those `offered` by a list or a model, then any others in use.

    Looking stores nothing. The first edit does, and from then on the order is fixed.
    """

    def __init__(self, workspace: Workspace, listed: Path | None = None) -> None:
        self._workspace, self._path = workspace, workspace.records / "classes.json"
        found = (path for name in CLASS_LISTS if (path := workspace.root / name).exists())
        listed = listed or next(found, None)
        self.offered = read_text(listed).splitlines() if listed else []
        self.current()

    def current(self) -> Classes:
        classes = Classes.load(self._path)
        classes.include(name for name in self.offered if class_key(name) not in classes.renamed)
        classes.include(self._workspace.classes_in_use())
        return classes

    def described(self) -> dict[str, Any]:
        classes = self.current()
        organs = organs_among(classes.colours)
        return {
            "classes": [
                {"name": name, "colour": COLOURS[number % len(COLOURS)], "organ": name in organs}
                for name, number in classes.colours.items()
            ],
            "organs": ORGANS_BY_NAME,
            "renamed": classes.renamed,
            "undoable": classes.undoable[-1] if classes.undoable else None,
        }

    def store(self) -> None:
        """Fix the order as it is, before an edit can change it."""
        with self._workspace.turn_to_save():
            if not self._workspace.summaries:
                self._workspace.scan(at_once=True)
            if (classes := self.current()) != Classes.load(self._path):
                classes.save(self._path)

    def add(self, name: str) -> None:
        """The first class of lesions also names the boxes that were drawn without any."""
        with self._workspace.turn_to_save():
            self.store()
            classes = self.current()
            others = set(classes.colours) - {UNNAMED, *organs_among(classes.colours)}
            if UNNAMED in classes.colours and others <= {name}:
                self._relabel(self._sheets_with(UNNAMED), UNNAMED, name)
                classes.colours.pop(name, None)
                classes.include([UNNAMED])
                classes.replace(UNNAMED, name)
            classes.include([name])
            classes.renamed.pop(class_key(name), None)
            classes.save(self._path)

    def replace(self, old: str, new: str | None) -> None:
        """Rename `old` on every photo, merge it into `new`, or remove it with its boxes."""
        with self._workspace.turn_to_save():
            sheets, before = self._sheets_with(old), self.current()
            if (known := before.find(old)) is None:
                raise LesionError(f"There is no class '{old}'")
            old, merges = known, new is not None and before.find(new) not in (None, known)
            new = before.find(new) if new and merges else new
            names = self._workspace.names
            photos = {
                names[key]: Labels(
                    boxes=_boxes_of(sheet, old), verified=sheet.verified, by_model=sheet.by_model
                )
                for key, sheet in sheets.items()
            }
            action = f"merged “{old}” into “{new}”" if merges else f"renamed “{old}” to “{new}”"
            action = action if new else f"removed “{old}”"
            after = before.model_copy(deep=True)
            after.replace(old, new)
            after.undoable.append(f"{action} on {counted(len(sheets), 'photo')}")
            # The way back is stored first, so that a replacement that was cut short has one too.
            Replacement(old=old, new=new, before=before, photos=photos).save(self._journal(after))
            after.save(self._path)
            self._relabel(sheets, old, new)

    def undo(self) -> None:
        """Take back the latest replacement, and keep the edits that were made since."""
        with self._workspace.turn_to_save():
            after = self.current()
            if not (after.undoable and self._journal(after).exists()):
                raise LesionError("No change of classes is left to undo")
            done = Replacement.load(self._journal(after))
            was_renamed = done.new is not None and done.before.find(done.new) in (None, done.old)
            if done.new and was_renamed:
                self._relabel(self._sheets_with(done.new), done.new, done.old)
            for key, name in self._workspace.names.items():
                if name in done.photos and not was_renamed:
                    sheet = self._workspace.read(key)
                    self._workspace.write(key, _restored(sheet, done.photos[name], done.new))
            done.before.include(name for name in after.colours if name != done.new)
            done.before.save(self._path)
            self._journal(after).unlink()

    def _journal(self, classes: Classes) -> Path:
        return self._workspace.records / f"undo-{len(classes.undoable)}.json"

    def _sheets_with(self, name: str) -> dict[str, Sheet]:
        """All are read before any is written, so that a broken file stops the whole change."""
        self._workspace.scan(at_once=True)
        return {
            key: self._workspace.read(key)
            for key, summary in self._workspace.summaries.items()
            if class_key(name) in map(class_key, summary.classes)
        }

    def _relabel(self, sheets: dict[str, Sheet], old: str, new: str | None) -> None:
        for key, sheet in sheets.items():
            for box in _boxes_of(sheet, old):
                box.label = new or box.label
            if new is None:
                sheet.rejected += [box.corners for box in _boxes_of(sheet, old)]
                sheet.boxes = [box for box in sheet.boxes if not _is_of(box, old)]
            self._workspace.write(key, sheet)


def _is_of(box: EditedBox, name: str) -> bool:
    return class_key(box.label) == class_key(name)


def _boxes_of(labels: Labels, name: str) -> list[EditedBox]:
    return [box for box in labels.boxes if _is_of(box, name)]


def _restored(sheet: Sheet, before: Labels, merged_into: str | None) -> Sheet:
    """`sheet` with the boxes of `before` back, or back in their class if they were merged."""
    if merged_into is None:
        if not sheet.is_labelled:
            sheet.verified, sheet.by_model = before.verified, before.by_model
        present = {(box.corners, box.label) for box in sheet.boxes}
        removed = {box.corners for box in before.boxes}
        sheet.boxes += [box for box in before.boxes if (box.corners, box.label) not in present]
        sheet.rejected = [corners for corners in sheet.rejected if corners not in removed]
        return sheet
    merged = _boxes_of(sheet, merged_into)
    corners = np.reshape([box.corners for box in merged], (-1, 4))
    is_free = np.ones(len(merged), bool)
    for box in before.boxes:
        overlaps = np.nan_to_num(geometry.iou(np.array(box.corners), corners)) * is_free
        if overlaps.max(initial=0) >= _SAME_BOX_IOU:
            row = int(overlaps.argmax())
            merged[row].label, is_free[row] = box.label, False
    return sheet
