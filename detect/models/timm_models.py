"""Networks from timm, and their ImageNet weights."""

import logging
from pathlib import Path
from typing import Any

import safetensors
import timm

from detect.core.errors import LesionError

_LONGEST_WAIT = 86_400  # seconds


def create_timm_model(name: str, **options: Any) -> Any:
    logging.getLogger("timm").setLevel(
        logging.ERROR
    )  # it warns of the classifier that we leave out
    try:
        return timm.create_model(name, **options)
    except (RuntimeError, AssertionError, IndexError) as error:
        raise LesionError(
            f"backbone '{name}' is not a timm model that we can use ({error})"
        ) from error


def load_timm_weights(body: Any, name: str, weights: str) -> None:
    """`weights` is `imagenet`, or the path of timm's safetensors file for `name`."""
    repository = body.pretrained_cfg.get("hf_hub_id")
    path = _imagenet_file(name, repository) if weights == "imagenet" else Path(weights)
    try:
        with safetensors.safe_open(path, "pt") as file:
            # For feature maps, timm renames VGG's `features.0` to `features_0`. Its 500 MB of
            # dense layers stay unread.
            stored = {key.replace(".", "_"): key for key in file.keys()}  # noqa: SIM118
            keys = {key: stored.get(key.replace(".", "_")) for key in body.state_dict()}
            state = {key: file.get_tensor(found) for key, found in keys.items() if found}
        missing = body.load_state_dict(state, strict=False).missing_keys
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        reason = str(error).splitlines()[0]
        raise LesionError(f"{path}: not usable as weights of '{name}' ({reason})") from error
    if missing:
        raise LesionError(
            f"{path}: not weights of '{name}'; it lacks {missing[0]} and {len(missing) - 1} more"
        )


def _imagenet_file(name: str, repository: str | None) -> Path:
    """The weights from the cache. Only if they aren't there is the network used."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    if not repository:
        raise LesionError(
            f"backbone '{name}' has no ImageNet weights; set training.weights to a file or random"
        )
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return Path(cached)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # A timeout of years, as a mirror's users may set, overflows in the hub's HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    logging.getLogger(__name__).info("Downloading the ImageNet weights of %s, once", name)
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client also raises its HTTP library's errors
        raise LesionError(
            f"The ImageNet weights of '{name}' could not be downloaded ({type(error).__name__}). "
            f"Connect and try again, or fetch https://huggingface.co/{repository}/resolve/main/"
            "model.safetensors elsewhere and name that file in the setting training.weights"
        ) from error
