"""Two networks' features, fused, and a classic classifier on a selection of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from detect.config.architectures import FusionSettings
from detect.model_file import ModelInfo
from detect.models.backbone import Encoder
from detect.models.classifiers import PhotoClassifier, class_loss
from detect.models.network import ClassRows, SampleBatch, Targets

NEIGHBOURS = {"fine-knn": 1, "weighted-knn": 10}


class Decision(nn.Module):
    """A fitted scikit-learn classifier as tensors, to be stored without pickle, and exported.

    Features (N, F) → logits. It reads the features `selected`, as `(x - mean) * scale`. A kernel
    or k-NN rule then compares them with its `points`; `weights` and `bias` map the features or
    the comparisons to classes.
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
    """Each encoder learns through a linear layer. Those vote until `decision` is fitted."""

    def __init__(self, encoders: Sequence[Encoder], classes: int, *, rule: str) -> None:
        heads = nn.ModuleList(nn.Linear(encoder.features, classes) for encoder in encoders)
        super().__init__(_Fused(encoders), heads)
        self.widths = [encoder.features for encoder in encoders]
        self.decision = Decision(rule)

    def logits(self, features: Tensor) -> Tensor:
        if len(self.decision.selected):
            return self.decision(features)
        return self._encoder_logits(features).mean(0)

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        each = enumerate(self._encoder_logits(self.backbone(photos)), 1)
        return {f"class_{number}": class_loss(logits, targets) for number, logits in each}

    def load_pretrained(self, weights: str, sample: SampleBatch) -> None:
        """A file holds the weights of the first encoder."""
        for position, encoder in enumerate(self.backbone.children()):
            assert isinstance(encoder, Encoder)
            encoder.load_pretrained("imagenet" if position else weights)

    def class_layers(self) -> Mapping[str, ClassRows]:
        return {f"head.{position}": ClassRows() for position in range(len(self.widths))}

    def _encoder_logits(self, features: Tensor) -> Tensor:
        pairs = zip(self.head.children(), features.split(self.widths, dim=1), strict=True)
        return torch.stack([head(part) for head, part in pairs]).float()


def build(settings: FusionSettings, info: ModelInfo) -> Fusion:
    names = filter(None, (settings.backbone, settings.second_backbone))
    encoders = [Encoder(name, fixed_batch_norm=settings.fixed_batch_norm) for name in names]
    return Fusion(encoders, len(info.classes), rule=settings.decision)
