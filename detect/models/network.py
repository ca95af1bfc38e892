"""What the training loop and the predictor ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from detect.core.detector import Pixels
from detect.core.geometry import Floats

MIN_SCORE = 0.01  # every detector reports its boxes from here up
PROPOSAL = -1  # the label of a fixed proposal among the targets


class Targets(NamedTuple):
    """The G boxes of a batch, in order of photo: `photo` (G,), `boxes` (G, 4) and `labels` (G,), from 0.

    A classifier has one label a photo, and no boxes.
    """

    photo: Tensor
    boxes: Tensor
    labels: Tensor


class Found(NamedTuple):
    """The D detections of a batch: `photo` (D,), `boxes` (D, 4), `scores` (D,), `labels` (D,); and `capped` (N,)."""

    photo: Tensor
    boxes: Tensor
    scores: Tensor
    labels: Tensor
    capped: Tensor


class Network(nn.Module, ABC):
    """Photos are (N, H, W, 3) RGB bytes; for a detector, H and W are multiples of 32."""

    backbone: nn.Module  # what learns at the backbone's rate
    min_threshold = 2 * MIN_SCORE  # the lowest score threshold that training may store
    propose: Callable[[Pixels], Floats] | None = (
        None  # a photo's fixed proposals, for `losses` to get as targets
    )

    @abstractmethod
    def forward(self, photos: Tensor) -> Found | Tensor:
        """Detections, or a classifier's probabilities (N, classes)."""

    @abstractmethod
    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted losses, to be summed."""
