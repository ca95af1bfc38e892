"""Optimisers and the learning-rate schedule."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from detect.config import TrainingSettings
from detect.models.network import Network

_WARM_UP, _FALL = 0.03, 0.7  # shares of the run
_WEIGHT_DECAY = 0.05
_LARGEST_MATRIX = 30_000_000  # orthogonalising a larger one takes longer than the rest of a step
# A ResNet's last two stages have so many large kernels that together they do too.
_LARGEST_IN_BACKBONE = {"muon": _LARGEST_MATRIX, "muon-small": 200_000, "muon-heads": 0}


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz iteration (Jordan et al., 2024).

    Its steps are of AdamW's size. PyTorch's Muon takes no convolution kernels, and always iterates
    in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"momentum": 0.9})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                gradients = torch.stack([parameter.grad.flatten(1) for parameter in parameters])
                state = self.state[parameters[0]]
                velocity = state.setdefault("velocity", torch.zeros_like(gradients))
                velocity.lerp_(gradients, 1 - group["momentum"])
                updates = self._orthogonalised(gradients.lerp_(velocity, group["momentum"]))
                rate = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
                for parameter, update in zip(parameters, updates, strict=True):
                    parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(
                        update.reshape(parameter.shape), alpha=rate
                    )

    def _orthogonalised(self, matrices: Tensor) -> Tensor:
        tall = matrices.shape[1] > matrices.shape[2]
        wide = matrices.mT if tall else matrices
        wide = (wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.dtype)
        for _ in range(5):
            gram = wide @ wide.mT
            wide = torch.baddbmm(
                wide, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445
            )
        return wide.mT if tall else wide


def build_optimizers(
    network: Network, settings: TrainingSettings, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Each has a group for the new layers and one for the backbone, whose full rate is `peak`."""
    backbone = set(network.backbone.parameters())

    def groups(parameters: Iterable[nn.Parameter], backbone_rate: float) -> list[dict[str, Any]]:
        members = list(parameters)
        return [
            {
                "params": [p for p in members if (p in backbone) == inside],
                "peak": settings.learning_rate * share,
                "backbone": inside,
            }
            for inside, share in ((False, 1), (True, backbone_rate))
        ]

    if settings.optimizer == "sgd":
        return [
            torch.optim.SGD(
                groups(network.parameters(), settings.backbone_rate),
                momentum=0.9,
                weight_decay=1e-4,
            )
        ]
    if settings.optimizer == "adamw":
        return [torch.optim.AdamW(groups(network.parameters(), settings.backbone_rate), fused=True)]
    largest_in_backbone = _LARGEST_IN_BACKBONE[settings.optimizer]
    matrices = {
        p: None
        for p in network.parameters()
        if p.ndim > 1
        and min(p.shape[:2]) >= 16
        and p.numel() < (largest_in_backbone if p in backbone else _LARGEST_MATRIX)
    }
    others = (p for p in network.parameters() if p not in matrices)
    # A backbone's depthwise kernels and biases, which Muon leaves, are the more sensitive.
    others_rate = settings.backbone_rate / (3 if largest_in_backbone else 1)
    return [
        torch.optim.AdamW(
            groups(others, others_rate), betas=(0.9, 0.99), weight_decay=0.01, fused=True
        ),
        Muon(
            groups(matrices, settings.backbone_rate),
            torch.float32 if dtype == torch.float16 else dtype,
        ),
    ]


def set_apart_class_layers(
    optimizers: list[torch.optim.Optimizer], network: Network, rate: float
) -> None:
    """Move the layers that give classes into a group of the first optimiser, with this rate."""
    layers = network.class_layers()
    named = network.named_parameters()
    moved = {parameter: None for name, parameter in named if name.rpartition(".")[0] in layers}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["params"] = [parameter for parameter in group["params"] if parameter not in moved]
    optimizers[0].add_param_group({"params": list(moved), "peak": rate, "backbone": False})


def set_rates(
    optimizers: list[torch.optim.Optimizer], progress: float, frozen_share: float, cut: float
) -> None:
    """A short warm-up, a plateau, and a straight fall until `progress` is 1.

    The backbone warms up from when it thaws. `cut` scales it all.
    """
    fall = cut * min(1, max(0.01, (1 - progress) / _FALL))
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            since = progress - (frozen_share if group["backbone"] else 0)
            group["lr"] = group["peak"] * min(max(since / _WARM_UP, 0.05), 1) * fall
