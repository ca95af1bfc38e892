"""Operations whose result's shape depends on the data, for PyTorch and for ONNX alike.

Exporting with symbolic shapes takes several times as long as with fixed ones. So in an export these
emit ONNX's own operators, with some fixed length in place of the true one.
"""

import torch
from torch import Tensor
from torch.onnx import is_in_onnx_export
from torch.onnx.ops import symbolic
from torchvision import ops

_SOME_LENGTH = 7


def nonzero(mask: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the indexes at which `mask` is true."""
    if not is_in_onnx_export():
        return mask.nonzero(as_tuple=True)
    indexes = symbolic("NonZero", [mask], dtype=torch.long, shape=(mask.ndim, _SOME_LENGTH))
    return tuple(indexes[axis] for axis in range(mask.ndim))


def batched_nms(
    boxes: Tensor, scores: Tensor, group: Tensor, width: Tensor, max_iou: float
) -> Tensor:
    """The rows that NMS keeps within each `group`, best first. All boxes lie within `width`."""
    if not is_in_onnx_export():
        kept: Tensor = ops.batched_nms(boxes, scores, group, max_iou)
        return kept
    offsets = (group * (width + 1))[:, None] * boxes.new_tensor([1, 0, 1, 0])
    limits = torch.tensor([2**31]), torch.tensor([max_iou])
    inputs = (boxes + offsets)[None], scores[None, None], *limits
    return symbolic("NonMaxSuppression", inputs, dtype=torch.long, shape=(_SOME_LENGTH, 3))[:, 2]


def cut_point(values: Tensor) -> Tensor:
    """The same values as a tensor of their own, at which the graph can be cut in two."""
    if not is_in_onnx_export():
        return values
    return symbolic("Identity", [values], dtype=values.dtype, shape=values.shape)


def shape_of(values: Tensor) -> Tensor:
    if not is_in_onnx_export():
        return torch.tensor(values.shape)
    return symbolic("Shape", [values], dtype=torch.long, shape=(values.ndim,))


def arange(limit: Tensor, example_length: int) -> Tensor:
    if not is_in_onnx_export():
        return torch.arange(int(limit))
    inputs = torch.tensor(0), limit, torch.tensor(1)
    return symbolic("Range", inputs, dtype=torch.long, shape=(example_length,))


def reshape_like(values: Tensor, model: Tensor) -> Tensor:
    if not is_in_onnx_export():
        return values.reshape(model.shape)
    return symbolic(
        "Reshape",
        [values, shape_of(model)],
        {"allowzero": 1},
        dtype=values.dtype,
        shape=model.shape,
    )


def take(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, which the exporter would spell with a dozen operators."""
    if not is_in_onnx_export():
        return values[index]
    shape = (*index.shape, *values.shape[1:])
    return symbolic("Gather", [values, index], dtype=values.dtype, shape=shape)
