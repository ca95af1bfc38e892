"""What the user sees of a run: a progress bar, a line for each validation, and TensorBoard."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import timedelta

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from torch import Tensor

from detect.config import DEFAULT_CONFIG
from detect.core.dataset import Dataset
from detect.core.scaling import scaled_size
from detect.drawing import draw_detections
from detect.images import read_photo, size_of
from detect.training.budget import Budget
from detect.training.curves import Curves
from detect.training.job import TrainingJob
from detect.training.validator import Validation

log = logging.getLogger(__name__)

_CURVE_STEPS = 20
_SAMPLE_PHOTOS = 3
_PACE_STEPS = 20
_SHORT_RUN_SECONDS, _LONG_RUN_SECONDS = 90, 2 * 3600


class Monitor:
    def __init__(
        self, writer: Curves, bar: Progress, budget: Budget, steps_per_epoch: float, config: str
    ) -> None:
        self.writer, self.bar, self.budget, self.steps_per_epoch = (
            writer,
            bar,
            budget,
            steps_per_epoch,
        )
        self.task = bar.add_task("Training", total=1, status="")
        faster = (
            ", and `config` lite trains several times as fast" if config == DEFAULT_CONFIG else ""
        )
        self.has_estimated = False
        self.advice = f"`minutes` fits the schedule to the time that you have{faster}"
        self.first_step, self.spoke_at = budget.step, budget.spent

    def after_step(self, losses: Mapping[str, Tensor], learning_rate: float) -> None:
        budget = self.budget
        self.bar.update(self.task, completed=budget.progress, status=self._status())
        if budget.step % _CURVE_STEPS == 0:
            for name, loss in losses.items():
                self.writer.add_scalar(f"loss/{name}", loss.item(), budget.step)
            self.writer.add_scalar("learning_rate", learning_rate, budget.step)
        if self.bar.disable and budget.spent - self.spoke_at > 60:
            self._say("")
        if budget.seconds is None and not self.has_estimated:
            self._say_estimate()

    def _say_estimate(self) -> None:
        """Once the pace is known."""
        steps, left = self.budget.step - self.first_step, self.budget.seconds_left()
        if left is None or (steps < _PACE_STEPS and not (steps > 2 and left > _LONG_RUN_SECONDS)):
            return
        self.has_estimated = True
        if left > _LONG_RUN_SECONDS:
            log.warning("This run may take %.0f hours. %s", left / 3600, self.advice)
        elif left > _SHORT_RUN_SECONDS:
            log.info("This run may take %.0f minutes on this machine. %s", left / 60, self.advice)

    def after_validation(self, validation: Validation, photos: Dataset) -> None:
        verdict, step = validation.verdict, self.budget.step
        for name, value in verdict.figures.items():
            self.writer.add_scalar(name.replace("_", "/", 1), value, step)
        boxed = [photo for photo in photos.photos if photo.boxes]
        samples = boxed[:: max(1, len(boxed) // _SAMPLE_PHOTOS)][:_SAMPLE_PHOTOS]
        for number, photo in enumerate(samples):
            pixels, size = read_photo(photo.path, lambda size: scaled_size(size, 384))
            found = validation.answers[photo.name].above(verdict.threshold)
            shown = found.rescaled(size, size_of(pixels))
            picture = draw_detections(pixels, shown, photos.classes, organs=photos.organs)
            self.writer.add_picture(f"predictions/{number}", np.asarray(picture.reduce(2)), step)
        figures = verdict.figures.items()
        headline = (pair for pair in figures if not pair[0].endswith(("precision", "recall")))
        self._say("".join(f", {name} {value:.3f}" for name, value in headline))

    def _say(self, news: str) -> None:
        log.info("%3.0f%%  %s%s", 100 * self.budget.progress, self._status(), news)
        self.spoke_at = self.budget.spent

    def _status(self) -> str:
        left = self.budget.seconds_left()
        remaining = "" if left is None else f", {timedelta(seconds=round(left))} left"
        return f"epoch {self.budget.step / self.steps_per_epoch:.1f}{remaining}"


@contextmanager
def monitoring(job: TrainingJob, budget: Budget, steps_per_epoch: float) -> Iterator[Monitor]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}"),
    )
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    with bar, closing(Curves(job.run.path / "tensorboard", budget.step + 1)) as curves:
        yield Monitor(curves, bar, budget, steps_per_epoch, job.info.config.name)
