"""Fast R-CNN (Girshick, ICCV 2015): torchvision's RoI head on proposals that nothing learns."""

from collections.abc import Mapping

import cv2
import numpy as np
import torch
from torch import Tensor

from detect.config.architectures import FastRCNNSettings
from detect.core import geometry
from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.model_file import ModelInfo
from detect.models import torchvision_parts as parts
from detect.models.backbone import Backbone, build_backbone
from detect.models.network import BatchDetections, ClassRows, Network, Targets

_SMALLEST_REGION = 12  # pixels
_HALO = 1.5
_SMALL_SIDE = 24


def region_proposals(pixels: Pixels) -> Floats:
    """Boxes around the MSER (Matas et al., 2002) of each Lab channel, and small ones' halos."""
    finder = cv2.MSER.create(2, _SMALLEST_REGION, pixels.shape[0] * pixels.shape[1] * 3 // 4, 1.0)
    channels = cv2.split(cv2.cvtColor(cv2.GaussianBlur(pixels, (0, 0), 1), cv2.COLOR_RGB2LAB))
    stretched = (cv2.normalize(channel, channel, 0, 255, cv2.NORM_MINMAX) for channel in channels)
    regions = np.concatenate(
        [np.reshape(finder.detectRegions(channel)[1], (-1, 4)) for channel in stretched]
    )
    centres, sides = regions[:, :2] + regions[:, 2:] / 2, regions[:, 2:]
    small = sides.max(axis=1, initial=0) < _SMALL_SIDE
    centres, sides = np.vstack([centres, centres[small]]), np.vstack([sides, sides[small] * _HALO])
    # Boxes of nearly one size and place count once.
    scale = np.rint(np.log2(sides) * 2)
    _, rows = np.unique(
        np.hstack([scale, np.rint(centres / 2 ** (scale / 2) * 3)]), axis=0, return_index=True
    )
    boxes = geometry.around(centres, sides)[rows]
    return np.vstack(
        [boxes, [0, 0, pixels.shape[1], pixels.shape[0]]]
    )  # so that a blank photo has one


class FastRCNN(Network):
    def __init__(
        self, backbone: Backbone, classes: int, *, pyramid: parts.TorchvisionFPN, matched_iou: float
    ) -> None:
        super().__init__()
        self.backbone, self.pyramid = backbone, pyramid
        self.roi_heads = pyramid.roi_heads(classes, matched_iou)

    def forward(self, photos: Tensor) -> BatchDetections:
        return parts.flattened(self._run(photos, None)[0])

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        return self._run(photos, parts.per_photo(targets, len(photos)))[1]

    def class_layers(self) -> Mapping[str, ClassRows]:
        return parts.ROI_CLASS_LAYERS

    def _run(
        self, photos: Tensor, targets: parts.PerPhoto | None
    ) -> tuple[parts.PerPhoto, dict[str, Tensor]]:
        proposals = [
            torch.from_numpy(region_proposals(pixels)).float().to(photos.device)
            for pixels in photos.cpu().numpy()
        ]
        features = self.pyramid(self.backbone(photos))
        return self.roi_heads(features, proposals, parts.image_list(photos).image_sizes, targets)


def build(settings: FastRCNNSettings, info: ModelInfo) -> FastRCNN:
    backbone = build_backbone(settings)
    pyramid = parts.TorchvisionFPN(backbone, settings.channels)
    return FastRCNN(backbone, len(info.classes), pyramid=pyramid, matched_iou=settings.matched_iou)
