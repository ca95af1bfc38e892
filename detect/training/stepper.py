"""One optimisation step, on any device and under torchrun."""

from typing import Any

import torch
from torch import Tensor, nn

from detect.config import TrainingSettings
from detect.core.machine import process_rank
from detect.models.device import autocast, fast_dtype, placed
from detect.models.network import Network, Targets
from detect.training.optimizer import build_optimizers, set_apart_class_layers, set_rates

_MAX_GRADIENT_NORM = 10


class _Losses(nn.Module):
    """DistributedDataParallel only follows `forward`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor, *targets: Tensor | None) -> dict[str, Tensor]:
        return self.network.losses(photos, Targets(*targets))  # type: ignore[arg-type]


class Stepper:
    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        device: torch.device,
        class_rate: float | None = None,
    ) -> None:
        self.network, self.settings, self.device = placed(network, device), settings, device
        self.dtype = fast_dtype(device) if settings.mixed_precision else torch.float32
        self.optimizers = build_optimizers(network, settings, self.dtype)
        if class_rate:
            set_apart_class_layers(self.optimizers, network, class_rate)
        self.scaler = torch.GradScaler("cuda", enabled=self.dtype == torch.float16)
        self._thawing = [
            parameter for parameter in network.backbone.parameters() if parameter.requires_grad
        ]
        self._frozen: bool | None = None
        self._losses: nn.Module = _Losses(network)

    @property
    def learning_rate(self) -> float:
        return float(self.optimizers[0].param_groups[0]["lr"])

    def step(
        self, photos: Tensor, targets: Targets, progress: float, cut: float = 1
    ) -> dict[str, Tensor] | None:
        """Learn from a batch and return its losses. `cut` scales the learning rate.

        If the gradient isn't finite, no weight changes, and the result is None.
        """
        self._freeze_backbone(progress < self.settings.frozen_share)
        set_rates(self.optimizers, progress, self.settings.frozen_share, cut)
        with autocast(self.device, self.dtype):
            losses: dict[str, Tensor] = self._losses(*map(self._on_device, (photos, *targets)))
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        learning = [optimizer for optimizer in self.optimizers if _has_gradients(optimizer)]
        for optimizer in learning:
            self.scaler.unscale_(optimizer)
        finite = bool(
            nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM).isfinite()
        )
        for optimizer in learning:
            if finite:
                self.scaler.step(optimizer)
            optimizer.zero_grad()
        self.scaler.update()
        return losses if finite else None

    def forget_momentum(self) -> None:
        """After the last step: the optimisers' state is twice the size of the network."""
        for optimizer in self.optimizers:
            optimizer.state.clear()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # a run that moves to another device may have had no scaler
                part.load_state_dict(state[name])

    def _on_device(self, tensor: Tensor | None) -> Tensor | None:
        if tensor is None:
            return None
        return tensor.to(self.device, non_blocking=self.device.type == "cuda")

    def _parts(self) -> dict[str, Any]:
        optimizers = {type(optimizer).__name__: optimizer for optimizer in self.optimizers}
        return {"network": self.network, "scaler": self.scaler, **optimizers}

    def _freeze_backbone(self, frozen: bool) -> None:
        if frozen == self._frozen:
            return
        self._frozen = frozen
        for parameter in self._thawing:
            parameter.requires_grad_(not frozen)
        self._losses = _Losses(self.network)
        if process_rank()[1] > 1:  # the wrapper is tied to the set of parameters that learn
            self._losses = nn.parallel.DistributedDataParallel(self._losses)


def _has_gradients(optimizer: torch.optim.Optimizer) -> bool:
    return any(
        parameter.grad is not None
        for group in optimizer.param_groups
        for parameter in group["params"]
    )
