"""The earlier model that a run starts from, and what the run inherits from it."""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detect.batches.plan import BoxStatistics
from detect.config import DEFAULT_CLASSIFIER, DEFAULT_CONFIG, Config, load_config
from detect.config.architectures import FasterRCNNSettings
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError
from detect.core.paths import packaged_folder
from detect.images import read_photo, size_of
from detect.inference.loading import as_detector, open_model_file
from detect.inference.scoring import run_on_dataset
from detect.model_file import ModelFile, ModelInfo, find_model, shipped_models
from detect.training.few_photos import ENOUGH_PHOTOS
from detect.training.run_folder import RunRecord

log = logging.getLogger(__name__)

_TEACHER, DISTILLED = "lesions", "distilled/resnet34-cbam.safetensors"
_TRIAL_PHOTOS, _LEAST_TRIAL_AP50 = 32, 0.1
_MOST_ENLARGED, _FEW_PHOTOS_CROP = 1.25, 256
_SHAPE_HEADS = ("detector", "channels", "separable", "region_samples")
# What the source learned from its data, or was told about it, needn't suit other data.
_NOT_INHERITED = {"input_size": None, "crop_size": None, "batch_size": None, "outlines": True}


def chosen_config(dataset: Dataset, config: Config | None, from_model: str | None) -> Config:
    """With a source: its architecture, trained as `config` says, or else as the source was."""
    if from_model is None:
        return config or load_config(
            DEFAULT_CLASSIFIER if dataset.has_diagnoses else DEFAULT_CONFIG
        )
    inherited = _read_source(from_model).info.config
    if config is None:
        return inherited.changed(**_NOT_INHERITED)
    if config.model.architecture != inherited.model.architecture:
        raise LesionError(
            f"{from_model}: its architecture is {inherited.model.architecture}, and that of "
            f"{config.name} is {config.model.architecture}; leave out `config`"
        )
    return config.model_copy(update={"model": inherited.model})


class Start(NamedTuple):
    """A model of the run's own network; or else one whose FPN and heads fit it; or neither."""

    source: ModelFile | None = None
    head_donor: ModelFile | None = None


def start_of(record: RunRecord, train: Dataset) -> Start:
    """`from_model`, or else the first of the config's `weights` and `heads` that suits the data."""
    if record.from_model:
        return Start(source=_read_source(record.from_model))
    config, settings = record.config, record.config.training
    if settings.weights in shipped_models():
        shipped = _read_source(settings.weights)
        if shipped.info.config.model == config.model and _finds_some(shipped, train):
            log.info("Starting from %s", settings.weights)
            return Start(source=shipped)
    if (donor := _head_donor_of(config, train)) is None:
        return Start()
    if distilled := _distilled_for(config):
        log.info("Starting from ImageNet, and what %s has taught this network", settings.heads)
        return Start(source=distilled)
    log.info("Starting from the heads of %s", settings.heads)
    return Start(head_donor=donor)


def keeps_to(source: ModelFile | None, record: RunRecord, train: Dataset) -> bool:
    """Whether the photos are few, and of a kind that the source knows."""
    if source is None or len(train) >= ENOUGH_PHOTOS or source.info.task != "detection":
        return False
    return not record.from_model or _finds_some(source, train)  # `start_of` has tried the others


def near_source_scale(config: Config, source: ModelInfo, train: Dataset) -> Config:
    """A few photos can't teach another scale. Small crops give a short run more steps."""
    statistics, settings = BoxStatistics(train), config.training
    nearest = min(source.input_size, round(_MOST_ENLARGED * float(np.median(statistics.sides))))
    input_size = settings.input_size or max(statistics.input_size(), nearest)
    crop_size = settings.crop_size or min(statistics.crop_size(input_size), _FEW_PHOTOS_CROP)
    return config.changed(input_size=input_size, crop_size=crop_size)


def _head_donor_of(config: Config, train: Dataset) -> ModelFile | None:
    """The model that the setting `heads` names, if its heads fit the network and the labels."""
    if not config.training.heads or config.training.weights == "random":
        return None
    donor = _read_source(config.training.heads)
    fits = all(
        getattr(donor.info.config.model, name, None) == getattr(config.model, name, None)
        for name in _SHAPE_HEADS
    )
    if fits and isinstance(config.model, FasterRCNNSettings) and _finds_some(donor, train):
        return donor
    return None


def _distilled_for(config: Config) -> ModelFile | None:
    """The layers that the model named by `heads` has taught, if we ship them for this network."""
    settings = config.training
    if not settings.distilled or settings.heads != _TEACHER or settings.weights in shipped_models():
        return None
    distilled = ModelFile.load(packaged_folder("weights") / DISTILLED)
    return distilled if distilled.info.config.model == config.model else None


def _finds_some(source: ModelFile, train: Dataset) -> bool:
    """Whether these labels are the model's kind of thing. Others learn better from ImageNet."""
    with_lesions = [photo for photo in train.photos if photo.classes - set(train.organs)]
    if train.has_diagnoses or not (with_lesions and source.info.lesion_classes):
        return False
    # Without outlines, which would only cost time here.
    sample = train.with_photos(
        replace(photo, boxes=photo.boxes.replace(outlines=None))
        for photo in with_lesions[:: math.ceil(len(with_lesions) / _TRIAL_PHOTOS)]
    )
    input_size = max(BoxStatistics(train).input_size(), source.info.input_size)
    info = source.info.model_copy(update={"input_size": input_size})
    model = as_detector(open_model_file(replace(source, info=info), "cpu"))
    scores = model.task.score(*run_on_dataset(model, sample), any_lesion=True)
    return scores.uncapped_ap50 >= _LEAST_TRIAL_AP50


def config_as_built(config: Config, source: ModelFile | None) -> Config:
    """With the weights that the run really starts from, and a network that suits them."""
    if source:
        return config
    if config.training.weights in shipped_models():  # which doesn't suit
        return config.changed(weights="imagenet")
    if config.training.weights == "random":
        return config.model_copy(update={"model": config.model.for_random_weights()})
    return config


def inheritance(source: ModelInfo) -> dict[str, object]:
    """The fields of a model's info that come from its source."""
    return {
        "inherited_photos": source.trained_on,
        "credit": source.credit,
        "anchors": source.anchors,  # they shape the layers of the networks that have them
    }


def _read_source(model: str) -> ModelFile:
    path = find_model(model)
    if path.suffix.lower() in (".onnx", ".pt"):
        raise LesionError(f"{path}: `from_model` needs a run folder or a .safetensors model file")
    source = ModelFile.load(path)
    if not source.info.has_network:
        raise LesionError(
            f"{path}: this model belongs to another library; name that library's own checkpoint "
            "in the setting training.weights"
        )
    return source


def with_outlines_of(source: ModelFile, train: Dataset) -> Dataset:
    """Boxes alone would let the source's mask head go stale, so it outlines them itself."""
    if not source.info.has_outlines or train.has_outlines:
        return train
    model = as_detector(open_model_file(source, "cpu"))

    def outlined(photo: Photo) -> Photo:
        pixels, _ = read_photo(photo.path, model.input_size)
        scaled = model.outline(pixels, photo.boxes.rescaled(photo.size, size_of(pixels)))
        outlines = scaled.rescaled(size_of(pixels), photo.size).outlines
        return replace(photo, boxes=photo.boxes.replace(outlines=outlines))

    return train.with_photos(model.map(outlined, train.photos))
