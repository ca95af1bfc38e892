"""The earlier model that a run starts from, and what the run inherits from it."""

from dataclasses import replace

from detect.config import DEFAULT_CLASSIFIER, DEFAULT_CONFIG, Config, load_config
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError
from detect.images import read_photo, size_of
from detect.inference.loading import as_detector, open_model_file
from detect.model_file import ModelFile, ModelInfo, find_model, shipped_models
from detect.training.run_folder import RunRecord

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


def source_of(record: RunRecord) -> ModelFile | None:
    """`from_model`, or else a shipped model that the config names as its weights, if it fits."""
    if record.from_model:
        return _read_source(record.from_model)
    if (name := record.config.training.weights) in shipped_models():
        shipped = _read_source(name)
        if shipped.info.config.model == record.config.model:
            return shipped
    return None


def config_as_built(config: Config, source: ModelFile | None) -> Config:
    """With the weights that the run really starts from, and a network that suits them."""
    if source:
        return config
    if config.training.weights in shipped_models():  # which has another shape than this network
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
