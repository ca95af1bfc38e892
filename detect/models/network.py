"""What the training loop and the predictor ask of a network.

The boxes of a batch are flat, with a `batch_index` each, so that no step loops over photos.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

Features = dict[str, Tensor]
SampleBatch = Callable[[], Tensor]


class Targets(NamedTuple):
    """The G instances of a batch, in order of photo. A classifier has only a label a photo."""

    batch_index: Tensor  # (G,)
    boxes: Tensor  # (G, 4)
    labels: Tensor  # (G,), from 0
    masks: Tensor | None = None  # (M, S, S) bytes of 0 and 1, each stretched over its box
    mask_rows: Tensor | None = None  # (M,): the instances that have those masks
    lesion_maps: Tensor | None = None  # (N, H, W): 1 on lesions, 0 off them, and -1 if unknown


class BatchDetections(NamedTuple):
    """The D detections of a batch of N photos.

    With `class_scores`, a lesion has one row. Without, it may have a row for each likely class,
    as NMS within classes leaves them; the predictor then merges those.
    """

    batch_index: Tensor  # (D,)
    boxes: Tensor  # (D, 4)
    scores: Tensor  # (D,)
    labels: Tensor  # (D,), from 0
    capped: Tensor  # (N,): whether a limit on the number of boxes was reached
    class_scores: Tensor | None = None  # (D, classes)


class ClassRows(NamedTuple):
    """A parameter's first axis, as repeats of `shared` rows and `per_class` for each class."""

    shared: int = 0
    per_class: int = 1


class Network(nn.Module, ABC):
    """Photos are (N, H, W, 3) RGB bytes; for a detector, H and W are multiples of 32."""

    backbone: nn.Module  # what learns at the backbone's rate

    @abstractmethod
    def forward(self, photos: Tensor) -> BatchDetections | Tensor:
        """Detections from `MIN_SCORE` up, or a classifier's probabilities (N, classes)."""

    @abstractmethod
    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted losses, to be summed."""

    def load_pretrained(self, weights: str, sample: SampleBatch) -> None:
        """Give the backbone the setting `training.weights`. `sample` gives training photos."""
        for module in self.modules():
            if isinstance(module, Pretrained):
                module.load_pretrained(weights, sample)

    def class_layers(self) -> Mapping[str, ClassRows]:
        """The layers whose outputs are classes, by name, so that a start from it keeps those."""
        return {}


class Pretrained(nn.Module, ABC):
    """A part of a network that published weights exist for."""

    @abstractmethod
    def load_pretrained(self, weights: str, sample: SampleBatch) -> None: ...


class Exportable(ABC):
    """A network in two parts, which exports to ONNX and so predicts on a CPU without torch.

    It is exported at one size and must serve all: `reshape` with -1, and never use a Python
    number taken from a shape. `onnx_ops` has the operations whose results vary in length.
    """

    @abstractmethod
    def extract_features(self, photos: Tensor) -> Features:
        """The dense part, which may run in half precision or in int8."""

    @abstractmethod
    def predict_from(self, features: Features, image_size: Tensor) -> BatchDetections | Tensor:
        """The rest, in float32. `image_size` is the photos' width and height."""


class OutlineNetwork(Exportable):
    """A detector that can outline any boxes, if `mask_features` names those that it needs."""

    mask_features: tuple[str, ...] = ()
    has_lesion_map: bool = False  # the first channel of its feature `bases` marks lesion pixels

    @abstractmethod
    def mask_logits(
        self,
        features: Features,
        image_size: Tensor,
        batch_index: Tensor,
        boxes: Tensor,
        lattice: Tensor,
    ) -> Tensor:
        """(R, S, S), at the shares `lattice` (S,) of each of R boxes' height and width.

        Or (R, 2, S, S), for the lesion and for the organ that a box may hold.
        """


def image_size_of(photos: Tensor) -> Tensor:
    return photos.new_tensor([photos.shape[2], photos.shape[1]], dtype=torch.long)
