"""ImageNet backbones from timm, with the three-convolution stem and CBAM as settings."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import timm
import torch
from torch import Tensor, nn

from detect.core.errors import LesionError
from detect.models import fast_ops
from detect.models.cbam import CBAM
from detect.models.slimming import slim

STEM_CHANNELS = 64


class _Pretrained(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str, **options: Any) -> None:
        super().__init__()
        self.body = _timm_model(name, weights, **options)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, 255 * torch.tensor(self.body.pretrained_cfg[statistic]))

    def normalised(self, photos: Tensor) -> Tensor:
        return ((photos.float() - self.mean) / self.std).permute(0, 3, 1, 2)


class Encoder(_Pretrained):
    """Photos (N, H, W, 3) in 0 to 255 → what the ImageNet classifier of `name` would read: (N, `features`)."""

    def __init__(self, name: str, *, weights: str, fixed_batch_norm: bool) -> None:
        super().__init__(name, weights, num_classes=0)
        self.features: int = self.body.head_hidden_size
        self.last_map = nn.Identity()  # for `explain` to watch
        if fixed_batch_norm:
            _fix_batch_norms(self.body, siblings_only=True)

    def forward(self, photos: Tensor) -> Tensor:
        return self.body.forward_head(
            self.last_map(self.body.forward_features(self.normalised(photos))), True
        )


class Backbone(_Pretrained):
    """Photos (N, H, W, 3) in 0 to 255 → four feature maps (N, `channels[i]`, H / `strides[i]`, W / `strides[i]`).

    `weights` is `imagenet`, `random`, or the path of timm's safetensors file for `name`. `sample` gives the photos that
    decide which `inner_share` of a MobileNetV2's channels stays.
    """

    def __init__(
        self,
        name: str,
        *,
        weights: str,
        cbam: CBAM | None,
        stem_downsampling: bool,
        fixed_batch_norm: bool,
        inner_share: float = 1,
        sample: Callable[[], Tensor] | None = None,
    ) -> None:
        super().__init__(name, weights, features_only=True, out_indices=(-4, -3, -2, -1))
        self.channels: list[int] = self.body.feature_info.channels()
        self.strides: list[int] = self.body.feature_info.reduction()
        if self.strides != [4, 8, 16, 32]:
            raise LesionError(
                f"backbone '{name}' has features at strides {self.strides}, not at 4, 8, 16 and 32"
            )

        stem = getattr(self.body, "conv1", None)
        if (
            isinstance(stem, nn.Sequential)
            and hasattr(self.body, "maxpool")
            and self.body.bn1.num_features == STEM_CHANNELS
        ):
            _widen_stem(stem)
            if not stem_downsampling:
                self.body.conv1[0].stride = (1, 1)
                self.strides = [stride // 4 for stride in self.strides]
            pool = self.body.maxpool if stem_downsampling else nn.Identity()
            self.body.maxpool = nn.Sequential(pool, *([cbam] if cbam else []))
        elif cbam or not stem_downsampling:
            raise LesionError(
                f"backbone '{name}' has no stem of three convolutions and 64 channels: set cbam to false and "
                "stem_downsampling to true, or take a ResNet-D such as resnet34d.ra2_in1k"
            )
        if inner_share < 1:
            slim(
                self.body,
                inner_share,
                self.normalised(sample()) if sample and weights != "random" else None,
            )
        if fixed_batch_norm:
            _fix_batch_norms(self.body)

    def forward(self, photos: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.body(self.normalised(photos))
        return features


class ScaledConv(nn.Module):
    """A convolution and the batch norm after it, with ImageNet's statistics, as one convolution.

    Scaling the weights costs far less than scaling the features, and small batches can't upset the statistics.
    """

    scale: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight.detach() * (norm.running_var + norm.eps).rsqrt()
        shift = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias.detach()
        self.weight = conv.weight
        self.bias = nn.Parameter(norm.bias.detach() - shift * scale)
        self.register_buffer("scale", scale[:, None, None, None])
        self.layout = conv.stride, conv.padding, conv.dilation, conv.groups

    def forward(self, features: Tensor) -> Tensor:
        return fast_ops.conv2d(features, self.weight * self.scale, self.bias, *self.layout)


def _timm_model(name: str, weights: str, **options: Any) -> Any:
    logging.getLogger("timm").setLevel(
        logging.ERROR
    )  # it warns of the classifier that we leave out
    try:
        body: Any = timm.create_model(name, **options)
    except (RuntimeError, AssertionError, IndexError) as error:
        raise LesionError(
            f"backbone '{name}' is not a timm model that we can use ({error})"
        ) from error
    if weights == "random":
        return body
    path = (
        _imagenet_file(name, body.pretrained_cfg.get("hf_hub_id"))
        if weights == "imagenet"
        else Path(weights)
    )
    try:
        with safetensors.safe_open(path, "pt") as file:
            # For feature maps, timm renames VGG's `features.0` to `features_0`. Its 500 MB of dense layers stay unread.
            stored = {key.replace(".", "_"): key for key in file.keys()}  # noqa: SIM118
            keys = {key: stored.get(key.replace(".", "_")) for key in body.state_dict()}
            state = {
                key: file.get_tensor(stored_key) for key, stored_key in keys.items() if stored_key
            }
        missing = body.load_state_dict(state, strict=False).missing_keys
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise LesionError(
            f"{path}: not usable as weights of '{name}' ({str(error).splitlines()[0]})"
        ) from error
    if missing:
        raise LesionError(
            f"{path}: not weights of '{name}'; it lacks {missing[0]} and {len(missing) - 1} more"
        )
    return body


def _imagenet_file(name: str, repository: str | None) -> Path:
    """The weights from the cache. Only if they aren't there is the network used."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if not repository:
        raise LesionError(
            f"backbone '{name}' has no ImageNet weights; name a file or 'random' in training.weights"
        )
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    logging.getLogger(__name__).info("Downloading the ImageNet weights of %s, once", name)
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except (
        Exception
    ) as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise LesionError(
            f"The ImageNet weights of '{name}' could not be downloaded ({type(error).__name__}). Connect and try "
            f"again, or fetch https://huggingface.co/{repository}/resolve/main/model.safetensors elsewhere and name "
            "that file in the setting training.weights"
        ) from error


def _widen_stem(stem: nn.Sequential) -> None:
    """Give all three convolutions 64 channels. The new ones are read with zero weights, so the output is the same."""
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


def _fix_batch_norms(body: nn.Module, *, siblings_only: bool = False) -> None:
    """Fold each batch norm into the plain convolution before it.

    A whole network needs `siblings_only`: its last batch norm may follow a sum of blocks, and not one convolution.
    """
    leaves = [
        (name, module)
        for name, module in body.named_modules()
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d)
    ]
    for (conv_name, conv), (norm_name, norm) in zip(leaves, leaves[1:], strict=False):
        # In pre-activation networks the next batch norm belongs to another block.
        block = norm_name.rpartition(".")[0]
        same_block = (
            conv_name.rpartition(".")[0] == block if siblings_only else conv_name.startswith(block)
        )
        if (
            type(conv) is nn.Conv2d
            and isinstance(norm, nn.BatchNorm2d)
            and norm.affine
            and same_block
        ):
            body.set_submodule(conv_name, ScaledConv(conv, norm))
            act = getattr(norm, "act", nn.Identity())  # timm keeps the activation inside
            body.set_submodule(norm_name, fast_ops.ReLU6() if isinstance(act, nn.ReLU6) else act)
