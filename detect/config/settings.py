"""The settings that all architectures share."""

from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from detect.core.geometry import Size

TaskName = Literal["detection", "classification"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelSettings(Settings):
    """A config's section `model`. Each architecture has a subclass with its settings."""

    task: ClassVar[TaskName]

    clahe: bool = False

    @property
    def architecture(self) -> str:
        """The name in the table of architectures."""
        raise NotImplementedError

    def photo_size(self, input_size: int) -> Size:
        """What a network of one fixed input size stretches every photo to."""
        return input_size, input_size

    def for_random_weights(self) -> Self:
        """Without what only makes sense for pretrained weights."""
        return self


class DetectorSettings(ModelSettings):
    task = "detection"

    detector: str

    @property
    def architecture(self) -> str:
        return self.detector


class ClassifierSettings(ModelSettings):
    task = "classification"

    classifier: str
    healthy: str | None = Field(default=None, min_length=1)

    @property
    def architecture(self) -> str:
        return self.classifier


class TrainingSettings(Settings):
    """A config's section `training`. What is None is chosen from the data and the device."""

    weights: str = "imagenet"
    heads: str | None = None
    distilled: bool = False
    epochs: float = Field(default=60, gt=0)
    min_steps: int = Field(default=2000, ge=0)
    batch_size: int | None = Field(default=None, ge=2)
    optimizer: Literal["muon", "muon-small", "muon-heads", "adamw", "sgd"] = "muon-heads"
    learning_rate: float = Field(default=0.003, gt=0)
    fine_tuning_rate: float = Field(default=0.4, gt=0)
    backbone_rate: float = Field(default=0.2, ge=0)
    frozen_share: float = Field(default=0.1, ge=0, le=1)
    frozen_layers: int = Field(default=0, ge=0)
    fine_tuning_frozen_layers: int = Field(default=0, ge=0)
    decay_patience: int | None = Field(default=None, ge=1)
    stop_patience: int | None = Field(default=None, ge=1)
    augmentation: Literal["standard", "flips", "none"] = "standard"
    plain_epochs: float = Field(default=3, ge=0)
    outlines: bool = True
    input_size: int | None = Field(default=None, ge=64, le=16384)
    crop_size: int | None = Field(default=None, ge=64, le=2048, multiple_of=32)
    mixed_precision: bool = True
    int8: bool = True
    flip_averaging: Literal[1, 2, 4] = 1
    checkpoint_seconds: float = Field(default=60, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**31)
    ultralytics: dict[str, bool | int | float | str] = {}
