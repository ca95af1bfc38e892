"""Two networks' features, fused, and a classic classifier on a selection of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from detect.models.backbone import Encoder
from detect.models.classifiers import PhotoClassifier, class_loss
from detect.models.network import Targets

MAX_FUSED_PHOTOS = 3000  # that the decision is fitted on
NEIGHBOURS = {"fine-knn": 1, "weighted-knn": 10}


class Decision(nn.Module):
    """A fitted scikit-learn classifier as plain tensors, so that it is stored without pickle and exports with the rest.

    Features (N, F) → logits. It reads the features `selected`, as `(x - mean) * scale`. A kernel or k-NN rule then
    compares them with its `points`; `weights` and `bias` map the features or the comparisons to classes.
    """

    selected: Tensor
    mean: Tensor
    scale: Tensor
    points: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, rule: str) -> None:
        super().__init__()
        self.rule = rule
        for name in ("selected", "mean", "scale", "points", "weights", "bias"):
            self.register_buffer(name, torch.zeros(0))
        self.register_load_state_dict_pre_hook(Decision._take_shapes)

    def fit(self, tensors: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})

    def _take_shapes(self, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, torch.empty_like(state[prefix + name], device=buffer.device))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            values = (features.float().index_select(1, self.selected) - self.mean) * self.scale
            if len(self.points):
                distances = (values[:, None] - self.points).square().sum(2)
                if self.rule in NEIGHBOURS:
                    nearest, rows = distances.topk(
                        min(NEIGHBOURS[self.rule], len(self.points)), largest=False
                    )
                    return ((self.weights[rows] / (nearest[..., None] + 1e-9)).sum(1) + 1e-20).log()
                values = (-distances).exp()
            return values @ self.weights + self.bias


class _Fused(nn.ModuleList):
    def forward(self, photos: Tensor) -> Tensor:
        return torch.cat([encoder(photos) for encoder in self], dim=1)


class Fusion(PhotoClassifier):
    """Each network is fine-tuned through a linear layer of its own; those also vote until `decision` is fitted."""

    def __init__(self, encoders: Sequence[Encoder], classes: int, *, rule: str) -> None:
        super().__init__(
            _Fused(encoders), nn.ModuleList(nn.Linear(own.features, classes) for own in encoders)
        )
        self.widths = [encoder.features for encoder in encoders]
        self.decision = Decision(rule)

    def decide(self, features: Tensor) -> Tensor:
        return (
            self.decision(features)
            if len(self.decision.selected)
            else self._own_logits(features).mean(0)
        )

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        logits = self._own_logits(self.backbone(photos))
        return {f"class_{number}": class_loss(own, targets) for number, own in enumerate(logits, 1)}

    def _own_logits(self, features: Tensor) -> Tensor:
        parts = zip(self.head.children(), features.split(self.widths, dim=1), strict=True)
        return torch.stack([head(own) for head, own in parts]).float()
