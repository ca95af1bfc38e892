"""From what each released format stored to what the current one does, in one step.

The rest of the package knows only the current format. Versions 1 to 3 differ from it alike: all
architectures shared one class of settings, and graphs had a fixed layout.
"""

from typing import Any

from detect.config.loading import settings_class
from detect.core.classes import organs_among

FORMAT_VERSION = 4
Content = dict[str, Any]

# Their graphs give a row for each class of a box, and no `class_scores`.
_DETECTOR_GRAPH = {
    "features": ("features", "anchors", "context"),
    "outputs": ("input_boxes", "scores", "labels", "capped"),
}
_CLASSIFIER_GRAPH = {"features": ("features",), "outputs": ("probabilities",)}
_WITH_GRAPHS = ("faster-rcnn", "yolo")


def migrated_info(content: Content) -> Content:
    """A model file's metadata."""
    if content["format_version"] >= FORMAT_VERSION:
        return content
    config = _migrated_config(content["config"])
    model = config["model"]
    if config["training"]["weights"] == "random" and "fixed_batch_norm" in model:
        model["fixed_batch_norm"] = False  # the setting was stored as asked for, not as built
    changes: Content = {"format_version": FORMAT_VERSION, "config": config}
    if "classifier" in model:
        changes["graph"] = _CLASSIFIER_GRAPH
    else:
        if model["detector"] in _WITH_GRAPHS:
            repeats_boxes = model["detector"] == "faster-rcnn"
            changes["graph"] = _DETECTOR_GRAPH | {"repeats_boxes": repeats_boxes}
        changes["organs"] = organs_among(content["classes"])
    return content | changes


def migrated_run(content: Content) -> Content:
    """A run's record. It goes on as it was started: on boxes alone, with splits however few."""
    if content["format_version"] >= FORMAT_VERSION:
        return content
    config = _migrated_config(content["config"])
    config["training"]["outlines"] = False
    return content | {
        "format_version": FORMAT_VERSION,
        "config": config,
        "hold_out": "always",
        "started_by_format": content["format_version"],
    }


def migrated_checkpoint(state: Content) -> Content:
    if "validator" in state:
        return state
    stale, cuts = state.get("plateau", (0, 0))
    scores = {"best_merit": state["best_score"], "validated_at": state["validated_at"]}
    return state | {"validator": scores | {"stale": stale, "cuts": cuts}}


def _migrated_config(config: Content) -> Content:
    stored = {"cbam_norm": False, **config["model"]}  # version 1's CBAM had no normalisation
    known = settings_class(stored).model_fields
    model = {name: value for name, value in stored.items() if name in known}
    return {**config, "model": model, "training": dict(config["training"])}
