"""Channel pruning of a MobileNetV2, fitted to the user's photos.

ImageNet needs every inner channel; photos of one crop don't. Each block keeps those that best
explain its output on a sample of training photos, and its projection is refitted by least squares
to make up for the others (He, Zhang and Sun, ICCV 2017).
"""

from typing import Any

import torch
from torch import Tensor, nn

_CHANNEL_STEP = 16  # CPUs work on so many channels at a time
_PHOTOS_A_PASS = 4
_ROWS_A_PASS = 2048
_RIDGE = 0.05


@torch.no_grad()
def prune_channels(body: nn.Module, share: float, photos: Tensor | None) -> None:
    """Keep `share` of each block's inner channels.

    Without normalised `photos` (N, 3, H, W), only the shapes change. A network whose blocks aren't
    all those of MobileNetV2 is left as it is.
    """
    blocks: list[Any] = [
        block for block in body.modules() if "conv_pwl" in dict(block.named_children())
    ]
    if not (blocks and all(map(_is_plain, blocks))):
        return
    body.eval()
    if photos is None:
        for block in blocks:
            _keep(block, torch.arange(_kept_count(block, share)))
    else:
        whole = pruned = _inputs_of(blocks[0], body, photos)
        for block in blocks:
            whole = [block(part) for part in whole]
            # The aim is the whole network's output, so a block also corrects earlier ones' loss.
            _refit(block, _kept_count(block, share), pruned, whole)
            pruned = [block(part) for part in pruned]
    body.train()


def _is_plain(block: Any) -> bool:
    """Whether it only widens, filters each channel by itself and narrows again."""
    layers = [name for name, layer in block.named_children() if not isinstance(layer, nn.Identity)]
    return layers == ["conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3"] and isinstance(
        block.conv_dw, nn.Conv2d
    )


def _inputs_of(block: nn.Module, body: nn.Module, photos: Tensor) -> list[Tensor]:
    seen: list[Tensor] = []
    with block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        for part in photos.split(_PHOTOS_A_PASS):
            body(part)
    return seen


def _kept_count(block: Any, share: float) -> int:
    inner: int = block.conv_pw.out_channels
    return min(inner, max(1, round(share * inner / _CHANNEL_STEP)) * _CHANNEL_STEP)


def _refit(block: Any, count: int, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    rows = []
    for source, wanted in zip(inputs, outputs, strict=True):
        inner = block.bn2(block.conv_dw(block.bn1(block.conv_pw(source))))
        pairs = (
            torch.cat([inner, wanted - source if block.has_skip else wanted], 1)
            .permute(0, 2, 3, 1)
            .flatten(0, 2)
        )
        rows.append(pairs[torch.randperm(len(pairs))[:_ROWS_A_PASS]])
    samples, width = torch.cat(rows), block.conv_pw.out_channels
    mean, covariance = samples.mean(0).double(), samples.T.cov().double()

    # A ridge draws the fit towards ImageNet's weights, for channels that the sample hardly woke.
    scale = block.bn3.weight * (block.bn3.running_var + block.bn3.eps).rsqrt()
    ridge = _RIDGE * covariance.diagonal()[:width].mean() + 1e-9
    gram = covariance[:width, :width] + ridge * torch.eye(width)
    moments = covariance[:width, width:] + ridge * block.conv_pwl.weight.flatten(1).T * scale
    kept = _forward_selection(gram, moments, count)
    weights = torch.linalg.solve(gram[kept][:, kept], moments[kept])
    _keep(block, kept)
    block.conv_pwl.weight.copy_((weights / scale).T[:, :, None, None])
    block.bn3.running_mean.copy_((block.bn3.bias - mean[width:] + mean[kept] @ weights) / scale)


def _forward_selection(gram: Tensor, moments: Tensor, count: int) -> Tensor:
    """Each time, the channel that explains most of what the chosen ones leave unexplained."""
    factor, variance, moments = (
        gram.new_zeros(count, len(gram)),
        gram.diagonal().clone(),
        moments.clone(),
    )
    chosen = []
    for step in range(count):
        best = int(
            (moments.square().sum(1) / variance).nan_to_num(0).add(variance.isfinite()).argmax()
        )
        factor[step] = (gram[best] - factor[:step, best] @ factor[:step]) / variance[best].sqrt()
        moments -= torch.outer(factor[step], moments[best] / variance[best].sqrt())
        variance -= factor[step] ** 2
        variance[best] = torch.inf
        chosen.append(best)
    return torch.tensor(sorted(chosen))


def _keep(block: Any, kept: Tensor) -> None:
    for layer in (block.conv_pw, block.bn1, block.conv_dw, block.bn2):
        for name, values in layer.state_dict(keep_vars=True).items():
            if values.ndim:
                setattr(
                    layer,
                    name,
                    nn.Parameter(values[kept]) if values.requires_grad else values[kept],
                )
    block.conv_pwl.weight = nn.Parameter(block.conv_pwl.weight[:, kept])
    block.conv_pw.out_channels = block.conv_pwl.in_channels = block.bn1.num_features = len(kept)
    block.conv_dw.in_channels = block.conv_dw.out_channels = block.conv_dw.groups = (
        block.bn2.num_features
    ) = len(kept)
