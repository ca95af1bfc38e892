"""Operations whose stock gradients are slow on a CPU. Values and gradients are the same."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models.onnx_ops import take


def _trains_on_cpu(*tensors: Tensor) -> bool:
    return (
        tensors[0].is_cpu
        and torch.is_grad_enabled()
        and any(tensor.requires_grad for tensor in tensors)
    )


def conv2d(
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> Tensor:
    if (
        groups > 1
        and stride != (1, 1)
        and features.dtype != torch.float32
        and _trains_on_cpu(features)
    ):
        # oneDNN's gradient of a strided depthwise convolution is 30 times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            return functional.conv2d(
                features.float(), weight, bias, stride, padding, dilation, groups
            ).to(features.dtype)
    return functional.conv2d(features, weight, bias, stride, padding, dilation, groups)


class ReLU6(nn.Module):
    """In place. The stock one copies its input for the gradient, though the output would do."""

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = (
            _ReLU6.apply(features) if _trains_on_cpu(features) else functional.relu6(features, True)
        )
        return output


class _ReLU6(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        ctx.mark_dirty(features.clamp_(0, 6))
        ctx.save_for_backward(features)
        return features

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        passed: Tensor = torch.ops.aten.hardtanh_backward(gradient, ctx.saved_tensors[0], 0, 6)
        return passed


def mix_rows(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums (M, C) of `rows` (positions, C), given `index` and `weights` (M, K)."""
    if _trains_on_cpu(rows):
        return functional.embedding_bag(index, rows, per_sample_weights=weights, mode="sum")
    picked = take(rows, index)
    if torch.onnx.is_in_onnx_export():  # ONNX Runtime takes four times as long over the broadcast
        return (weights[:, None] @ picked)[:, 0]
    return (picked * weights[:, :, None]).sum(1)
