"""The second stage: each proposal's class, a tighter box, and how good that box is."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from detect.models import box_ops
from detect.models.network import Targets
from detect.models.pyramid import CONTEXT_CHANNELS, STRIDES, Grid, sample

_MARGIN = 1.4  # the rim around a lesion shows where it ends
_HIDDEN = 256
_LEVEL_SIDES = (32, 64, 128)  # a box moves up one level of the pyramid at each


class Refined(NamedTuple):
    boxes: Tensor  # (R, 4)
    quality: Tensor  # (R,) logits
    classes: Tensor  # (R, classes) logits


class RoIHead(nn.Module):
    def __init__(self, channels: int, classes: int, samples: int) -> None:
        super().__init__()
        self.samples = samples  # along each side of a region
        self.region = nn.Linear(samples**2 * channels, _HIDDEN)
        self.surroundings = nn.Linear(CONTEXT_CHANNELS + 2, _HIDDEN, bias=False)
        self.hidden = nn.Sequential(
            nn.LayerNorm(_HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
        )
        self.output = nn.Linear(_HIDDEN, 5 + classes)
        self.context_classes = nn.Linear(CONTEXT_CHANNELS, classes, bias=False)
        nn.init.normal_(self.output.weight, std=0.005)
        nn.init.zeros_(self.output.bias)
        nn.init.zeros_(self.context_classes.weight)

    def forward(
        self, features: Tensor, context: Tensor, grid: Grid, photo: Tensor, boxes: Tensor
    ) -> Refined:
        """`features` is (N, positions, C) and `context` (N, h, w, C); R `boxes` lie on the photos `photo`."""
        centre, extent = box_ops.centres(boxes), box_ops.extents(boxes).clamp(min=1)
        level = (extent[:, :1] * extent[:, 1:] >= boxes.new_tensor(_LEVEL_SIDES) ** 2).long().sum(1)
        lattice = (
            (torch.arange(self.samples, device=boxes.device) + 0.5) / self.samples - 0.5
        ) * _MARGIN
        points = (centre[:, :, None] + extent[:, :, None] * lattice) / grid.strides[level][
            :, None, None
        ]
        starts = photo * features.shape[1] + grid.starts[level]
        region = sample(
            features.flatten(0, 1), starts, grid.sizes[level], points[:, 0], points[:, 1]
        )

        coarse, cell = grid.sizes[-1:], centre / STRIDES[-1]
        around = sample(
            context.flatten(0, 2),
            photo * coarse[0, 0] * coarse[0, 1],
            coarse,
            cell[:, :1],
            cell[:, 1:],
        )
        described = torch.cat([around, extent.log() - 3], dim=1)
        output = self.output(
            self.hidden(self.region(region) + self.surroundings(described))
        ).float()
        refined = box_ops.shifted(centre, extent, output[:, :4] / 5)
        return Refined(refined, output[:, 4], output[:, 5:] + self.context_classes(around))


def losses(
    refined: Refined, photo: Tensor, proposals: Tensor, targets: Targets
) -> dict[str, Tensor]:
    with torch.no_grad():
        # A box that nothing overlaps, so that a batch of healthy photos needs no path of its own.
        boxes, labels = (
            functional.pad(targets.boxes, (0, 0, 0, 1)),
            functional.pad(targets.labels, (0, 1)),
        )
        same_photo = photo[:, None] == functional.pad(targets.photo, (0, 1))
        overlap, nearest = (box_ops.iou(proposals[:, None], boxes) * same_photo).max(1)
        matched = boxes[nearest]
        reached = box_ops.iou(refined.boxes, matched) * (overlap > 0)
        wanted = ((reached - 0.3) / 0.5).clamp(0, 1)  # from 0 at IoU 0.3 to 1 at IoU 0.8
        weight = (overlap >= 0.4).float()
        weight /= weight.sum().clamp(min=1)
    class_errors = functional.cross_entropy(
        refined.classes, labels[nearest], reduction="none", label_smoothing=0.02
    )
    return {
        "quality": 2 * functional.binary_cross_entropy_with_logits(refined.quality, wanted),
        "class": (class_errors * weight).sum(),
        "box": 2 * (box_ops.giou_loss(refined.boxes, matched) * weight).sum(),
    }
