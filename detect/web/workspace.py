"""The photos that the annotator shows, and each one's label file."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from detect.core.classes import class_key
from detect.core.errors import LesionError, WriteError
from detect.core.folders import walk_files
from detect.core.text import read_text
from detect.formats import voc
from detect.formats.documents import load_xml
from detect.formats.layout import sidecar_name
from detect.formats.pairing import PHOTO_FOLDER, AmbiguousPhotoError, PhotoIndex, is_mask
from detect.formats.voc_editing import Labels, read_labels, write_labels
from detect.images import is_photo

log = logging.getLogger(__name__)


class Workspace:
    """Photos go by their number. `labels` is labelImg's save folder; without one, new files go where the others are."""

    def __init__(self, root: Path, labels: Path | None, classes: Path | None) -> None:
        if not root.is_dir():
            raise LesionError(f"{root}: not a folder of photos")
        self.root = root = Path(os.path.abspath(root))
        files = list(walk_files(root))
        self.photos = [path for path in files if is_photo(path) and not is_mask(path)]
        if not self.photos:
            raise LesionError(f"{root}: holds no photos")
        self.names = ["/".join(path.parts[len(root.parts) :]) for path in self.photos]
        if labels is None and PHOTO_FOLDER.fullmatch(root.name):
            labels = next(
                filter(Path.is_dir, map(root.with_name, ("Annotations", "annotations"))), None
            )
        self._folder = labels and Path(os.path.abspath(labels))
        sources = (
            files
            if self._folder is None
            else walk_files(self._folder)
            if self._folder.is_dir()
            else []
        )
        self._stems = Counter(os.path.splitext(name)[0].casefold() for name in self.names)
        self._files = self._paired([path for path in sources if path.suffix.lower() == ".xml"])
        self._homes = self._label_folders()
        if not self._files and (
            others := [own for own in files if own.suffix.lower() in (".txt", ".csv", ".json")]
        ):
            log.warning(
                "Only VOC XML is shown. If %s holds labels, first run: lesion convert --to voc",
                others[0],
            )
        listed = classes or next(
            (
                own
                for own in (root / "classes.txt", root / "predefined_classes.txt")
                if own.exists()
            ),
            None,
        )
        self._classes = (
            {class_key(name): name.strip() for name in read_text(listed).splitlines()}
            if listed
            else {}
        )
        self._states: dict[int, tuple[int, str]] = {}
        self._saving = threading.Lock()

    @property
    def classes(self) -> list[str]:
        return [name for name in list(self._classes.values()) if name]

    def label_file(self, number: int) -> Path:
        if known := self._files.get(photo := self.photos[number]):
            return known
        mirrored = self._folder and self._folder / photo.parent.relative_to(self.root)
        has_namesake = self._stems[os.path.splitext(self.names[number])[0].casefold()] > 1
        return (self._homes.get(photo.parent) or mirrored or photo.parent) / sidecar_name(
            photo, ".xml", has_namesake
        )

    def read(self, number: int) -> Labels:
        return read_labels(self.photos[number], self.label_file(number))

    def write(self, number: int, labels: Labels) -> str:
        with self._turn_to_save():
            return write_labels(self.photos[number], self.label_file(number), labels)

    def states(self) -> list[str]:
        """Of each photo: unlabelled, model, healthy, boxed, verified or broken. It also learns the classes in use."""
        return [self._state(number) for number in range(len(self.photos))]

    def _state(self, number: int) -> str:
        try:
            changed = (path := self.label_file(number)).stat().st_mtime_ns
            if self._states.get(number, (None,))[0] != changed:
                root = load_xml(path)
                names = [(own.text or "").strip() for own in root.iterfind("object/name")]
                for name in names:
                    self._classes.setdefault(class_key(name), name)
                state = (
                    "verified" if root.get("verified") == "yes" else "boxed" if names else "healthy"
                )
                self._states[number] = changed, "model" if voc.is_model_labelled(root) else state
        except FileNotFoundError:
            return "unlabelled"
        except (LesionError, OSError):
            return "broken"
        return self._states[number][1]

    @contextmanager
    def _turn_to_save(self) -> Iterator[None]:
        """No other thread or annotator may come between comparing a file's version and replacing it."""
        home = self._folder or self.root
        try:
            home.mkdir(parents=True, exist_ok=True)
            with self._saving, filelock.FileLock(home / ".lesion-annotate.lock", timeout=10):
                yield
        except OSError as error:
            raise WriteError(home, error, "; --labels saves elsewhere") from error

    def _label_folders(self) -> dict[Path, Path]:
        """Where each folder's photos have their labels; not where those of two folders could get one name."""
        homes = {photo.parent: file.parent for photo, file in self._files.items()}
        shared = {home for home, count in Counter(homes.values()).items() if count > 1}
        names_recur = len({stem.rpartition("/")[2] for stem in self._stems}) < len(self._stems)
        return {
            folder: home
            for folder, home in homes.items()
            if not (names_recur and home in shared | {self._folder})
        }

    def _paired(self, files: Sequence[Path]) -> dict[Path, Path]:
        """As the dataset reader pairs them. A file is opened only where its own name doesn't settle its photo."""
        by_stem = {
            os.path.splitext(photo)[0]: photo
            for photo, name in zip(self.photos, self.names, strict=True)
            if self._stems[os.path.splitext(name)[0].casefold()] == 1
        }
        paired = {
            photo: file for file in files if (photo := by_stem.get(os.path.splitext(file)[0]))
        }
        beside = set(paired.values())
        index = PhotoIndex(self.photos if len(beside) < len(files) else [])
        for file in files:
            if file in beside:
                continue
            photo = None
            place = self.root / file.relative_to(self._folder) if self._folder else file
            with suppress(AmbiguousPhotoError):
                photo = index.find_sidecar(place, "")
            with suppress(AmbiguousPhotoError, LesionError):
                photo = photo or index.find_sidecar(
                    place, load_xml(file).findtext("filename", "").strip()
                )
            if photo:
                paired.setdefault(photo, file)
        return paired
