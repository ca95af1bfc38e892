"""What the user asks of a training, and whether a stopped run is the same request."""

import hashlib
import logging
import math
from dataclasses import dataclass
from pathlib import Path

from detect.config import Config, named_configs_digest
from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.training.run_folder import HoldOut, RunFolder, RunRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `train`. `started` is when it was called, on the monotonic clock."""

    started: float
    config: Config | None = None
    from_model: str | None = None
    minutes: float | None = None
    epochs: float | None = None
    steps: int | None = None
    out: Path | None = None
    resume: bool = False
    hold_out: HoldOut = "unless few"
    device: str = "auto"

    def __post_init__(self) -> None:
        for name, value in self.length.items():
            if value is not None and not 0 < value < math.inf:
                raise LesionError(f"`{name}` must be above 0, not {value:g}")
        if self.epochs and self.steps:
            raise LesionError("give `epochs` or `steps`, not both")

    @property
    def length(self) -> dict[str, float | None]:
        return {"minutes": self.minutes, "epochs": self.epochs, "steps": self.steps}

    def require_same_as(self, run: RunFolder, record: RunRecord, digest: str) -> None:
        if record.data_digest != digest:
            raise LesionError(
                f"{run.path}: its photos or labels ({record.data}) differ from these; "
                "start a new run"
            )
        asked = {**self.length, "from_model": self.from_model}
        differing = [
            name for name, value in asked.items() if value not in (None, getattr(record, name))
        ]
        if self.config and _differs(self.config, record):
            if record.named_configs_digest == named_configs_digest():
                differing.insert(0, "config")
            else:  # our named configs change between releases
                log.warning(
                    "%s is an earlier release's, and keeps its run.json's settings", run.path
                )
        if differing:
            raise LesionError(
                f"{run.path}: was started with another `{differing[0]}`. Leave that out to resume, "
                "or start a new run"
            )


def data_digest(dataset: Dataset) -> str:
    """Changes with any photo, box, class or split."""
    digest = hashlib.blake2b(repr(dataset.classes).encode(), digest_size=16)
    for photo in dataset.photos:
        labels = photo.diagnosis or photo.boxes.labels.tolist()
        digest.update(repr((photo.path.stat().st_size, photo.split, labels)).encode())
        digest.update(photo.boxes.xyxy.tobytes())
    return digest.hexdigest()


def _differs(asked: Config, record: RunRecord) -> bool:
    """A run from a model has that model's network, whatever the config says."""
    ignored = {"name", "model"} if record.from_model else {"name"}
    return asked.model_dump(exclude=ignored) != record.config.model_dump(exclude=ignored)
