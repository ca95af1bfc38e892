"""A network's size and work."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from detect.core.detector import Pixels
from detect.core.geometry import Size


class Cost(NamedTuple):
    parameters: int
    gflops: float  # of convolutions and matrix products, at two a multiply-add


def count_cost(network: nn.Module, run: Callable[[Tensor], object], photo: Pixels | Size) -> Cost:
    """The cost of `run` on a photo, or on a blank of a size. A second stage's varies with it."""
    pixels = (
        torch.zeros(*photo[::-1], 3, dtype=torch.uint8)
        if isinstance(photo, tuple)
        else torch.tensor(photo)
    )
    pixels = pixels.to(next(network.parameters()).device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        run(pixels[None])
    return Cost(
        sum(parameter.numel() for parameter in network.parameters()),
        round(counter.get_total_flops() / 1e9, 3),
    )
