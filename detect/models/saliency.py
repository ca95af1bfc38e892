"""What a network looks at: Grad-CAM, CBAM's attention, feature maps and filters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.models.backbone import Backbone, Encoder, ScaledConv
from detect.models.cbam import CBAM
from detect.models.network import Found, Network


class Inspection:
    """One photo's pass through a network, kept with its gradients."""

    def __init__(self, network: Network, pixels: Pixels) -> None:
        self.shape = pixels.shape[:2]
        network.requires_grad_(True)
        convolutions = [
            own for own in network.backbone.modules() if isinstance(own, nn.Conv2d | ScaledConv)
        ]
        self.filters: Floats = convolutions[0].weight.detach().cpu().double().numpy()
        encoders = [own for own in network.modules() if isinstance(own, Encoder)]
        ends: list[Any] = [
            own.last_map for own in encoders if getattr(own.body, "output_fmt", "NCHW") == "NCHW"
        ]
        if not encoders:
            ends = (
                [network.backbone] if isinstance(network.backbone, Backbone) else convolutions[-1:]
            )
        spatial = [own.spatial for own in network.modules() if isinstance(own, CBAM)]
        with (
            _outputs(ends) as self._maps,
            _outputs(convolutions[:1]) as first,
            _outputs(spatial) as gates,
        ):
            self.output: Found | Tensor = network(
                torch.tensor(pixels)[None].to(convolutions[0].weight.device)
            )
        self.feature_maps: Floats = first[0][0].detach().cpu().double().numpy()
        self.attention = self._enlarged(2 * gates[0].sigmoid()) if gates else None

    def grad_cam(self, score: Tensor) -> Floats | None:
        """From 0 to 1 at the photo's size; None for a network without feature maps.

        For a detection, gradients are averaged over 3×3 cells and not over the map, which would light up every lesion.
        """
        maps = [own for own in self._maps if own.ndim == 4 and own.requires_grad]
        if not maps:
            return None
        heat = np.zeros(self.shape)
        for own, gradient in zip(
            maps,
            torch.autograd.grad(score, maps, retain_graph=True, allow_unused=True),
            strict=True,
        ):
            if gradient is not None:
                local = isinstance(self.output, Found)
                weights = (
                    functional.avg_pool2d(gradient, 3, 1, 1)
                    if local
                    else gradient.mean((2, 3), keepdim=True)
                )
                level = (weights * own).sum(1, keepdim=True).relu()
                heat += (
                    self._enlarged(level) * level.numel()
                )  # a cell's weight is shared by its pixels
        return heat / max(heat.max(), 1e-30)

    def _enlarged(self, level: Tensor) -> Floats:
        return (
            functional.interpolate(level.detach(), self.shape, mode="bilinear")[0, 0]
            .cpu()
            .double()
            .numpy()
        )


@contextmanager
def _outputs(modules: list[Any]) -> Iterator[list[Tensor]]:
    """The tensors that `modules` give within the block."""
    seen: list[Tensor] = []

    def keep(_module: nn.Module, _inputs: object, output: Tensor | list[Tensor]) -> Tensor | None:
        seen.extend(output if isinstance(output, list) else [output])
        return (
            None if isinstance(output, list) else output.clone()
        )  # an activation in place would change it

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        yield seen
    finally:
        for hook in hooks:
            hook.remove()
