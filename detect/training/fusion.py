"""A fusion model's last stage: selecting features and fitting the decision, on training photos."""

import logging
import math

import numpy as np
import torch
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from detect.batches.whole_photos import WholePhotos
from detect.config.architectures import FusionSettings
from detect.core.errors import LesionError
from detect.core.geometry import Floats, Ints
from detect.models.device import autocast
from detect.models.fusion import NEIGHBOURS, Fusion
from detect.models.onnx_export import export_graph
from detect.training import selection
from detect.training.loop import Trainer

_KERNEL_WIDTHS = {
    "medium-gaussian-svm": 1,
    "coarse-gaussian-svm": 4,
}  # times the root of the number of features
_MARGIN_SCALE = 4  # from an SVM's margins to logits
_MAX_PHOTOS = 3000  # that the decision is fitted on
_SELECTION_SECONDS = 15

log = logging.getLogger(__name__)


class FusionTrainer(Trainer):
    def finish(self) -> None:
        super().finish()
        info, stepper, settings = self.job.info, self.stepper, self.job.info.config.model
        assert isinstance(self.network, Fusion) and isinstance(self.batches, WholePhotos)
        assert isinstance(settings, FusionSettings)
        log.info("Selecting features")
        samples = fused_features(self.network.eval(), self.batches, stepper.device, stepper.dtype)
        decision = fitted_decision(*samples, len(info.classes), settings, self.settings.seed)
        self.network.decision.fit(decision)
        self.graph, self.layout = export_graph(self.network, info.photo_size)
        self.validator.best_merit = -math.inf  # no model without its decision is the best
        self.validate()

    def seconds_to_finish(self) -> float:
        photos = min(self.batches.steps_per_epoch * self.batches.batch_size, _MAX_PHOTOS)
        validations = 1 + 1.2 * photos / len(self.validator.photos)
        selecting = validations * self.validation_seconds() + _SELECTION_SECONDS
        return super().seconds_to_finish() + selecting


def fused_features(
    network: Fusion, batches: WholePhotos, device: torch.device, dtype: torch.dtype
) -> tuple[Floats, Ints, Ints]:
    """Features, labels and photo numbers, with smaller classes filled by flipped copies."""
    features, labels, photos = [], [], []
    with torch.no_grad(), autocast(device, dtype):
        for pixels, batch_labels, batch_photos in batches.balanced(_MAX_PHOTOS):
            features.append(
                network.backbone(torch.from_numpy(pixels).to(device)).float().cpu().numpy()
            )
            labels += batch_labels
            photos += batch_photos
    return np.concatenate(features).astype(np.float64), np.array(labels), np.array(photos)


def fitted_decision(
    features: Floats, labels: Ints, photos: Ints, classes: int, settings: FusionSettings, seed: int
) -> dict[str, np.ndarray]:
    """The tensors of a `Decision`."""
    present, labels = np.unique(labels, return_inverse=True)
    if len(labels) <= len(present):
        raise LesionError("a fusion model needs more than one training photo a class")
    mean, spread = features.mean(axis=0), features.std(axis=0)
    selected = np.flatnonzero(
        spread > 0.01 * spread.mean()
    )  # a dead feature's rounding noise must not be scaled up
    values = (features - mean) / spread.clip(min=1e-12)
    rng = np.random.default_rng(seed)
    if settings.selection != "none":
        selected = selected[
            selection.ant_colony(
                values[:, selected], labels, photos, settings.selected_features, rng
            )
        ]
    if settings.selection == "aco-nca":
        selected = selected[selection.after_nca(values[:, selected], labels, photos, rng)]

    width = _KERNEL_WIDTHS.get(settings.decision, 0) * len(selected) ** 0.5 or 1
    points, weights, bias = _fit(values[:, selected] / width, labels, settings.decision, seed)
    # A class without a training photo is never the answer.
    all_weights, all_bias = np.zeros((len(weights), classes)), np.full(classes, -1e4)
    all_weights[:, present], all_bias[present] = weights, bias
    floats = {"mean": mean[selected], "scale": 1 / (spread[selected] * width), "points": points}
    floats |= {"weights": all_weights, "bias": all_bias}
    return {
        "selected": selected.astype(np.int64),
        **{name: array.astype(np.float32) for name, array in floats.items()},
    }


def _fit(values: Floats, labels: Ints, rule: str, seed: int) -> tuple[Floats, Floats, Floats]:
    """Points, weights and bias."""
    classes = labels.max() + 1
    if rule in NEIGHBOURS:
        return values, np.eye(classes)[labels], np.zeros(classes)
    if rule in _KERNEL_WIDTHS:
        machines = OneVsRestClassifier(SVC(gamma=1)).fit(values, labels).estimators_
        weights = np.zeros((len(values), len(machines)))
        for column, machine in enumerate(machines):
            weights[machine.support_, column] = machine.dual_coef_[0]
        support = weights.any(axis=1)
        points, weights, bias = (
            values[support],
            weights[support],
            np.concatenate([m.intercept_ for m in machines]),
        )
    else:
        model = (
            selection.linear_discriminant()
            if rule == "lda"
            else LinearSVC(C=0.1, random_state=seed)
        )
        model.fit(values, labels)
        points, weights, bias = values[:0], model.coef_.T, model.intercept_
    if classes == 2:  # scikit-learn gives one margin
        weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
    scale = 1 if rule == "lda" else _MARGIN_SCALE
    return points, weights * scale, bias * scale
