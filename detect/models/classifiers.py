"""Networks that give a whole photo one class."""

from collections.abc import Mapping
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from detect.config.architectures import PretrainedSettings
from detect.config.settings import ClassifierSettings
from detect.model_file import ModelInfo
from detect.models.backbone import Encoder
from detect.models.network import ClassRows, Exportable, Features, Network, Targets


class PhotoClassifier(Network, Exportable):
    """A `backbone` from photos to features, and a `head` from those to logits."""

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, photos: Tensor) -> Tensor:
        return self.logits(self.backbone(photos)).softmax(1)

    def extract_features(self, photos: Tensor) -> Features:
        return {"features": self.backbone(photos)}

    def predict_from(self, features: Features, image_size: Tensor) -> Tensor:
        return self.logits(features["features"]).softmax(1)

    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features)
        return logits.float()

    def losses(self, photos: Tensor, targets: Targets) -> dict[str, Tensor]:
        return {"class": class_loss(self.logits(self.backbone(photos)), targets)}

    def class_layers(self) -> Mapping[str, ClassRows]:
        last_name, _ = list(self.head.named_modules(prefix="head"))[-1]
        return {last_name: ClassRows()}


def class_loss(logits: Tensor, targets: Targets) -> Tensor:
    return functional.cross_entropy(logits.float(), targets.labels, label_smoothing=0.05)


def build_pretrained(settings: PretrainedSettings, info: ModelInfo) -> PhotoClassifier:
    """Two dense layers between batch norms, or else one linear layer, on an ImageNet network."""
    encoder = Encoder(settings.backbone, fixed_batch_norm=settings.fixed_batch_norm)
    classes = len(info.classes)
    if not settings.dense_head:
        return PhotoClassifier(encoder, nn.Linear(encoder.features, classes))
    head = nn.Sequential(
        nn.BatchNorm1d(encoder.features),
        *(nn.Linear(encoder.features, 128), nn.ReLU(), nn.Dropout(0.2)),
        *(nn.Linear(128, 64), nn.ReLU(), nn.BatchNorm1d(64)),
        nn.Linear(64, classes),
    )
    return PhotoClassifier(encoder, head)


class _Centred(nn.Module):
    def forward(self, photos: Tensor) -> Tensor:
        return ((photos.float() - 128) / 64).permute(0, 3, 1, 2)


def build_dcdm(_settings: ClassifierSettings, info: ModelInfo) -> PhotoClassifier:
    """Six 3×3 convolutions with five poolings, and three dense layers."""
    classes, size = len(info.classes), info.photo_size
    layers: list[nn.Module] = [_Centred(), nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(inplace=True)]
    for inputs, outputs in pairwise((64, 64, 128, 256, 512, 512)):
        layers += nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(inplace=True)
    # The first dense layer is so wide that it must learn at the backbone's gentler rate.
    layers += (
        nn.Flatten(),
        nn.Linear(512 * (size[0] // 32) * (size[1] // 32), 1024),
        nn.ReLU(),
        nn.Dropout(0.5),
    )
    head = nn.Sequential(
        nn.Linear(1024, 1024), nn.ReLU(), nn.Dropout(0.5), nn.Linear(1024, classes)
    )
    return _with_xavier_weights(PhotoClassifier(nn.Sequential(*layers), head))


def build_compact_cnn(_settings: ClassifierSettings, info: ModelInfo) -> PhotoClassifier:
    """Four 2×2 convolutions with pooling, three dropouts and one hidden dense layer."""
    classes, size = len(info.classes), info.photo_size
    layers: list[nn.Module] = [_Centred()]
    for number, (inputs, outputs) in enumerate(pairwise((3, 16, 32, 64, 64))):
        layers += (
            nn.ZeroPad2d((0, 1, 0, 1)),
            nn.Conv2d(inputs, outputs, 2),
            nn.MaxPool2d(2),
            nn.ReLU(inplace=True),
        )
        layers += [nn.Dropout(0.2)] * (number >= 2)
    layers += (
        nn.Flatten(),
        nn.Linear(64 * (size[0] // 16) * (size[1] // 16), 128),
        nn.ReLU(),
        nn.Dropout(0.2),
    )
    return _with_xavier_weights(PhotoClassifier(nn.Sequential(*layers), nn.Linear(128, classes)))


def _with_xavier_weights(network: PhotoClassifier) -> PhotoClassifier:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network
