"""From settings to a network."""

from collections.abc import Mapping

import numpy as np
import torch

from detect.config import Config
from detect.models.anchor_faster_rcnn import AnchorFasterRCNN
from detect.models.backbone import Backbone
from detect.models.faster_rcnn import FasterRCNN
from detect.models.network import Network


def build_network(config: Config, classes: int, *, weights: str) -> Network:
    """A new network whose backbone starts from `weights`: `imagenet`, `random` or a file."""
    settings = config.model
    backbone = Backbone(
        settings.backbone,
        weights=weights,
        cbam=settings.cbam,
        stem_downsampling=settings.stem_downsampling,
        fixed_batch_norm=settings.fixed_batch_norm and config.training.weights != "random",  # no statistics to fix
    )
    if settings.detector == "anchor-faster-rcnn":
        return AnchorFasterRCNN(
            backbone, classes, matched_iou=settings.matched_iou, background_iou=settings.background_iou
        )
    return FasterRCNN(backbone, classes, channels=settings.channels, separable=settings.separable)


def restore_network(config: Config, classes: int, tensors: Mapping[str, np.ndarray]) -> Network:
    network = build_network(config, classes, weights="random")
    network.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})
    return network.eval()


def stored_tensors(network: Network) -> dict[str, np.ndarray]:
    """The network's state for a model file. Matrices and kernels lose nothing that matters in half precision."""
    parameters = dict(network.named_parameters())
    return {
        name: (tensor.half() if name in parameters and tensor.ndim > 1 else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
