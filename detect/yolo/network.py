"""An Ultralytics detector behind the two calls that our fast path traces."""

from typing import Any

import torch
from torch import Tensor, nn

from detect.models import box_ops
from detect.models.network import MIN_SCORE, Found
from detect.models.pyramid import Grid

_MAX_DETECTIONS = 2000
_OVERHANG = 2048  # more than boxes reach beyond both edges
_MAX_IOU = 0.7  # Ultralytics' own default


class YoloNetwork(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.strides = model, tuple(int(stride) for stride in model.stride)

    def describe(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Class logits (1, positions, classes), each position's distances to its box's sides, and the coarsest map."""
        raw = self.model(photos.float().permute(0, 3, 1, 2) / 255)[1]
        raw = (
            raw.get("one2many") or raw.get("one2one") or raw
        )  # with suppression, the first scores best
        return (
            raw["scores"].transpose(1, 2),
            raw["boxes"].transpose(1, 2),
            raw["feats"][-1][:, :1].permute(0, 2, 3, 1),
        )

    def find(self, logits: Tensor, sides: Tensor, coarsest: Tensor) -> Found:
        grid, scores = Grid.of(coarsest, self.strides), logits[0].sigmoid()
        where = (scores >= MIN_SCORE).nonzero()
        rows, labels = where[:, 0], where[:, 1]
        distances, scores = sides[0][rows], scores[rows, labels]
        if (bins := int(sides.shape[2]) // 4) > 1:  # a distribution over distances, for each side
            distances = (
                distances.reshape(-1, 4, bins).softmax(2) * torch.arange(bins).float()
            ).sum(2)
        centres, strides = grid.locate(rows)
        boxes = torch.cat(
            [centres - distances[:, :2] * strides, centres + distances[:, 2:] * strides], dim=1
        )
        # Within each class, and before clipping, as it was validated in training.
        kept = box_ops.suppress(boxes, scores, labels, grid.limits + _OVERHANG, _MAX_IOU)
        capped = (scores[kept][_MAX_DETECTIONS:] > 0.1).long().sum(0, keepdim=True) > 0
        kept = kept[:_MAX_DETECTIONS]
        return Found(
            torch.zeros_like(kept),
            box_ops.clipped(boxes[kept], grid.limits),
            scores[kept],
            labels[kept],
            capped,
        )
