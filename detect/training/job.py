"""`TrainingJob`: all that a trainer is given."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from detect.core.dataset import Dataset
from detect.model_file import ModelFile, ModelInfo
from detect.training.budget import Budget
from detect.training.run_folder import RunFolder, RunRecord


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """One run, ready to start.

    Attributes:
        validation: what models are judged on; the training photos where there are no others.
        info: the model to be, without its scores.
        description: the fields of `info` on the training photos' leaves and looks. Validation
            runs without them, on each photo as it is.
        source: a model whose weights it starts from.
        keeps_to_source: the photos are few, and the source already finds some of their lesions.
        head_donor: without a source, a model whose FPN and heads it starts from.
        started: when the user asked, on the monotonic clock.
    """

    train: Dataset
    validation: Dataset
    info: ModelInfo
    description: Mapping[str, Any]
    source: ModelFile | None
    keeps_to_source: bool
    head_donor: ModelFile | None
    record: RunRecord
    run: RunFolder
    device: torch.device
    started: float

    @property
    def is_open_ended(self) -> bool:
        """Whether the user gave no length."""
        return not (self.record.steps or self.record.epochs or self.record.minutes)

    @property
    def may_wind_down(self) -> bool:
        """A run of an earlier release goes on as it was started."""
        return self.is_open_ended and self.record.started_by_format >= 4

    def budget(self, steps_per_epoch: float) -> Budget:
        record, settings = self.record, self.info.config.training
        steps = record.steps or (record.epochs and math.ceil(record.epochs * steps_per_epoch))
        if self.is_open_ended:
            steps = max(math.ceil(settings.epochs * steps_per_epoch), settings.min_steps)
        seconds = record.minutes and 60 * record.minutes
        return Budget(steps=int(steps) if steps else None, seconds=seconds, started=self.started)


class AnyTrainer(Protocol):
    """Making one checks the job, and writes nothing."""

    @property
    def unreadable(self) -> Iterable[str]:
        """A message for each photo that turned out to be damaged."""

    def train(self) -> None:
        """Write the run's models, going on from its checkpoint if there is one."""
