"""An Ultralytics detector in the two parts that our fast path exports."""

from typing import Any

import torch
from torch import Tensor, nn

from detect.core.instances import MIN_SCORE
from detect.models import box_ops
from detect.models.fpn import Grid
from detect.models.network import BatchDetections, Exportable, Features
from detect.models.onnx_ops import nonzero, take

_MAX_DETECTIONS = 2000
_OVERHANG = 2048  # more than boxes reach beyond both edges
_NMS_IOU = 0.7  # Ultralytics' own default


class YoloNetwork(nn.Module, Exportable):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.strides = model, tuple(int(stride) for stride in model.stride)

    def extract_features(self, photos: Tensor) -> Features:
        """Each position's class logits, and its distances to its box's sides."""
        raw = self.model(photos.float().permute(0, 3, 1, 2) / 255)[1]
        raw = raw.get("one2many") or raw.get("one2one") or raw  # with NMS, the first scores best
        return {"logits": raw["scores"].transpose(1, 2), "sides": raw["boxes"].transpose(1, 2)}

    def predict_from(self, features: Features, image_size: Tensor) -> BatchDetections:
        logits, sides = features["logits"][0], features["sides"][0]
        rows, labels = nonzero(logits.sigmoid() >= MIN_SCORE)
        scores = take(logits.reshape(-1), rows * logits.shape[1] + labels).sigmoid()
        distances = take(sides, rows)
        if (bins := sides.shape[1] // 4) > 1:  # a distribution over distances, for each side
            shares = distances.reshape(-1, 4, bins).softmax(2)
            distances = (shares * torch.arange(bins).float()).sum(2)
        centres, strides = Grid.of(image_size, self.strides).locate(rows)
        distances = distances * strides
        boxes = torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], dim=1)
        # Within each class, and before clipping, as it was validated in training.
        kept = box_ops.batched_nms(boxes, scores, labels, image_size[0] + _OVERHANG, _NMS_IOU)
        is_within = (kept * 0 + 1).cumsum(0) <= _MAX_DETECTIONS
        capped = (~is_within & (take(scores, kept) > 0.1)).long().sum(0, keepdim=True) > 0
        kept = take(kept, nonzero(is_within)[0])
        return BatchDetections(
            batch_index=kept * 0,
            boxes=box_ops.clip(take(boxes, kept), image_size),
            scores=take(scores, kept),
            labels=take(labels, kept),
            capped=capped,
        )
