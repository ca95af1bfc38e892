"""What the training loop and the predictor ask of a network."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from detect.models.backbone import Backbone


class Targets(NamedTuple):
    """The G boxes of a batch, in order of photo: `photo` (G,), `boxes` (G, 4) and `labels` (G,), from 0."""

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
    """Photos are (N, H, W, 3) RGB bytes, with H and W multiples of 32."""

    backbone: Backbone

    @abstractmethod
    def forward(self, photos: Tensor) -> Found: ...

    @abstractmethod
    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Named, weighted losses, to be summed."""
