"""Our own architectures' settings, and their rows in the table."""

from typing import Annotated, Literal, Self

from pydantic import Field

from detect.config.registry import Architecture
from detect.config.settings import ClassifierSettings, DetectorSettings, ModelSettings
from detect.core.geometry import Size

NetworkName = Annotated[str, Field(pattern=r"^\w[\w-]*(\.[\w-]+)?$")]
Channels = Annotated[int, Field(ge=16, le=512)]
Overlap = Annotated[float, Field(gt=0, lt=1)]


class TimmSettings(ModelSettings):
    backbone: NetworkName = "resnet34d.ra2_in1k"
    fixed_batch_norm: bool = False

    def for_random_weights(self) -> Self:
        return self.model_copy(update={"fixed_batch_norm": False})  # there are no statistics to fix


class BackboneSettings(DetectorSettings, TimmSettings):
    cbam: bool = True
    cbam_norm: bool = True
    stem_downsampling: bool = True
    wide_stem: bool = True
    inner_share: float = Field(default=1, gt=0, le=1)


class FasterRCNNSettings(BackboneSettings):
    channels: Channels = 64
    separable: bool = False
    region_samples: int = Field(default=5, ge=2, le=14)


class FastRCNNSettings(BackboneSettings):
    channels: Channels = 64
    matched_iou: Overlap = 0.5


class AnchorFasterRCNNSettings(FastRCNNSettings):
    background_iou: Overlap = 0.2
    pyramid: bool = False


class SSDSettings(BackboneSettings):
    separable: bool = False
    matched_iou: Overlap = 0.5


class YoloSettings(DetectorSettings):
    backbone: NetworkName = "yolo26n"


class PretrainedSettings(ClassifierSettings, TimmSettings):
    dense_head: bool = True


class DCDMSettings(ClassifierSettings):
    def photo_size(self, input_size: int) -> Size:
        return round(input_size * 363 / 272), input_size  # the shape in its paper


class FusionSettings(ClassifierSettings, TimmSettings):
    second_backbone: NetworkName | None = "mobilenetv3_large_100.ra_in1k"
    selection: Literal["aco-nca", "aco", "none"] = "aco-nca"
    selected_features: int = Field(default=200, ge=2)
    decision: Literal[
        "lda",
        "linear-svm",
        "medium-gaussian-svm",
        "coarse-gaussian-svm",
        "fine-knn",
        "weighted-knn",
    ] = "lda"


BUILT_IN = {
    "faster-rcnn": Architecture(
        FasterRCNNSettings,
        "detect.models.faster_rcnn:build",
        learns_outlines=True,
        learns_lesion_map=True,
    ),
    "anchor-faster-rcnn": Architecture(
        AnchorFasterRCNNSettings, "detect.models.anchor_faster_rcnn:build"
    ),
    "fast-rcnn": Architecture(FastRCNNSettings, "detect.models.fast_rcnn:build"),
    "ssd": Architecture(SSDSettings, "detect.models.ssd:build"),
    "yolo": Architecture(
        YoloSettings, build=None, learns_outlines=True, trainer="detect.training.yolo:YoloTrainer"
    ),
    "pretrained": Architecture(PretrainedSettings, "detect.models.classifiers:build_pretrained"),
    "dcdm": Architecture(DCDMSettings, "detect.models.classifiers:build_dcdm"),
    "compact-cnn": Architecture(ClassifierSettings, "detect.models.classifiers:build_compact_cnn"),
    "fusion": Architecture(
        FusionSettings, "detect.models.fusion:build", trainer="detect.training.fusion:FusionTrainer"
    ),
}
