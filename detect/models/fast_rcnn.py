"""Fast R-CNN: torchvision's RoI head on fixed proposals, which nothing learns."""

import cv2
import numpy as np
import torch
from torch import Tensor

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.models import torchvision_parts as parts
from detect.models.backbone import Backbone
from detect.models.network import PROPOSAL, Found, Network, Targets

_SMALLEST_REGION = 12  # pixels
_HALO = 1.5
_SMALL_SIDE = 24


def region_proposals(pixels: Pixels) -> Floats:
    """Boxes around OpenCV's maximally stable regions in each Lab channel, and around the small ones' halos."""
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
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])[rows]
    return np.vstack(
        [boxes, [0, 0, pixels.shape[1], pixels.shape[0]]]
    )  # so that a blank photo has one


class FastRCNN(Network):
    def __init__(
        self, backbone: Backbone, classes: int, *, pyramid: parts.RegionPyramid, matched_iou: float
    ) -> None:
        super().__init__()
        self.backbone, self.pyramid, self.propose = backbone, pyramid, region_proposals
        self.roi_heads = pyramid.roi_heads(classes, matched_iou)

    def forward(self, photos: Tensor) -> Found:
        proposals = [
            torch.from_numpy(region_proposals(pixels)).float() for pixels in photos.cpu().numpy()
        ]
        return parts.found(self._run(photos, [own.to(photos.device) for own in proposals], None)[0])

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        proposed, truth = (
            parts.per_photo(Targets(*(column[rows] for column in targets)), len(photos))
            for rows in (targets.labels == PROPOSAL, targets.labels != PROPOSAL)
        )
        whole = targets.boxes.new_tensor(
            [[0, 0, photos.shape[2], photos.shape[1]]]
        )  # a crop may hold none
        return self._run(photos, [torch.cat([own["boxes"], whole]) for own in proposed], truth)[1]

    def _run(
        self, photos: Tensor, proposals: list[Tensor], targets: parts.PerPhoto | None
    ) -> tuple[parts.PerPhoto, dict[str, Tensor]]:
        features = self.pyramid(self.backbone(photos))
        return self.roi_heads(features, proposals, parts.image_list(photos).image_sizes, targets)
