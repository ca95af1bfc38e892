"""Validated settings. A config is a short YAML file: one of ours by name, or the user's own."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from detect.core.errors import LesionError
from detect.core.paths import StrPath, packaged_folder
from detect.core.text import read_text

DEFAULT_CONFIG, DEFAULT_CLASSIFIER = "resnet34-cbam", "mobilenetv2-clahe"
NetworkName = Annotated[str, Field(pattern=r"^\w[\w-]*(\.[\w-]+)?$")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(Settings):
    """The network. docs/configs.md describes every setting."""

    detector: Literal["faster-rcnn", "anchor-faster-rcnn", "fast-rcnn", "ssd", "yolo"] = (
        "faster-rcnn"
    )
    classifier: Literal["pretrained", "dcdm", "compact-cnn", "fusion"] | None = (
        None  # in place of the detector
    )
    backbone: NetworkName = "resnet34d.ra2_in1k"
    clahe: bool = False
    cbam: bool = True
    cbam_norm: bool = False
    stem_downsampling: bool = True
    fixed_batch_norm: bool = False
    inner_share: float = Field(default=1, gt=0, le=1)
    channels: int = Field(default=64, ge=16, le=512)
    separable: bool = False
    region_samples: int = Field(default=5, ge=2, le=14)
    matched_iou: float = Field(default=0.5, gt=0, lt=1)
    background_iou: float = Field(default=0.2, gt=0, lt=1)
    pyramid: bool = False
    dense_head: bool = True
    healthy: str | None = Field(default=None, min_length=1)
    second_backbone: NetworkName | None = "mobilenetv3_large_100.ra_in1k"
    selection: Literal["aco-nca", "aco", "none"] = "aco-nca"
    selected_features: int = Field(default=200, ge=2)
    decision: Literal[
        "lda",
        "linear-svm",
        "medium-gaussian-svm",
        "coarse-gaussian-svm",
        "fine-knn",
        "weighted-knn",
    ] = "lda"

    @property
    def is_yolo(self) -> bool:
        return self.detector == "yolo" and not self.classifier


class TrainingSettings(Settings):
    """How it is trained. A setting left at None is chosen from the data and the device."""

    weights: str = "imagenet"
    epochs: float = Field(default=60, gt=0)
    min_steps: int = Field(default=2000, ge=0)
    batch_size: int | None = Field(default=None, ge=2)
    optimizer: Literal["muon", "muon-heads", "adamw", "sgd"] = "muon-heads"
    learning_rate: float = Field(default=0.003, gt=0)
    backbone_rate: float = Field(default=0.2, ge=0)
    frozen_share: float = Field(default=0.1, ge=0, le=1)
    frozen_layers: int = Field(default=0, ge=0)
    decay_patience: int | None = Field(default=None, ge=1)
    stop_patience: int | None = Field(default=None, ge=1)
    augmentation: Literal["standard", "flips", "none"] = "standard"
    input_size: int | None = Field(default=None, ge=64, le=16384)
    crop_size: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)
    mixed_precision: bool = True
    int8: bool = True
    checkpoint_seconds: float = Field(default=60, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**31)
    ultralytics: dict[str, bool | int | float | str] = {}


class Config(Settings):
    name: str
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()

    def changed(self, **settings: Any) -> "Config":
        """A copy with other values for some settings of either section."""
        model = {
            name: settings.pop(name) for name in ModelSettings.model_fields if name in settings
        }
        content = {
            "model": self.model.model_dump() | model,
            "training": self.training.model_dump() | settings,
        }
        return _validated(Path(self.name), {"name": self.name, **content})


def config_names() -> list[str]:
    return sorted(path.stem for path in packaged_folder("configs").glob("*.yaml"))


def load_config(config: StrPath | Config) -> Config:
    """A config by name or from a file. A file changes the settings of its `base`, by default `resnet34-cbam`."""
    if isinstance(config, Config):
        return config
    if str(config) in config_names():
        path = packaged_folder("configs") / f"{config}.yaml"
    elif not (path := Path(config)).is_file():
        raise LesionError(
            f"{config}: no such config. Give a YAML file, or one of: {', '.join(config_names())}"
        )
    content = _read(path)
    if str(config) in config_names() and "base" not in content:
        return _validated(path, content)
    if (base := content.pop("base", DEFAULT_CONFIG)) not in config_names():
        raise LesionError(f"{path}: base '{base}' is not one of: {', '.join(config_names())}")
    for section, settings in load_config(base).model_dump(exclude={"name"}).items():
        changes = content.get(section) or {}
        content[section] = settings | changes if isinstance(changes, dict) else changes
    return _validated(path, content)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise LesionError(f"{path}: broken YAML ({' '.join(str(error).split())})") from error
    if not isinstance(content, dict):
        raise LesionError(f"{path}: expected the sections 'model' and 'training'")
    return content


def _validated(path: Path, content: dict[str, Any]) -> Config:
    try:
        return Config.model_validate({"name": path.stem, **content})
    except ValidationError as error:
        raise LesionError(f"{path}: {'; '.join(map(_explained, error.errors()))}") from error


def _explained(problem: Any) -> str:
    setting = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{setting}: {problem['msg']}"
    sections = {"model": ModelSettings.model_fields, "training": TrainingSettings.model_fields}
    known = sections.get(problem["loc"][0], ("base", *sections))
    return f"unknown setting '{setting}' (known: {', '.join(known)})"
