"""The model file: safetensors with versioned JSON metadata. Reading one needs no torch and runs no pickled code."""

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
from detect.core.atomic import write_bytes
from detect.core.errors import LesionError
from detect.core.geometry import Size
from detect.core.paths import StrPath, packaged_folder

FORMAT_VERSION = 3
METADATA_KEY = "lesion_detect"
BEST, LAST = "best.safetensors", "last.safetensors"
_GRAPH = "onnx_graph"
Signature = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Int8(BaseModel):
    """How to run in integers: the bits of the kernels, and the range of each tensor that a convolution reads."""

    kernel_bits: Literal[7, 8]
    ranges: dict[str, tuple[float, float]]


class ModelInfo(BaseModel):
    """All that predicting needs besides the weights, and how the model came to be."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=1)
    config: Config
    organs: tuple[str, ...] = ()  # those of the classes that are no lesions
    has_outlines: bool = False
    purpose: str = ""  # a sentence on what the model is for
    counts_lesions: bool = True  # False if its boxes are whole diseased leaves or fruit
    # The median root of a leaf's area on the training photos, in pixels of the input.
    leaf_size: PositiveFloat | None = None
    appearance: tuple[float, ...] = Field(default=(), repr=False)  # of the training photos
    input_size: int = Field(
        ge=32, le=16384
    )  # photos are scaled to the area of a square of this side
    by_long_side: bool = (
        False  # or else until their long side is that, as a user's own YOLO expects
    )
    large_lesion: float = Field(
        default=1, gt=0
    )  # the long side of a large training lesion, in pixels of the input
    anchors: tuple[
        tuple[PositiveFloat, PositiveFloat], ...
    ] = ()  # the typical widths and heights of training boxes
    score_threshold: float = Field(default=0.5, ge=0, le=1)
    int8: Int8 | None = Field(
        default=None, repr=False
    )  # set if it cost next to nothing on the validation photos
    training: dict[str, int | float | str] = {}
    # Hashes of the photos of each split, so that `evaluate` knows what the model has seen.
    photos: dict[str, tuple[Signature, ...]] = Field(default={}, repr=False)

    @property
    def task(self) -> Literal["detection", "classification"]:
        return "classification" if self.config.model.classifier else "detection"

    @property
    def clahe(self) -> bool:
        return self.config.model.clahe

    @property
    def photo_size(self) -> Size:
        """What a classifier stretches every photo to."""
        wide = self.config.model.classifier == "dcdm"  # 363 × 272 in its paper
        return round(self.input_size * 363 / 272) if wide else self.input_size, self.input_size


@dataclass(frozen=True)
class ModelFile:
    """`graph` is the network as ONNX, with the `tensors` left as inputs by name; empty if it runs in torch only."""

    info: ModelInfo
    tensors: Mapping[str, np.ndarray] = field(repr=False)
    graph: bytes = field(repr=False)

    def save(self, path: Path) -> None:
        tensors = {**self.tensors, _GRAPH: np.frombuffer(self.graph, np.uint8)}
        write_bytes(
            path, safetensors.numpy.save(tensors, {METADATA_KEY: self.info.model_dump_json()})
        )

    @staticmethod
    def load(path: Path) -> "ModelFile":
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
            raise LesionError(f"{path}: made by a newer Lesion Detect; upgrade to open it")
        return ModelInfo.model_validate(content)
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
