"""An Ultralytics model in the parts that our fast path exports."""

from contextlib import nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx import is_in_onnx_export

from detect.core.instances import MIN_SCORE
from detect.models import box_ops
from detect.models.fpn import Grid
from detect.models.network import BatchDetections, Features, OutlineNetwork
from detect.models.onnx_ops import arange, batched_nms, nonzero, take
from detect.yolo.reshapes import ReshapesFollowing

_MAX_DETECTIONS = 2000
_MISSED_SCORE = 0.1  # the limit counts as reached if it cuts off a box that scores more
_OVERHANG = 2048  # more than boxes reach beyond both edges
_NMS_IOU = 0.7  # Ultralytics' default
_SAME_BOX_IOU = 0.999
_SCORE_POWER = 0.1  # of a position's score, beside its IoU, in choosing it for a box


class YoloNetwork(nn.Module, OutlineNetwork):
    """It takes one photo at a time. `model` loses the layers that only its training needs."""

    def __init__(self, model: Any, *, has_outlines: bool) -> None:
        super().__init__()
        self.model, self.strides = model, tuple(int(stride) for stride in model.stride)
        if has_outlines:
            self.mask_features = ("logits", "sides", "coefficients", "prototypes")
        head = model.model[-1]
        # Of two heads, the one that is trained for NMS scores better.
        if head.cv2 is not None:
            for name, _ in list(head.named_children()):
                if name.startswith("one2one_"):
                    delattr(head, name)
        if has_outlines:
            head.proto.semseg = None
        self.eval()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.model.model[
            -1
        ].training = True  # the head, but not its layers: it then decodes nothing
        return self

    def extract_features(self, photos: Tensor) -> Features:
        """Each position's class logits, the distances to its box's sides, and its mask's parts."""
        pixels = photos.float().permute(0, 3, 1, 2) / 255
        with ReshapesFollowing(photos) if is_in_onnx_export() else nullcontext():
            raw = self.model(pixels)
        raw = raw.get("one2one", raw)
        features = {"logits": raw["scores"].transpose(1, 2), "sides": raw["boxes"].transpose(1, 2)}
        if self.mask_features:
            features["coefficients"] = raw["mask_coefficient"].transpose(1, 2)
            features["prototypes"] = raw["proto"]
        return features

    def predict_from(self, features: Features, image_size: Tensor) -> BatchDetections:
        logits = features["logits"][0]
        rows, labels = nonzero(logits.sigmoid() >= MIN_SCORE)
        scores = take(logits.reshape(-1), rows * logits.shape[1] + labels).sigmoid()
        boxes = _boxes_at(features, Grid.of(image_size, self.strides), rows)
        # Within each class, and before clipping, as it was validated in training.
        kept = batched_nms(boxes, scores, labels, image_size[0] + _OVERHANG, _NMS_IOU)
        is_within = (kept * 0 + 1).cumsum(0) <= _MAX_DETECTIONS
        is_missed = ~is_within & (take(scores, kept) > _MISSED_SCORE)
        kept = take(kept, nonzero(is_within)[0])
        return BatchDetections(
            batch_index=kept * 0,
            boxes=box_ops.clip(take(boxes, kept), image_size),
            scores=take(scores, kept),
            labels=take(labels, kept),
            capped=is_missed.long().sum(0, keepdim=True) > 0,
        )

    def mask_logits(
        self,
        features: Features,
        image_size: Tensor,
        batch_index: Tensor,
        boxes: Tensor,
        lattice: Tensor,
    ) -> Tensor:
        """The photo's prototypes, mixed by a position's coefficients (Bolya et al., ICCV 2019)."""
        rows = _positions_of(features, Grid.of(image_size, self.strides), boxes)
        coefficients = take(features["coefficients"][0], rows)
        masks = (coefficients @ features["prototypes"][0].transpose(0, 1)).transpose(0, 1)
        across, down = lattice.new_tensor([1, 0]), lattice.new_tensor([0, 1])
        shares = lattice[None, :, None] * across + lattice[:, None, None] * down
        points = boxes[:, None, None, :2] + box_ops.extents(boxes)[:, None, None] * shares
        samples = functional.grid_sample(
            masks[:, None],
            2 * points / image_size.float() - 1,
            padding_mode="border",
            align_corners=False,
        )
        return samples[:, 0]


def _boxes_at(features: Features, grid: Grid, rows: Tensor) -> Tensor:
    distances = take(features["sides"][0], rows)
    if (bins := distances.shape[1] // 4) > 1:  # a distribution over distances, for each side
        shares = distances.reshape(-1, 4, bins).softmax(2)
        distances = (shares * torch.arange(bins).float()).sum(2)
    centres, strides = grid.locate(rows)
    distances = distances * strides
    return torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], dim=1)


def _positions_of(features: Features, grid: Grid, boxes: Tensor) -> Tensor:
    """For a detection's box, the position that made it; for any other, a confident one nearby."""
    scores = features["logits"][0].amax(1).sigmoid()
    predicted = _boxes_at(features, grid, arange(grid.positions, len(scores)))
    overlaps = box_ops.iou(boxes[:, None], box_ops.clip(predicted, grid.image_size))
    fits = overlaps * scores**_SCORE_POWER + (overlaps > _SAME_BOX_IOU).float()
    return fits.argmax(1)
