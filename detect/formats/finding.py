"""The files that belong to a dataset."""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, filterfalse
from operator import not_
from pathlib import Path

from detect.core.folders import walk_files
from detect.formats import review, voc
from detect.formats.pairing import PHOTO_FOLDER, is_mask, masks_among
from detect.formats.raw import split_of_folder
from detect.images import is_our_picture, is_photo

_YAML = (".yaml", ".yml")


@dataclass(frozen=True, kw_only=True)
class DatasetFiles:
    """What a folder or a label file leads to. Pictures that we drew are never among them.

    Attributes:
        root: the folder below which the photos are named.
        labels: where the user's labels may be. For a folder this has the images too.
        images: photos and masks.
        prelabels: the files of each folder of pre-labels.
        edited_folders: those whose XML files are the annotator's corrections.
    """

    root: Path
    labels: list[Path]
    images: list[Path]
    masks: dict[Path, Path]
    prelabels: list[list[Path]]
    edited_folders: list[Path]
    manifests: review.Manifests
    data_yaml: Path | None
    is_one_file: bool

    @cached_property
    def photos(self) -> list[Path]:
        return [image for image in self.images if image not in self.masks]


def find_files(target: Path) -> DatasetFiles:
    is_folder = target.is_dir()
    root = target if is_folder else target.parent
    outputs: list[Path] = []
    files = list(walk_files(root, outputs.append))
    for folder in (output / "labels" for output in outputs):
        if is_folder and (folder / review.NOTICE).exists():
            files += walk_files(folder)
    are_images = list(map(is_photo, files))
    images = list(filterfalse(is_our_picture, compress(files, are_images)))
    files = list(compress(files, map(not_, are_images)))
    ours = [file for file in files if file.name in (review.MANIFEST, review.NOTICE)]
    manifest_files = [file for file in ours if file.name == review.MANIFEST]
    manifests = review.Manifests([*manifest_files, *_manifests_above(root)])

    prelabel_folders = [file.parent for file in ours if file.name == review.NOTICE]
    prelabelled = manifests.photos_for(root)
    if all(map(is_mask, images)) and not prelabelled and (beside := _photos_beside(root)):
        images, root = images + beside, root.parent
    if outside := [photo for photo in prelabelled if not photo.is_relative_to(root)]:
        inside = [image for image in images if not is_mask(image)]
        root = _common_folder([*inside, *outside]) or root
        images += outside

    data_yaml = target if not is_folder and target.suffix.lower() in _YAML else None
    labels, prelabels = [*files, *images], []
    if data_yaml:
        labels = [file for file in labels if file == target or file.suffix.lower() not in _YAML]
    elif not is_folder:
        labels = [target]
    for folder in prelabel_folders if is_folder else ():
        if folder != target:
            prelabels.append([file for file in labels if file.is_relative_to(folder)])
            labels = [file for file in labels if not file.is_relative_to(folder)]
    folders = dict.fromkeys(str(file).rpartition(os.sep)[0] for file in (*files, *images))
    return DatasetFiles(
        root=root,
        labels=labels,
        images=images,
        masks=masks_among(images),
        prelabels=prelabels,
        edited_folders=[Path(name) for name in folders if Path(name, voc.EDITS_MARK).exists()],
        manifests=manifests,
        data_yaml=data_yaml,
        is_one_file=not (is_folder or data_yaml),
    )


def _manifests_above(folder: Path) -> list[Path]:
    """One plot's or one split's labels may be given alone."""
    return [path for above in folder.parents if os.path.isfile(path := above / review.MANIFEST)]


def _common_folder(paths: list[Path]) -> Path | None:
    try:
        return Path(os.path.commonpath([path.parent for path in paths]))
    except ValueError:  # on Windows, they may lie on different drives
        return None


def _photos_beside(folder: Path) -> list[Path]:
    """The photos of a folder that holds labels only, such as `annotations` beside `images`."""
    if folder == folder.parent or not os.access(folder.parent, os.R_OK):
        return []
    siblings = [
        path
        for path in sorted(folder.parent.iterdir())
        if PHOTO_FOLDER.fullmatch(path.name) or split_of_folder(path.name)
    ]
    nested = [
        file
        for sibling in siblings
        if sibling.is_dir() and sibling != folder
        for file in walk_files(sibling)
    ]
    candidates = [*sorted(folder.parent.glob("[!.]*")), *nested]
    return [file for file in candidates if is_photo(file) and not is_our_picture(file)]
