"""Putting one detector's FPN and heads on another backbone.

This is model stitching (Lenc and Vedaldi, CVPR 2015): a linear map, fitted by least squares, turns
the new backbone's features into those that the heads know.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from detect.model_file import ModelFile
from detect.models.build import restore_network, transfer_weights
from detect.models.faster_rcnn import FasterRCNN
from detect.models.network import Network

_PHOTOS_AT_ONCE = 8
_RIDGE = 0.02  # of the mean variance of a map's channels


def take_heads(network: Network, donor: ModelFile, classes: Sequence[str], photos: Tensor) -> None:
    """Give `network` all of `donor` but its backbone. `photos` are a sample of training photos."""
    heads = {name: part for name, part in donor.tensors.items() if not name.startswith("backbone.")}
    transfer_weights(replace(donor, tensors=heads), network, classes)
    donor_network = restore_network(donor.info, donor.tensors)
    assert isinstance(network, FasterRCNN) and isinstance(donor_network, FasterRCNN)
    _fit_input_layers(network, donor_network, photos)


@torch.no_grad()
def _fit_input_layers(network: FasterRCNN, donor: FasterRCNN, photos: Tensor) -> None:
    """Make the FPN of `network` get from its backbone what that of `donor` gets, on `photos`."""
    ours, theirs = _rows_by_level(network, photos), _rows_by_level(donor, photos)
    layers = zip(network.pyramid.input_layers(), donor.pyramid.input_layers(), strict=True)
    for features, donor_features, (layer, donor_layer) in zip(ours, theirs, layers, strict=True):
        # The batch norm after the layer takes up any offset.
        features -= features.mean(0)
        covariance = features.T @ features
        covariance += _RIDGE * covariance.diagonal().mean() * torch.eye(len(covariance))
        wanted = donor_features @ donor_layer.weight.flatten(1).T
        weights = torch.linalg.solve(covariance, features.T @ wanted)
        layer.weight.copy_(weights.T[:, :, None, None])


def _rows_by_level(network: FasterRCNN, photos: Tensor) -> list[Tensor]:
    """Each of the backbone's maps as (positions, C)."""
    was_training = network.training
    parts = [network.eval().backbone(part) for part in photos.split(_PHOTOS_AT_ONCE)]
    network.train(was_training)
    levels = (torch.cat(level) for level in zip(*parts, strict=True))
    return [level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels]
