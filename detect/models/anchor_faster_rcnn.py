"""The classic Faster R-CNN (Ren et al., NeurIPS 2015), from torchvision's parts."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import roi_pool

from detect.config.architectures import AnchorFasterRCNNSettings
from detect.model_file import ModelInfo
from detect.models import torchvision_parts as parts
from detect.models.anchors import FittedAnchors, Shape
from detect.models.backbone import Backbone, build_backbone
from detect.models.network import BatchDetections, ClassRows, Network, Targets

# Photos are scaled so that small lesions are about 10 px wide, so these sizes suit every dataset.
_ANCHOR_SIZES = (8, 16, 32, 64, 128, 256)
_ANCHOR_RATIOS = (0.5, 1.0, 2.0)


class _RoIPool(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, features: dict[str, Tensor], boxes: list[Tensor], _sizes: object) -> Tensor:
        pooled: Tensor = roi_pool(features["last"].contiguous(), boxes, parts.BINS, 1 / self.stride)
        return pooled


class _LevelHeads(nn.ModuleList):
    """A proposal head for each level, since each has its own anchors."""

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        outputs = [head([level]) for head, level in zip(self, levels, strict=True)]
        return [logits for (logits,), _ in outputs], [deltas for _, (deltas,) in outputs]


class AnchorFasterRCNN(Network):
    """With a `pyramid`: the given anchors, and RoIAlign. Without: the last map, and RoI pooling."""

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        *,
        pyramid: parts.TorchvisionFPN | None,
        anchors: Sequence[Shape],
        matched_iou: float,
        background_iou: float,
    ) -> None:
        super().__init__()
        self.backbone, self.pyramid = backbone, pyramid
        if pyramid:
            generator = FittedAnchors(anchors, pyramid.strides)
            head = _LevelHeads(
                RPNHead(pyramid.channels, count) for count in generator.num_anchors_per_location()
            )
        else:
            generator = AnchorGenerator((_ANCHOR_SIZES,), (_ANCHOR_RATIOS,))
            head = RPNHead(backbone.channels[-1], len(_ANCHOR_SIZES) * len(_ANCHOR_RATIOS))
        self.rpn = RegionProposalNetwork(
            generator,
            parts.with_float_output(head),
            fg_iou_thresh=matched_iou,
            bg_iou_thresh=background_iou,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 300, "testing": 1500}
            if pyramid
            else {"training": 2000, "testing": 4000},
            post_nms_top_n={"training": 1000, "testing": parts.MAX_DETECTIONS},
            nms_thresh=0.7,
            score_thresh=0.05 if pyramid else 0,
        )
        self.roi_heads = (
            pyramid.roi_heads(classes, matched_iou)
            if pyramid
            else parts.roi_heads(
                _RoIPool(backbone.strides[-1]), backbone.channels[-1], 1024, classes, matched_iou
            )
        )

    def forward(self, photos: Tensor) -> BatchDetections:
        return parts.flattened(self._run(photos, None)[0])

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        return self._run(photos, parts.per_photo(targets, len(photos)))[1]

    def class_layers(self) -> Mapping[str, ClassRows]:
        return parts.ROI_CLASS_LAYERS

    def _run(
        self, photos: Tensor, targets: parts.PerPhoto | None
    ) -> tuple[parts.PerPhoto, dict[str, Tensor]]:
        maps, images = self.backbone(photos), parts.image_list(photos)
        features = self.pyramid(maps) if self.pyramid else {"last": maps[-1].float()}
        proposals, proposal_losses = self.rpn(images, features, targets)
        results, roi_losses = self.roi_heads(features, proposals, images.image_sizes, targets)
        return results, proposal_losses | roi_losses


def build(settings: AnchorFasterRCNNSettings, info: ModelInfo) -> AnchorFasterRCNN:
    backbone = build_backbone(settings)
    return AnchorFasterRCNN(
        backbone,
        len(info.classes),
        pyramid=parts.TorchvisionFPN(backbone, settings.channels) if settings.pyramid else None,
        anchors=info.anchors,
        matched_iou=settings.matched_iou,
        background_iou=settings.background_iou,
    )
