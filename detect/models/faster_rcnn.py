"""Our Faster R-CNN (Ren et al., NeurIPS 2015), made lean for small lesions.

docs/models.md gives the reasons for its shape.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from detect.config.architectures import FasterRCNNSettings
from detect.core.errors import LesionError
from detect.core.instances import MIN_SCORE
from detect.model_file import ModelInfo
from detect.models import box_ops, roi_head, rpn
from detect.models.backbone import Backbone, build_backbone
from detect.models.fpn import FPN, STRIDES, Grid, flattened
from detect.models.mask_head import MaskHead
from detect.models.network import (
    BatchDetections,
    ClassRows,
    Features,
    Network,
    OutlineNetwork,
    Targets,
    image_size_of,
)
from detect.models.onnx_ops import batched_nms, nonzero, take

MAX_PROPOSALS = 2000
_RPN_OUTPUTS = ("rpn_outputs", "organ_rpn_outputs")  # (N, positions, 5) each
_MIN_OBJECTNESS_LOGIT = -3.5
_PROPOSAL_NMS_IOU, _TRAINING_NMS_IOU, _DETECTION_NMS_IOU = 0.65, 0.7, 0.45
_ORGAN_WEIGHT = 0.3  # of their losses; they are the easier to learn
_TRAINING_CANDIDATES, _TRAINING_PROPOSALS = 256, 48


def build(settings: FasterRCNNSettings, info: ModelInfo) -> FasterRCNN:
    return FasterRCNN(
        build_backbone(settings),
        len(info.classes),
        channels=settings.channels,
        separable=settings.separable,
        roi_bins=settings.region_samples,
        with_masks=info.has_outlines,
        with_lesion_map=info.has_lesion_map,
        organs=[info.classes.index(name) for name in info.organs if info.has_organ_heads],
    )


class FasterRCNN(Network, OutlineNetwork):
    """The classes numbered in `organs` get proposals, a RoI head and NMS of their own.

    A blight may fill its leaf's box, and one of the two would otherwise suppress the other.
    """

    organs: Tensor

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        *,
        channels: int,
        separable: bool,
        roi_bins: int,
        with_masks: bool,
        with_lesion_map: bool = False,
        organs: Sequence[int] = (),
    ) -> None:
        super().__init__()
        if tuple(backbone.strides) != STRIDES:
            raise LesionError(
                "stem_downsampling: false needs the detector anchor-faster-rcnn, as in paper"
            )
        self.backbone = backbone
        self.pyramid = FPN(backbone.channels, channels, separable=separable)
        self.proposal_head = rpn.RPNHead(channels, separable=separable, for_organs=bool(organs))
        self.roi_head = roi_head.RoIHead(channels, classes, roi_bins)
        self.organ_head = roi_head.RoIHead(channels, classes, roi_bins) if organs else None
        self.register_buffer("organs", torch.tensor(organs, dtype=torch.long), persistent=False)
        self.mask_head = MaskHead(channels, for_organs=bool(organs)) if with_masks else None
        self.mask_features = ("pyramid", "bases") if with_masks else ()
        self.has_lesion_map = with_lesion_map

    def forward(self, photos: Tensor) -> BatchDetections:
        return self.predict_from(self.extract_features(photos), image_size_of(photos))

    def extract_features(self, photos: Tensor) -> Features:
        levels, context = self.pyramid(self.backbone(photos))
        features = {
            "pyramid": flattened(levels),  # (N, positions, C)
            **dict(zip(_RPN_OUTPUTS, self.proposal_head(levels), strict=False)),
            "context": context.permute(0, 2, 3, 1),  # (N, H / 32, W / 32, C)
        }
        if self.mask_head:
            features["bases"] = self.mask_head.bases(photos, levels[0])
        return {name: values.float() for name, values in features.items()}

    def predict_from(self, features: Features, image_size: Tensor) -> BatchDetections:
        lesions = self._detect(features, features["rpn_outputs"], self.roi_head, image_size)
        if not self.organ_head:
            return lesions
        organs = self._detect(features, features["organ_rpn_outputs"], self.organ_head, image_size)
        both = BatchDetections(*map(torch.cat, zip(lesions, organs, strict=True)))  # type: ignore[arg-type]
        return both._replace(capped=lesions.capped)

    def _detect(
        self, features: Features, rpn_outputs: Tensor, head: roi_head.RoIHead, image_size: Tensor
    ) -> BatchDetections:
        grid = Grid.of(image_size)
        proposals = rpn.propose(rpn_outputs, grid, _MIN_OBJECTNESS_LOGIT, _PROPOSAL_NMS_IOU)
        lost = (proposals.rank >= MAX_PROPOSALS) & (proposals.objectness > 0.1)
        capped = (rpn.membership(proposals.batch_index, len(rpn_outputs)) * lost.long()).sum(1) > 0
        batch_index, proposal_boxes, objectness, _ = proposals.best(MAX_PROPOSALS)

        refined = head(features, grid, batch_index, proposal_boxes)
        boxes = box_ops.clip(refined.boxes, image_size)
        scores = (objectness * refined.quality_logits.sigmoid()).sqrt()
        class_scores = scores[:, None] * refined.class_logits.softmax(1)
        best_scores, labels = class_scores.max(1)
        kept = batched_nms(boxes, scores, batch_index, image_size[0], _DETECTION_NMS_IOU)
        kept = take(kept, nonzero(take(best_scores, kept) >= MIN_SCORE)[0])
        return BatchDetections(
            batch_index=take(batch_index, kept),
            boxes=box_ops.box_voting(kept, boxes, scores, batch_index),
            scores=take(best_scores, kept),
            labels=take(labels, kept),
            capped=capped,
            class_scores=take(class_scores, kept),
        )

    def mask_logits(
        self,
        features: Features,
        image_size: Tensor,
        batch_index: Tensor,
        boxes: Tensor,
        lattice: Tensor,
    ) -> Tensor:
        assert self.mask_head
        logits: Tensor = self.mask_head(features, Grid.of(image_size), batch_index, boxes, lattice)
        return logits

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        features, grid = self.extract_features(photos), Grid.of(image_size_of(photos))
        is_organ = torch.isin(targets.labels, self.organs)
        lesions, organs = (
            Targets(targets.batch_index[rows], targets.boxes[rows], targets.labels[rows])
            for rows in (~is_organ, is_organ)
        )
        losses = self._box_losses(features, features["rpn_outputs"], self.roi_head, grid, lesions)
        if self.organ_head:
            outputs = features["organ_rpn_outputs"]
            of_organs = self._box_losses(features, outputs, self.organ_head, grid, organs)
            losses |= {f"organ_{name}": _ORGAN_WEIGHT * loss for name, loss in of_organs.items()}
        if self.mask_head:
            losses |= self.mask_head.losses(features, grid, targets, is_organ)
        return losses

    def _box_losses(
        self,
        features: Features,
        rpn_outputs: Tensor,
        head: roi_head.RoIHead,
        grid: Grid,
        targets: Targets,
    ) -> dict[str, Tensor]:
        with torch.no_grad():
            min_logit = rpn_outputs[..., 0].topk(_TRAINING_CANDIDATES, dim=1).values[:, -1:]
            proposals = rpn.propose(rpn_outputs, grid, min_logit, _TRAINING_NMS_IOU)
            proposals = proposals.best(_TRAINING_PROPOSALS)
            # Jittered truth teaches the second stage before the first proposes well, and on
            # crowded photos.
            jittered = box_ops.jittered(targets.boxes.repeat(2, 1), 0.1)
            batch_index = torch.cat([proposals.batch_index, targets.batch_index.repeat(2)])
            boxes = torch.cat([proposals.boxes, box_ops.clip(jittered, grid.image_size)])
        refined = head(features, grid, batch_index, boxes)
        proposal_losses = rpn.losses(rpn_outputs, grid, targets)
        return proposal_losses | roi_head.losses(refined, batch_index, boxes, targets)

    def class_layers(self) -> Mapping[str, ClassRows]:
        rows = {"output": ClassRows(shared=roi_head.BOX_OUTPUTS), "context_classes": ClassRows()}
        heads = ("roi_head", "organ_head")
        return {f"{head}.{layer}": layout for head in heads for layer, layout in rows.items()}
