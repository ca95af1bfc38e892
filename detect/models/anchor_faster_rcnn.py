"""The classic Faster R-CNN, from torchvision's parts: anchors on the last feature map, and RoI pooling."""

import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import roi_pool

from detect.models.backbone import Backbone
from detect.models.network import Found, Network, Targets

# Photos are scaled so that small lesions are about 10 px wide, so these sizes suit every dataset.
_ANCHOR_SIZES = (8, 16, 32, 64, 128, 256)
_ANCHOR_RATIOS = (0.5, 1.0, 2.0)
_BINS = 7
_HIDDEN = 1024
_MAX_DETECTIONS = 1000


class _RoIPool(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, features: dict[str, Tensor], boxes: list[Tensor], _sizes: object) -> Tensor:
        pooled: Tensor = roi_pool(features["last"], boxes, _BINS, 1 / self.stride)
        return pooled


class AnchorFasterRCNN(Network):
    def __init__(self, backbone: Backbone, classes: int, *, matched_iou: float, background_iou: float) -> None:
        super().__init__()
        self.backbone = backbone
        channels = backbone.channels[-1]
        self.rpn = RegionProposalNetwork(
            AnchorGenerator((_ANCHOR_SIZES,), (_ANCHOR_RATIOS,)),
            RPNHead(channels, len(_ANCHOR_SIZES) * len(_ANCHOR_RATIOS)),
            fg_iou_thresh=matched_iou,
            bg_iou_thresh=background_iou,
            batch_size_per_image=256,
            positive_fraction=0.5,
            pre_nms_top_n={"training": 2000, "testing": 4000},
            post_nms_top_n={"training": 1000, "testing": _MAX_DETECTIONS},
            nms_thresh=0.7,
        )
        self.roi_heads = RoIHeads(
            _RoIPool(backbone.strides[-1]),
            TwoMLPHead(channels * _BINS**2, _HIDDEN),
            FastRCNNPredictor(_HIDDEN, classes + 1),
            fg_iou_thresh=matched_iou,
            bg_iou_thresh=matched_iou,
            batch_size_per_image=128,
            positive_fraction=0.25,
            bbox_reg_weights=None,
            score_thresh=0.01,
            nms_thresh=0.5,
            detections_per_img=_MAX_DETECTIONS,
        )

    def forward(self, photos: Tensor) -> Found:
        results, _ = self._run(photos, None)
        counts = torch.tensor([len(result["boxes"]) for result in results], device=photos.device)
        boxes, scores, labels = (
            torch.cat([result[key] for result in results]) for key in ("boxes", "scores", "labels")
        )
        return Found(torch.repeat_interleave(counts), boxes, scores, labels - 1, counts >= _MAX_DETECTIONS)

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        counts = targets.photo.bincount(minlength=len(photos)).tolist()
        per_photo = zip(targets.boxes.split(counts), targets.labels.split(counts), strict=True)
        return self._run(photos, [{"boxes": boxes, "labels": labels + 1} for boxes, labels in per_photo])[1]

    def _run(
        self, photos: Tensor, targets: list[dict[str, Tensor]] | None
    ) -> tuple[list[dict[str, Tensor]], dict[str, Tensor]]:
        features = {"last": self.backbone(photos)[-1].float().contiguous()}
        images = ImageList(photos.permute(0, 3, 1, 2), [(photos.shape[1], photos.shape[2])] * len(photos))
        # torchvision decodes boxes in the precision of its layers, and half precision would blur them.
        with torch.autocast(photos.device.type, enabled=False):
            proposals, proposal_losses = self.rpn(images, features, targets)
            results, roi_losses = self.roi_heads(features, proposals, images.image_sizes, targets)
        return results, proposal_losses | roi_losses
