"""Backbones from timm, with the three-convolution stem, CBAM and channel pruning as settings."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from detect.config.architectures import BackboneSettings
from detect.core.errors import LesionError
from detect.models.cbam import CBAM
from detect.models.channel_pruning import prune_channels
from detect.models.frozen_batch_norm import fold_batch_norms
from detect.models.network import Pretrained, SampleBatch
from detect.models.timm_models import create_timm_model, load_timm_weights

STEM_CHANNELS = 64


class _TimmModule(Pretrained):
    """A timm model that we reshape. Its published weights fit it only before that."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__()
        self.name, self.options = name, options
        self.body = create_timm_model(name, **options)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, 255 * torch.tensor(self.body.pretrained_cfg[statistic]))

    def normalised(self, photos: Tensor) -> Tensor:
        return ((photos.float() - self.mean) / self.std).permute(0, 3, 1, 2)

    def load_pretrained(self, weights: str, sample: SampleBatch | None = None) -> None:
        self.body = create_timm_model(self.name, **self.options)
        load_timm_weights(self.body, self.name, weights)
        self._reshape(sample)

    @abstractmethod
    def _reshape(self, sample: SampleBatch | None) -> None: ...


class Encoder(_TimmModule):
    """Photos (N, H, W, 3) in 0 to 255 → (N, `features`), as the ImageNet classifier reads them."""

    def __init__(self, name: str, *, fixed_batch_norm: bool) -> None:
        super().__init__(name, num_classes=0)
        self.features: int = self.body.head_hidden_size
        self.fixed_batch_norm = fixed_batch_norm
        self.last_map = nn.Identity()  # for `explain` to watch
        self._reshape(None)

    def forward(self, photos: Tensor) -> Tensor:
        last_map = self.last_map(self.body.forward_features(self.normalised(photos)))
        return self.body.forward_head(last_map, pre_logits=True)

    def _reshape(self, sample: SampleBatch | None) -> None:
        if self.fixed_batch_norm:
            fold_batch_norms(self.body, siblings_only=True)


class Backbone(_TimmModule):
    """Photos (N, H, W, 3) in 0 to 255 → four maps (N, `channels[i]`, H and W over `strides[i]`).

    Args:
        wide_stem: give all three convolutions of a ResNet-D's stem 64 channels.
        inner_share: the share of a MobileNetV2's inner channels that pruning keeps.
    """

    def __init__(
        self,
        name: str,
        *,
        cbam: CBAM | None = None,
        stem_downsampling: bool = True,
        wide_stem: bool = True,
        fixed_batch_norm: bool = False,
        inner_share: float = 1,
    ) -> None:
        super().__init__(name, features_only=True, out_indices=(-4, -3, -2, -1))
        self.channels: list[int] = self.body.feature_info.channels()
        strides = self.body.feature_info.reduction()
        if strides != [4, 8, 16, 32]:
            raise LesionError(
                f"backbone '{name}' has features at strides {strides}, not at 4, 8, 16 and 32"
            )
        if (cbam or not stem_downsampling) and not _has_deep_stem(self.body):
            raise LesionError(
                f"backbone '{name}' has no stem of three convolutions and 64 channels: set cbam to "
                "false and stem_downsampling to true, or take a ResNet-D such as resnet34d.ra2_in1k"
            )
        self.strides: list[int] = [stride // (1 if stem_downsampling else 4) for stride in strides]
        self.after_stem = [cbam] if cbam else []
        self.stem_downsampling, self.inner_share = stem_downsampling, inner_share
        self.fixed_batch_norm, self.wide_stem = fixed_batch_norm, wide_stem
        self._reshape(None)

    def forward(self, photos: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.body(self.normalised(photos))
        return features

    def _reshape(self, sample: SampleBatch | None) -> None:
        if _has_deep_stem(self.body):
            if self.wide_stem:
                _widen_stem(self.body.conv1)
            if not self.stem_downsampling:
                self.body.conv1[0].stride, self.body.maxpool = (1, 1), nn.Identity()
            self.body.maxpool = nn.Sequential(self.body.maxpool, *self.after_stem)
        if self.inner_share < 1:
            photos = self.normalised(sample()) if sample else None
            prune_channels(self.body, self.inner_share, photos)
        if self.fixed_batch_norm:
            fold_batch_norms(self.body)


def build_backbone(settings: BackboneSettings) -> Backbone:
    return Backbone(
        settings.backbone,
        cbam=CBAM(STEM_CHANNELS, normalised=settings.cbam_norm) if settings.cbam else None,
        stem_downsampling=settings.stem_downsampling,
        wide_stem=settings.wide_stem,
        fixed_batch_norm=settings.fixed_batch_norm,
        inner_share=settings.inner_share,
    )


def _has_deep_stem(body: Any) -> bool:
    """Whether it is a ResNet-D (He et al., CVPR 2019) of the usual width."""
    layers = dict(body.named_children())
    is_deep = isinstance(layers.get("conv1"), nn.Sequential) and "maxpool" in layers
    return is_deep and body.bn1.num_features == STEM_CHANNELS


def _widen_stem(stem: nn.Sequential) -> None:
    """Give all three convolutions 64 channels. New ones are read with zero weights at first."""
    narrow_input = 3
    for position, layer in enumerate(stem):
        if isinstance(layer, nn.Conv2d):
            wide = nn.Conv2d(
                3 if position == 0 else STEM_CHANNELS,
                STEM_CHANNELS,
                3,
                layer.stride[0],
                1,
                bias=False,
            )
            with torch.no_grad():
                wide.weight[: layer.out_channels] = 0
                wide.weight[: layer.out_channels, :narrow_input] = layer.weight
            stem[position], narrow_input = wide, layer.out_channels
        elif isinstance(layer, nn.BatchNorm2d):
            stem[position] = nn.BatchNorm2d(STEM_CHANNELS, layer.eps)
            for key, values in stem[position].state_dict().items():
                if values.ndim:
                    values[: layer.num_features] = layer.state_dict()[key]
