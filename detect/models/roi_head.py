"""The second stage: each proposal's class, a tighter box, and how good that box is."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import box_ops
from detect.models.fpn import CONTEXT_CHANNELS, STRIDES, Grid
from detect.models.network import Features, Targets
from detect.models.roi_align import pyramid_roi_align, roi_align

BOX_OUTPUTS = 5  # four deltas and the quality come before the classes
_MARGIN = 1.4  # the rim around a lesion shows where it ends
_HIDDEN = 256
_LEVEL_SIDES = (32, 64, 128)
_MATCHED_IOU = 0.4


class RoIOutputs(NamedTuple):
    boxes: Tensor  # (R, 4)
    quality_logits: Tensor  # (R,)
    class_logits: Tensor  # (R, classes)


class RoIHead(nn.Module):
    def __init__(self, channels: int, classes: int, bins: int) -> None:
        super().__init__()
        self.bins = bins
        self.region = nn.Linear(bins**2 * channels, _HIDDEN)
        self.surroundings = nn.Linear(CONTEXT_CHANNELS + 2, _HIDDEN, bias=False)
        self.hidden = nn.Sequential(
            nn.LayerNorm(_HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
        )
        self.output = nn.Linear(_HIDDEN, BOX_OUTPUTS + classes)
        self.context_classes = nn.Linear(CONTEXT_CHANNELS, classes, bias=False)
        nn.init.normal_(self.output.weight, std=0.005)
        nn.init.zeros_(self.output.bias)
        nn.init.zeros_(self.context_classes.weight)

    def forward(
        self, features: Features, grid: Grid, batch_index: Tensor, proposals: Tensor
    ) -> RoIOutputs:
        region = pyramid_roi_align(
            features["pyramid"],
            grid,
            batch_index,
            proposals,
            bins=self.bins,
            margin=_MARGIN,
            level_sides=_LEVEL_SIDES,
        ).reshape(-1, self.region.in_features)

        centre, extent = box_ops.centres(proposals), box_ops.extents(proposals).clamp(min=1)
        size, cell = grid.sizes[-1:], centre / STRIDES[-1]
        starts = batch_index * size[0, 0] * size[0, 1]
        context = roi_align(features["context"], starts, size, cell[:, :1], cell[:, 1:])
        context = context.reshape(-1, CONTEXT_CHANNELS)
        surroundings = torch.cat([context, extent.log() - 3], dim=1)

        hidden = self.hidden(self.region(region) + self.surroundings(surroundings))
        output = self.output(hidden).float()
        return RoIOutputs(
            boxes=box_ops.apply_deltas(centre, extent, output[:, :4] / 5),
            quality_logits=output[:, 4],
            class_logits=output[:, BOX_OUTPUTS:] + self.context_classes(context),
        )


def losses(
    outputs: RoIOutputs, batch_index: Tensor, proposals: Tensor, targets: Targets
) -> dict[str, Tensor]:
    with torch.no_grad():
        # A box that nothing overlaps, so that a batch of healthy photos needs no path of its own.
        boxes = functional.pad(targets.boxes, (0, 0, 0, 1))
        labels = functional.pad(targets.labels, (0, 1))
        same_photo = batch_index[:, None] == functional.pad(targets.batch_index, (0, 1))
        overlap, nearest = (box_ops.iou(proposals[:, None], boxes) * same_photo).max(1)
        matched = boxes[nearest]
        reached = box_ops.iou(outputs.boxes, matched) * (overlap > 0)
        quality = ((reached - 0.3) / 0.5).clamp(0, 1)  # from 0 at IoU 0.3 to 1 at IoU 0.8
        weight = (overlap >= _MATCHED_IOU).float()
        weight /= weight.sum().clamp(min=1)
    class_errors = functional.cross_entropy(
        outputs.class_logits, labels[nearest], reduction="none", label_smoothing=0.02
    )
    return {
        "quality": 2 * functional.binary_cross_entropy_with_logits(outputs.quality_logits, quality),
        "class": (class_errors * weight).sum(),
        "box": 2 * (box_ops.giou_loss(outputs.boxes, matched) * weight).sum(),
    }
