"""The model file: safetensors with versioned JSON. Reading one needs no torch, and no pickle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from detect.config import Config
from detect.config.settings import TaskName
from detect.core.atomic import write_bytes
from detect.core.classes import lesion_classes
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.paths import StrPath, packaged_folder
from detect.migrations import FORMAT_VERSION as FORMAT_VERSION
from detect.migrations import migrated_info

METADATA_KEY = "lesion_detect"
BEST, LAST = "best.safetensors", "last.safetensors"
_GRAPH = "onnx_graph"
_USELESS_AP50 = 0.01
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Int8(BaseModel):
    """How to run in integers: the kernels' bits, and what each convolution's input is like."""

    kernel_bits: Literal[7, 8]
    ranges: dict[str, tuple[float, float]]
    channel_means: dict[str, tuple[float, ...]] = Field(default={}, repr=False)


class GraphLayout(BaseModel):
    """The names at which a model's ONNX graph is cut, so that each part runs where it is fastest.

    The dense part makes `features` from a photo. The rest makes `outputs` from those, and, in a
    model with outlines, `masks` from `mask_features` and any boxes.
    """

    model_config = ConfigDict(frozen=True)

    features: tuple[str, ...]
    outputs: tuple[str, ...]
    mask_features: tuple[str, ...] = ()
    repeats_boxes: bool = False  # a box has a row for each other class too, at half its score


class ModelInfo(BaseModel):
    """All that predicting needs besides the weights, and how the model came to be.

    Lengths are in pixels of the network's input.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=1)
    organs: tuple[str, ...] = ()  # those of the classes that are no lesions
    config: Config
    has_outlines: bool = False
    has_lesion_map: bool = False  # its mask head also marks all lesion pixels, without boxes
    has_organ_heads: bool = False  # it learns both organs and lesions, so each have their own
    graph: GraphLayout | None = None  # None if it runs in PyTorch only
    int8: Int8 | None = Field(default=None, repr=False)  # set if it cost next to no accuracy
    score_threshold: float = Field(default=0.5, ge=0, le=1)

    # Photos are scaled to the area of a square of this side; or else until their long side is
    # that, as a user's own YOLO expects.
    input_size: int = Field(ge=32, le=16384)
    by_long_side: bool = False
    large_lesion: float = Field(default=1, gt=0)  # the long side of a large training lesion
    anchors: tuple[tuple[PositiveFloat, PositiveFloat], ...] = ()  # typical widths and heights

    leaf_size: PositiveFloat | None = None  # the median root of a training leaf's area
    leaf_size_range: tuple[PositiveFloat, PositiveFloat] | None = None  # of most training leaves
    only_on_leaves: bool = False  # nearly all training lesions lay on a leaf
    backdrop: tuple[int, int, int] | None = None  # the training photos' plain background, if any
    appearance: tuple[float, ...] = Field(default=(), repr=False)  # of the training photos

    purpose: str = ""  # a sentence on what the model is for
    counts_lesions: bool = True  # False if its boxes are whole diseased leaves or fruit
    credit: tuple[str, ...] = ()  # that the data of this model, or of its ancestors, asks for
    training: dict[str, int | float | str] = {}
    # Perceptual hashes of each split's photos, so that `evaluate` knows what the model has seen.
    photos: dict[str, tuple[Hash, ...]] = Field(default={}, repr=False)
    inherited_photos: tuple[Hash, ...] = Field(default=(), repr=False)  # its ancestors' `train`

    @property
    def trained_on(self) -> tuple[str, ...]:
        """The perceptual hashes of all photos that shaped its weights."""
        return tuple(dict.fromkeys([*self.photos.get("train", ()), *self.inherited_photos]))

    @property
    def lesion_classes(self) -> tuple[str, ...]:
        return lesion_classes(self.classes, self.organs)

    @property
    def task(self) -> TaskName:
        return self.config.model.task

    @property
    def clahe(self) -> bool:
        return self.config.model.clahe

    @property
    def photo_size(self) -> Size:
        """What a classifier stretches every photo to."""
        return self.config.model.photo_size(self.input_size)

    @property
    def has_network(self) -> bool:
        """Whether PyTorch can run it here. Another library's model has only its graph."""
        return self.config.architecture.build is not None

    @property
    def found_nothing(self) -> bool:
        """Whether it failed on its validation photos, so that its silence means nothing."""
        scores = (self.training.get(f"{split}_ap50") for split in ("val", "train", "cv"))
        return any(score is not None and float(score) < _USELESS_AP50 for score in scores)


@dataclass(frozen=True)
class ModelFile:
    """`graph` is the network as ONNX, with the `tensors` as inputs by name; it may be empty."""

    info: ModelInfo
    tensors: Mapping[str, np.ndarray] = field(repr=False)
    graph: bytes = field(repr=False)

    def save(self, path: Path) -> None:
        tensors = {**self.tensors, _GRAPH: np.frombuffer(self.graph, np.uint8)}
        write_bytes(
            path, safetensors.numpy.save(tensors, {METADATA_KEY: self.info.model_dump_json()})
        )

    @staticmethod
    def load(path: Path) -> ModelFile:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                info = parse_info(path, file.metadata() or {})
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return ModelFile(info, tensors, tensors.pop(_GRAPH).tobytes())
        except (safetensors.SafetensorError, OSError, KeyError, TypeError) as error:
            raise damaged(path, error) from error


def parse_info(path: Path, metadata: Mapping[str, str]) -> ModelInfo:
    if METADATA_KEY not in metadata:
        raise LesionError(f"{path}: not a Lesion Detect model; `lesion train` makes one")
    try:
        content: Any = json.loads(metadata[METADATA_KEY])
        if content["format_version"] > FORMAT_VERSION:
            raise LesionError("made by a newer Lesion Detect; upgrade to open it")
        return ModelInfo.model_validate(migrated_info(content))
    except LesionError as error:
        raise LesionError(f"{path}: {error}") from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error


def damaged(path: object, error: Exception) -> LesionError:
    reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return LesionError(f"{path}: damaged, or not a model file ({reason}); copy or train it again")


def shipped_models() -> list[str]:
    return sorted(path.stem for path in packaged_folder("weights").glob("*.safetensors"))


def find_model(model: StrPath) -> Path:
    """The file behind a run folder, a model file or the name of a shipped model."""
    path = Path(model)
    for candidate in (path, path / BEST, path / LAST):
        if candidate.is_file():
            return candidate
    if str(model) in shipped_models():
        return packaged_folder("weights") / f"{model}.safetensors"
    if path.is_dir():
        raise LesionError(f"{model}: holds no trained model ({BEST})")
    raise LesionError(
        f"{model}: no such run folder or model file. Shipped models: {', '.join(shipped_models())}"
    )
