"""What a network looks at: Grad-CAM (Selvaraju et al., ICCV 2017), attention and filters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.models.backbone import Backbone, Encoder
from detect.models.cbam import CBAM
from detect.models.frozen_batch_norm import ScaledConv
from detect.models.network import BatchDetections, Network
from detect.models.outputs import outputs_by_photo


class Inspection:
    """One photo's pass through a network, kept with its gradients."""

    def __init__(self, network: Network, pixels: Pixels) -> None:
        self.shape = pixels.shape[:2]
        network.requires_grad_(True)
        convolutions = _layers(network.backbone, nn.Conv2d | ScaledConv)
        self.filters = _array(convolutions[0].weight)
        spatial_gates = [cbam.spatial for cbam in _layers(network, CBAM)]
        photos = torch.tensor(pixels)[None].to(convolutions[0].weight.device)
        with (
            _outputs(_last_layers(network, convolutions)) as self._maps,
            _outputs(convolutions[:1]) as first,
            _outputs(spatial_gates) as gates,
        ):
            self.output: BatchDetections | Tensor = network(photos)
        (self.outputs,) = outputs_by_photo(self.output)  # without gradients, for decoding
        self.feature_maps = _array(first[0][0])
        self.attention = self._enlarged(2 * gates[0].sigmoid()) if gates else None

    def grad_cam(self, score: Tensor) -> Floats | None:
        """From 0 to 1 at the photo's size; None for a network without feature maps."""
        maps = [level for level in self._maps if level.ndim == 4 and level.requires_grad]
        if not maps:
            return None
        heat = np.zeros(self.shape)
        gradients = torch.autograd.grad(score, maps, retain_graph=True, allow_unused=True)
        for level, gradient in zip(maps, gradients, strict=True):
            if gradient is None:
                continue
            if isinstance(self.output, Tensor):
                weights = gradient.mean((2, 3), keepdim=True)
            else:  # the mean over the whole map would light up every lesion
                weights = functional.avg_pool2d(gradient, 3, 1, 1)
            evidence = (weights * level).sum(1, keepdim=True).relu()
            heat += self._enlarged(evidence) * evidence.numel()  # a cell's pixels share its weight
        return heat / max(heat.max(), 1e-30)

    def _enlarged(self, level: Tensor) -> Floats:
        return _array(functional.interpolate(level, self.shape, mode="bilinear")[0, 0])


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()


def _layers(module: nn.Module, kind: Any) -> list[Any]:
    return [layer for layer in module.modules() if isinstance(layer, kind)]


def _last_layers(network: Network, convolutions: list[Any]) -> list[Any]:
    """Those whose outputs are the backbone's deepest maps."""
    if encoders := _layers(network, Encoder):
        return [
            encoder.last_map
            for encoder in encoders
            if getattr(encoder.body, "output_fmt", "NCHW") == "NCHW"
        ]
    return [network.backbone] if isinstance(network.backbone, Backbone) else convolutions[-1:]


@contextmanager
def _outputs(modules: list[Any]) -> Iterator[list[Tensor]]:
    """The tensors that `modules` give within the block."""
    seen: list[Tensor] = []

    def keep(_module: nn.Module, _inputs: object, output: Tensor | list[Tensor]) -> Tensor | None:
        seen.extend(output if isinstance(output, list) else [output])
        # An activation in place would change it.
        return None if isinstance(output, list) else output.clone()

    hooks = [module.register_forward_hook(keep) for module in modules]
    try:
        yield seen
    finally:
        for hook in hooks:
            hook.remove()
