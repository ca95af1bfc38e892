"""Our Faster R-CNN, made lean for small lesions. docs/models.md gives the reasons for its shape."""

import torch
from torch import Tensor

from detect.core.errors import LesionError
from detect.models import box_ops, roi_head, rpn
from detect.models.backbone import Backbone
from detect.models.network import MIN_SCORE, Found, Network, Targets
from detect.models.pyramid import STRIDES, Grid, Pyramid, flattened

MAX_PROPOSALS = 2000
# A box's other classes are reported too, which helps AP, but at half their score. They then stay below
# the lowest threshold that training stores, and no lesion is counted twice.
_RUNNER_UP_SHARE = 0.5
_MIN_OBJECTNESS_LOGIT = -3.5
_TRAINING_CANDIDATES = 256
_TRAINING_PROPOSALS = 48


class FasterRCNN(Network):
    min_threshold = 0.25

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        *,
        channels: int,
        separable: bool,
        region_samples: int,
    ) -> None:
        super().__init__()
        if tuple(backbone.strides) != STRIDES:
            raise LesionError(
                "stem_downsampling: false needs the detector anchor-faster-rcnn, as in the config paper"
            )
        self.backbone = backbone
        self.pyramid = Pyramid(backbone.channels, channels, separable=separable)
        self.proposal_head = rpn.ProposalHead(channels, separable=separable)
        self.roi_head = roi_head.RoIHead(channels, classes, region_samples)

    def forward(self, photos: Tensor) -> Found:
        return self.find(*self.describe(photos))

    def describe(self, photos: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The convolutional part: features (N, positions, C), anchors (N, positions, 5) and context (N, h, w, C)."""
        levels, context = self.pyramid(self.backbone(photos))
        return flattened(levels), self.proposal_head(levels).float(), context.permute(0, 2, 3, 1)

    def find(self, features: Tensor, anchors: Tensor, context: Tensor) -> Found:
        """The part that works on coordinates, which half precision would blur."""
        grid = Grid.of(context)
        photo, proposals, objectness, rank = rpn.propose(
            anchors, grid, _MIN_OBJECTNESS_LOGIT, max_iou=0.65
        )
        lost = (rank >= MAX_PROPOSALS) & (objectness > 0.1)
        capped = (rpn.membership(photo, anchors) * lost.long()).sum(1) > 0
        within = (rank < MAX_PROPOSALS).nonzero()[:, 0]
        photo, objectness = photo[within], objectness[within]

        refined = self.roi_head(features, context, grid, photo, proposals[within])
        boxes = box_ops.clipped(refined.boxes, grid.limits)
        scores = (objectness * refined.quality.sigmoid()).sqrt()
        kept = box_ops.suppress(boxes, scores, photo, grid.limits, max_iou=0.45)
        shares = refined.classes[kept].softmax(1)
        is_best = torch.arange(int(shares.shape[1]), device=shares.device) == shares.argmax(
            1, keepdim=True
        )
        class_scores = scores[kept][:, None] * torch.where(
            is_best, shares, shares * _RUNNER_UP_SHARE
        )
        where = (class_scores >= MIN_SCORE).nonzero()
        row, label = where[:, 0], where[:, 1]
        voted = box_ops.voted(kept, boxes, scores, photo)
        return Found(photo[kept][row], voted[row], class_scores[row, label], label, capped)

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        features, anchors, context = self.describe(photos)
        grid = Grid.of(context)
        with torch.no_grad():
            floor = anchors[..., 0].topk(_TRAINING_CANDIDATES, dim=1).values[:, -1:]
            photo, proposals, _, rank = rpn.propose(anchors, grid, floor, 0.7)
            within = (rank < _TRAINING_PROPOSALS).nonzero()[:, 0]
            # Shaken copies of the truth teach the second stage before the first proposes well, and on crowded photos.
            truth = targets.boxes.repeat(2, 1)
            shake = torch.randn_like(truth) * truth.new_tensor([0.1, 0.1, 0.2, 0.2])
            shaken = box_ops.shifted(box_ops.centres(truth), box_ops.extents(truth), shake)
            photo = torch.cat([photo[within], targets.photo.repeat(2)])
            proposals = torch.cat([proposals[within], box_ops.clipped(shaken, grid.limits)])
        refined = self.roi_head(features.float(), context.float(), grid, photo, proposals)
        return rpn.losses(anchors, grid, targets) | roi_head.losses(
            refined, photo, proposals, targets
        )
