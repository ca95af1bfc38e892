"""Boxes as tensors: `xmin, ymin, xmax, ymax` on the last axis, and leading axes that broadcast."""

import torch
from torch import Tensor

from detect.models.onnx_ops import take

_EPSILON = 1e-6
_VOTING_IOU = 0.6


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extents(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def apply_deltas(centre: Tensor, extent: Tensor, deltas: Tensor) -> Tensor:
    """The boxes that `deltas` make: a move in units of the extent, and the log of a stretch."""
    moved = centre + deltas[..., :2] * extent
    half = extent * deltas[..., 2:].clamp(-4, 4).exp() / 2
    return torch.cat([moved - half, moved + half], dim=-1)


def jittered(boxes: Tensor, spread: float) -> Tensor:
    """Randomly moved by about `spread` of their sides, and stretched by about twice that."""
    deltas = torch.randn_like(boxes) * boxes.new_tensor([1, 1, 2, 2]) * spread
    return apply_deltas(centres(boxes), extents(boxes), deltas)


def clip(boxes: Tensor, image_size: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), torch.cat([image_size, image_size]).float())


def iou(first: Tensor, second: Tensor) -> Tensor:
    intersection, union = _intersection_and_union(first, second)
    return intersection / union


def giou_loss(first: Tensor, second: Tensor) -> Tensor:
    """Generalised IoU (Rezatofighi et al., CVPR 2019)."""
    intersection, union = _intersection_and_union(first, second)
    low = torch.minimum(first[..., :2], second[..., :2])
    high = torch.maximum(first[..., 2:], second[..., 2:])
    return 2 - intersection / union - union / (_area(high - low) + _EPSILON)


def box_voting(kept: Tensor, boxes: Tensor, scores: Tensor, group: Tensor) -> Tensor:
    """The boxes at the rows `kept`, each averaged with those of its group that nearly agree.

    This tightens them (Gidaris and Komodakis, ICCV 2015).
    """
    winners = take(boxes, kept)
    agrees = (iou(winners[:, None], boxes) >= _VOTING_IOU) & (take(group, kept)[:, None] == group)
    votes = agrees.float() * scores**2
    with torch.autocast(boxes.device.type, enabled=False):
        return (votes @ boxes + winners * _EPSILON) / (votes.sum(1, keepdim=True) + _EPSILON)


def _area(extent: Tensor) -> Tensor:
    return extent[..., 0] * extent[..., 1]


def _intersection_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    low = torch.maximum(first[..., :2], second[..., :2])
    high = torch.minimum(first[..., 2:], second[..., 2:])
    intersection = _area((high - low).clamp(min=0))
    return intersection, _area(extents(first)) + _area(extents(second)) - intersection + _EPSILON
