"""torchvision's SSD: its heads, matching, hard-negative mining and decoding, on our backbones and anchors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import ssd, ssdlite
from torchvision.ops import box_iou

from detect.models import torchvision_parts as parts
from detect.models.anchors import FittedAnchors, Shape
from detect.models.backbone import Backbone
from detect.models.network import MIN_SCORE, Found, Network, Targets

_LENGTH = 10  # of each position's features, as SSD does for conv4_3
_BACKGROUND_LOGIT = (
    4.0  # nearly all anchors are background; starting there saves a short run many steps
)


class SSD(Network):
    """On the maps at strides 8, 16 and 32. `separable` takes SSDLite's heads."""

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        *,
        anchors: Sequence[Shape],
        separable: bool,
        matched_iou: float,
    ) -> None:
        super().__init__()
        self.backbone, channels = backbone, backbone.channels[1:]
        generator = FittedAnchors(anchors, backbone.strides[1:])
        layout = channels, generator.num_anchors_per_location(), classes + 1
        head = ssdlite.SSDLiteHead(*layout, nn.BatchNorm2d) if separable else ssd.SSDHead(*layout)
        for own in (head.classification_head, head.regression_head):
            for level in own.module_list:
                last = level[-1] if separable else level
                nn.init.normal_(last.weight, std=0.01 if separable else 0.002)
                if own is head.classification_head:
                    nn.init.constant_(last.bias.detach()[:: classes + 1], _BACKGROUND_LOGIT)
        self.ssd = ssd.SSD(
            nn.Identity(),
            generator,
            (0, 0),  # its own resizing isn't used
            classes + 1,
            head=parts.with_float_output(head),
            score_thresh=MIN_SCORE,
            detections_per_img=parts.MAX_DETECTIONS,
            iou_thresh=matched_iou,
            topk_candidates=2 * parts.MAX_DETECTIONS,
        )

    def forward(self, photos: Tensor) -> Found:
        return parts.found(
            self.ssd.postprocess_detections(
                *self._run(photos), parts.image_list(photos).image_sizes
            )
        )

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        outputs, anchors = self._run(photos)
        truth = parts.per_photo(targets, len(photos))
        unmatched = torch.full((len(anchors[0]),), -1, device=photos.device)
        matches = [
            self.ssd.proposal_matcher(box_iou(own["boxes"], anchors[0]))
            if len(own["boxes"])
            else unmatched
            for own in truth
        ]
        losses: dict[str, Tensor] = self.ssd.compute_loss(truth, outputs, anchors, matches)
        return losses

    def _run(self, photos: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        maps = [_LENGTH * functional.normalize(level) for level in self.backbone(photos)[1:]]
        return self.ssd.head(maps), self.ssd.anchor_generator(parts.image_list(photos), maps)
