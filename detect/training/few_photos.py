"""Fine-tuning on few photos, without overwriting what the source knows.

Near its end, such a run takes its weights part of the way back to the source's. That keeps the
user's way of labelling and the source's breadth (WiSE-FT, Wortsman et al., CVPR 2022).
"""

import math

import numpy as np
import torch

from detect.model_file import ModelFile
from detect.models.network import Network

ENOUGH_PHOTOS = 100
BLEND_AT = 0.92  # of the run; the rest lets batch norms and new classes settle
_FEWEST_PHOTOS = 10
_LEAST_RATE_SHARE, _MOST_TAKEN_BACK = 0.3, 0.55


def rate_share(photos: int) -> float:
    return float(np.clip(photos / ENOUGH_PHOTOS, _LEAST_RATE_SHARE, 1))


def share_taken_back(photos: int) -> float:
    counts = np.log([_FEWEST_PHOTOS, ENOUGH_PHOTOS])
    return float(np.interp(math.log(photos), counts, [_MOST_TAKEN_BACK, 0]))


@torch.no_grad()
def blend_with_source(network: Network, source: ModelFile, share: float) -> None:
    """Move the weights by `share` of the way to the source's. Class layers stay as learnt."""
    class_layers = network.class_layers()
    for name, tensor in network.state_dict().items():
        learned = source.tensors.get(name)
        is_shared = learned is not None and learned.shape == tensor.shape
        if is_shared and tensor.is_floating_point() and name.rpartition(".")[0] not in class_layers:
            tensor.lerp_(torch.tensor(learned).to(tensor), share)
