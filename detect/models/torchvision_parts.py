"""What the detectors that are built from torchvision's parts share."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from detect.core.instances import MIN_SCORE
from detect.models.backbone import Backbone
from detect.models.network import BatchDetections, ClassRows, Targets

PerPhoto = list[dict[str, Tensor]]
MAX_DETECTIONS = 1000
BINS = 7
# The background comes before the classes.
ROI_CLASS_LAYERS = {
    "roi_heads.box_predictor.cls_score": ClassRows(shared=1),
    "roi_heads.box_predictor.bbox_pred": ClassRows(shared=4, per_class=4),
}


def image_list(photos: Tensor) -> ImageList:
    return ImageList(photos.permute(0, 3, 1, 2), [(photos.shape[1], photos.shape[2])] * len(photos))


def per_photo(targets: Targets, photos: int) -> PerPhoto:
    """torchvision numbers its classes from 1."""
    counts = targets.batch_index.bincount(minlength=photos).tolist()
    parts = zip(targets.boxes.split(counts), targets.labels.split(counts), strict=True)
    return [{"boxes": boxes, "labels": labels + 1} for boxes, labels in parts]


def flattened(results: PerPhoto) -> BatchDetections:
    def joined(key: str) -> Tensor:
        return torch.cat([result[key] for result in results])

    boxes = joined("boxes")
    counts = torch.tensor([len(result["boxes"]) for result in results], device=boxes.device)
    return BatchDetections(
        batch_index=torch.repeat_interleave(counts),
        boxes=boxes,
        scores=joined("scores"),
        labels=joined("labels") - 1,
        capped=counts >= MAX_DETECTIONS,
    )


def with_float_output[Module: nn.Module](module: Module) -> Module:
    """torchvision decodes boxes in the precision of its layers' output; half would blur them."""
    module.register_forward_hook(lambda _module, _inputs, output: _floats(output))
    return module


def _floats(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float()
    if isinstance(value, dict):
        return {key: _floats(part) for key, part in value.items()}
    return type(value)(map(_floats, value))


def roi_heads(
    pool: nn.Module, channels: int, hidden: int, classes: int, matched_iou: float
) -> RoIHeads:
    return RoIHeads(
        pool,
        TwoMLPHead(channels * BINS**2, hidden),
        with_float_output(FastRCNNPredictor(hidden, classes + 1)),
        fg_iou_thresh=matched_iou,
        bg_iou_thresh=matched_iou,
        batch_size_per_image=128,
        positive_fraction=0.25,
        bbox_reg_weights=None,
        score_thresh=MIN_SCORE,
        nms_thresh=0.5,
        detections_per_img=MAX_DETECTIONS,
    )


class TorchvisionFPN(nn.Module):
    """An FPN at strides 4, 8 and 16: at 16 alone, a small lesion is less than one cell."""

    def __init__(self, backbone: Backbone, channels: int) -> None:
        super().__init__()
        self.strides, self.channels = backbone.strides[:3], channels
        self.inputs = backbone.channels[:3]
        self.levels = FeaturePyramidNetwork(self.inputs, channels, norm_layer=nn.BatchNorm2d)
        self.deepest = nn.Conv2d(backbone.channels[3], self.inputs[-1], 1)
        nn.init.zeros_(self.deepest.weight)

    def forward(self, maps: list[Tensor]) -> dict[str, Tensor]:
        top = maps[2] + functional.interpolate(self.deepest(maps[3]), scale_factor=2.0).to(
            maps[2].dtype
        )
        levels: dict[str, Tensor] = self.levels(dict(zip("012", [*maps[:2], top], strict=True)))
        return {name: level.float() for name, level in levels.items()}

    def roi_heads(self, classes: int, matched_iou: float) -> RoIHeads:
        pool = MultiScaleRoIAlign(list("012"), BINS, sampling_ratio=1, canonical_scale=112)
        return roi_heads(pool, self.channels, 512, classes, matched_iou)
