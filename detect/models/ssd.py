"""SSD (Liu et al., ECCV 2016): torchvision's heads, losses and decoding, on our backbones."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import ssd, ssdlite
from torchvision.ops import box_iou

from detect.config.architectures import SSDSettings
from detect.core.instances import MIN_SCORE
from detect.model_file import ModelInfo
from detect.models import torchvision_parts as parts
from detect.models.anchors import FittedAnchors, Shape
from detect.models.backbone import Backbone, build_backbone
from detect.models.network import BatchDetections, ClassRows, Network, Targets

_LENGTH = 10  # of each position's features, as SSD does for conv4_3
# Nearly all anchors are background; starting there saves a short run many steps.
_BACKGROUND_LOGIT = 4.0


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
        for branch in (head.classification_head, head.regression_head):
            for level in branch.module_list:
                last = level[-1] if separable else level
                nn.init.normal_(last.weight, std=0.01 if separable else 0.002)
                if branch is head.classification_head:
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

    def forward(self, photos: Tensor) -> BatchDetections:
        return parts.flattened(
            self.ssd.postprocess_detections(
                *self._run(photos), parts.image_list(photos).image_sizes
            )
        )

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        outputs, anchors = self._run(photos)
        truth = parts.per_photo(targets, len(photos))
        unmatched = torch.full((len(anchors[0]),), -1, device=photos.device)
        matches = [
            self.ssd.proposal_matcher(box_iou(photo["boxes"], anchors[0]))
            if len(photo["boxes"])
            else unmatched
            for photo in truth
        ]
        losses: dict[str, Tensor] = self.ssd.compute_loss(truth, outputs, anchors, matches)
        return losses

    def class_layers(self) -> Mapping[str, ClassRows]:
        levels = self.ssd.head.classification_head.module_list.named_children()
        prefix = "ssd.head.classification_head.module_list"
        last_layers = (
            list(level.named_modules(prefix=f"{prefix}.{name}"))[-1] for name, level in levels
        )
        return {name: ClassRows(shared=1) for name, _ in last_layers}

    def _run(self, photos: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        maps = [_LENGTH * functional.normalize(level) for level in self.backbone(photos)[1:]]
        return self.ssd.head(maps), self.ssd.anchor_generator(parts.image_list(photos), maps)


def build(settings: SSDSettings, info: ModelInfo) -> SSD:
    return SSD(
        build_backbone(settings),
        len(info.classes),
        anchors=info.anchors,
        separable=settings.separable,
        matched_iou=settings.matched_iou,
    )
