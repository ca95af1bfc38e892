"""From settings to a network."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import nn

from detect.model_file import ModelInfo
from detect.models import classifiers
from detect.models.anchor_faster_rcnn import AnchorFasterRCNN
from detect.models.backbone import STEM_CHANNELS, Backbone, Encoder
from detect.models.cbam import CBAM
from detect.models.fast_rcnn import FastRCNN
from detect.models.faster_rcnn import FasterRCNN
from detect.models.fusion import Fusion
from detect.models.network import Network
from detect.models.ssd import SSD
from detect.models.torchvision_parts import RegionPyramid


def build_network(
    info: ModelInfo, *, weights: str, sample: Callable[[], torch.Tensor] | None = None
) -> Network:
    """A new network whose backbone starts from `weights`: `imagenet`, `random` or a file.

    `sample` gives training photos, for a backbone that is thinned to suit them.
    """
    settings, classes = info.config.model, len(info.classes)
    fixed_batch_norm = (
        settings.fixed_batch_norm and info.config.training.weights != "random"
    )  # no statistics to fix
    if settings.classifier:
        return _classifier(info, weights, fixed_batch_norm)
    backbone = Backbone(
        settings.backbone,
        weights=weights,
        cbam=CBAM(STEM_CHANNELS, normalised=settings.cbam_norm) if settings.cbam else None,
        stem_downsampling=settings.stem_downsampling,
        fixed_batch_norm=fixed_batch_norm,
        inner_share=settings.inner_share,
        sample=sample,
    )
    match settings.detector:
        case "anchor-faster-rcnn":
            return AnchorFasterRCNN(
                backbone,
                classes,
                pyramid=RegionPyramid(backbone, settings.channels) if settings.pyramid else None,
                anchors=info.anchors,
                matched_iou=settings.matched_iou,
                background_iou=settings.background_iou,
            )
        case "fast-rcnn":
            pyramid = RegionPyramid(backbone, settings.channels)
            return FastRCNN(backbone, classes, pyramid=pyramid, matched_iou=settings.matched_iou)
        case "ssd":
            return SSD(
                backbone,
                classes,
                anchors=info.anchors,
                separable=settings.separable,
                matched_iou=settings.matched_iou,
            )
    return FasterRCNN(
        backbone,
        classes,
        channels=settings.channels,
        separable=settings.separable,
        region_samples=settings.region_samples,
    )


def _classifier(info: ModelInfo, weights: str, fixed_batch_norm: bool) -> Network:
    settings, classes = info.config.model, len(info.classes)
    if settings.classifier in ("dcdm", "compact-cnn"):
        return (classifiers.dcdm if settings.classifier == "dcdm" else classifiers.compact_cnn)(
            classes, info.photo_size
        )
    encoder = Encoder(settings.backbone, weights=weights, fixed_batch_norm=fixed_batch_norm)
    if settings.classifier == "pretrained":
        return classifiers.pretrained_classifier(encoder, classes, dense_head=settings.dense_head)
    second_weights = "random" if weights == "random" else "imagenet"  # a file is that of the first
    encoders = [encoder]
    if settings.second_backbone:
        encoders.append(
            Encoder(
                settings.second_backbone, weights=second_weights, fixed_batch_norm=fixed_batch_norm
            )
        )
    return Fusion(encoders, classes, rule=settings.decision)


def restore_network(info: ModelInfo, tensors: Mapping[str, np.ndarray]) -> Network:
    network = build_network(info, weights="random")
    network.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})
    return network.eval()


def stored_tensors(network: nn.Module) -> dict[str, np.ndarray]:
    """The network's state for a model file. Matrices and kernels lose nothing that matters in half precision."""
    parameters = dict(network.named_parameters())
    return {
        name: (tensor.half() if name in parameters and tensor.ndim > 1 else tensor)
        .cpu()
        .contiguous()
        .numpy()
        for name, tensor in network.state_dict().items()
    }
