"""Which photos a run trains on, and which it judges its models on."""

import logging
import math
from dataclasses import replace

from detect.core.dataset import Dataset
from detect.core.errors import counted
from detect.data import duplicates
from detect.data.split import with_training_splits
from detect.training.run_folder import RunRecord

log = logging.getLogger(__name__)

FEW_PHOTOS = 40  # a share of fewer would be missed in training, and be too small to choose by
_MAX_VALIDATION_PHOTOS = 256


def with_splits(dataset: Dataset, hashes: duplicates.Hashes, record: RunRecord) -> Dataset:
    """Splits that the data has are honoured. Of few photos, none is set aside."""
    pool = "train" if "train" in dataset.splits else None
    trainable = sum(photo.split == pool for photo in dataset.photos)
    if record.hold_out == "always" or (record.hold_out != "never" and trainable >= FEW_PHOTOS):
        return with_training_splits(dataset, hashes, record.config.training.seed)
    return dataset.with_photos(
        replace(photo, split="train") if photo.split == pool else photo for photo in dataset.photos
    )


def hashes_by_split(dataset: Dataset, hashes: duplicates.Hashes) -> dict[str, tuple[str, ...]]:
    return {
        split: duplicates.to_text(hashes[[photo.split == split for photo in dataset.photos]])
        for split in dataset.splits
    }


def validation_photos(dataset: Dataset, copies: set[str]) -> Dataset:
    """Up to 256 of `val`, without the `copies` of training photos; failing that, of `train`."""
    photos = [photo for photo in dataset.photos if photo.split == "val"]
    if left_out := sum(photo.name in copies for photo in photos):
        log.warning("Left out of val: %s that the model trains on too", counted(left_out, "photo"))
    photos = [photo for photo in photos if photo.name not in copies]
    if not any(photo.classes for photo in photos):
        log.info("No photo is set aside for validation, so the last model is kept")
        photos = list(dataset.split("train").photos)
    stride = math.ceil(len(photos) / _MAX_VALIDATION_PHOTOS)
    labelled = [photo for photo in photos if photo.classes]
    healthy = [photo for photo in photos if not photo.classes]
    return dataset.with_photos(labelled[::stride] + healthy[::stride])
