"""Box arithmetic on tensors. Boxes are `xmin, ymin, xmax, ymax` on the last axis; leading axes broadcast."""

import torch
from torch import Tensor
from torchvision.ops import nms

_EPSILON = 1e-6


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extents(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def shifted(centre: Tensor, extent: Tensor, deltas: Tensor) -> Tensor:
    """The boxes that `deltas` make: a move in units of the extent, and the logarithm of a stretch."""
    moved = centre + deltas[..., :2] * extent
    half = extent * deltas[..., 2:].clamp(-4, 4).exp() / 2
    return torch.cat([moved - half, moved + half], dim=-1)


def clipped(boxes: Tensor, limits: Tensor) -> Tensor:
    """`limits` is the photo's width, height, width, height."""
    return torch.minimum(boxes.clamp(min=0), limits)


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    return shared / union


def giou_loss(first: Tensor, second: Tensor) -> Tensor:
    shared, union = _shared_and_union(first, second)
    hull = _area(
        torch.maximum(first[..., 2:], second[..., 2:])
        - torch.minimum(first[..., :2], second[..., :2])
    )
    return 2 - shared / union - union / (hull + _EPSILON)


def suppress(
    boxes: Tensor, scores: Tensor, photo: Tensor, limits: Tensor, max_iou: float
) -> Tensor:
    """The rows of clipped `boxes` that non-maximum suppression keeps within each photo, best first."""
    side_by_side = boxes + (photo * (limits[0] + 1))[:, None] * boxes.new_tensor([1, 0, 1, 0])
    kept: Tensor = nms(side_by_side, scores, max_iou)
    return kept


def voted(kept: Tensor, boxes: Tensor, scores: Tensor, photo: Tensor) -> Tensor:
    """The boxes at the rows `kept`, each averaged with those that nearly agree with it. This tightens them."""
    own = boxes[kept]
    agrees = (iou(own[:, None], boxes) >= 0.6) & (photo[kept][:, None] == photo)
    votes = agrees.float() * scores**2
    with torch.autocast(boxes.device.type, enabled=False):
        return (votes @ boxes + own * _EPSILON) / (votes.sum(1, keepdim=True) + _EPSILON)


def _area(extent: Tensor) -> Tensor:
    return extent[..., 0] * extent[..., 1]


def _shared_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    overlap = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(
        first[..., :2], second[..., :2]
    )
    shared = _area(overlap.clamp(min=0))
    return shared, _area(extents(first)) + _area(extents(second)) - shared + _EPSILON
