"""The training loop: steps, validations and checkpoints, until the budget is spent."""

import logging
import statistics
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from threading import Event

import torch

from detect.core.errors import LesionError
from detect.core.interruption import deferred_interrupt
from detect.core.machine import process_rank, release_freed_memory
from detect.inference.loading import with_runtime
from detect.inference.processes import gathered
from detect.inference.resources import cost_on_first
from detect.inference.torch_runtime import TorchRuntime
from detect.model_file import BEST, LAST, ModelFile
from detect.models.build import stored_tensors
from detect.models.cost import Cost
from detect.tasks import task_of
from detect.training import few_photos
from detect.training.job import TrainingJob
from detect.training.loader import TensorBatch, load_batches
from detect.training.monitor import Monitor, monitoring
from detect.training.quantisation import can_judge_int8, try_int8
from detect.training.stepper import Stepper
from detect.training.validator import Validation, Validator
from detect.training.weights import (
    class_layers_rate,
    freeze_layers,
    graph_for,
    initial_network,
    rates_for_start,
)

log = logging.getLogger(__name__)

_MAX_BAD_STEPS = 25
_LEAST_AUGMENTED_SHARE = 0.25
_EXIT_SECONDS = 3
_MIN_SECONDS_FOR_INT8 = 180


class Trainer:
    """Trains any `Network`. Under torchrun every process steps and validates; the first writes."""

    def __init__(self, job: TrainingJob) -> None:
        self.job, self.settings = job, job.info.config.training
        self.batches = task_of(job.info).batches(job.train, job.info, job.device.type == "cuda")
        log.info(
            "Photos scaled to %d px, in batches of %d", job.info.input_size, self.batches.batch_size
        )
        self.network = initial_network(job, self.batches)
        self.graph, self.layout = graph_for(job, self.network)
        rates = rates_for_start(job)
        freeze_layers(job, self.network, rates.frozen_layers)
        self.stepper = Stepper(self.network, rates, job.device, class_layers_rate(job))
        self.budget = job.budget(self.batches.steps_per_epoch)
        self.validator = Validator(
            job.validation, self.settings, self.budget, may_wind_down=job.may_wind_down
        )
        self.writes = process_rank()[0] == 0
        self.unreadable: dict[str, None] = {}
        self._monitor: Monitor | None = None
        self._step_seconds: list[float] = []
        self._bad_steps = 0
        is_long = not self.budget.seconds or self.budget.seconds >= _MIN_SECONDS_FOR_INT8
        can_try = bool(self.graph) and can_judge_int8(job.validation)
        self._tries_int8 = self.settings.int8 and is_long and can_try

    def train(self) -> None:
        if self.job.run.has_checkpoint():
            self._resume()
        with ExitStack() as stack:
            interrupted = stack.enter_context(deferred_interrupt())
            if self.writes:
                watch = monitoring(self.job, self.budget, self.batches.steps_per_epoch)
                self._monitor = stack.enter_context(watch)
            self._spend_budget(interrupted)
            self.finish()
        if self._tries_int8:
            self.stepper.forget_momentum()
            release_freed_memory()
            gathered(None)  # the best model is on disk
            path = self.job.run.path / BEST
            if (quantised := try_int8(path, self.batches, self.validator.photos)) and self.writes:
                quantised.save(path)

    def finish(self) -> None:
        """What follows the last step."""
        self.validate()

    def seconds_to_finish(self) -> float:
        """An estimate for all that follows the last step, which a time budget keeps free."""
        validation = self.validation_seconds()
        return 1.5 * validation + self._tries_int8 * (3 * validation + 8) + _EXIT_SECONDS

    def validation_seconds(self) -> float:
        if self.validator.seconds:
            return self.validator.seconds
        samples = len(self.validator.photos) * self.batches.samples_per_photo
        as_steps = min(self._step_seconds[-5:]) * samples / self.batches.batch_size
        return min(as_steps / 2, (self.budget.seconds or 0) / 4)

    def validate(self) -> None:
        info, stepper = self.job.info, self.stepper
        runtime = TorchRuntime(self.network.eval(), stepper.device, stepper.dtype, task_of(info))
        validation = self.validator.validate(model := with_runtime(info, runtime))
        self._report(self.validator.photos.unreadable[len(self.job.validation.unreadable) :])
        if self._monitor:
            self._monitor.after_validation(validation, self.validator.photos)
            self._save_model(validation, cost_on_first(self.validator.photos, model, self.network))
        self.network.train()

    def _spend_budget(self, interrupted: Event) -> None:
        budget, saved_at = self.budget, time.monotonic()
        batches = self._remaining_batches()
        budget.start_clock()
        while budget.progress < 1:
            started, progress_before = time.monotonic(), budget.progress
            learned = self._step(next(batches))
            self._step_seconds.append(time.monotonic() - started)
            budget.advance(reserve=self._step_seconds[-1] + self.seconds_to_finish())

            # All processes must decide alike, so the first one's clock counts.
            validate = self.validator.is_due(self.validation_seconds())
            save = time.monotonic() - saved_at >= self.settings.checkpoint_seconds
            views = gathered((budget.progress, interrupted.is_set(), validate, save))
            budget.progress = max(progress for progress, *_ in views)
            stop = any(asked for _, asked, *_ in views)
            _, _, validate, save = views[0]
            if progress_before < few_photos.BLEND_AT <= budget.progress:
                self._blend_with_source()
            if budget.progress >= 1:
                return
            if validate and learned and not stop:
                self.validate()
                if self.validator.has_stopped_gaining:
                    log.info("Stopping early: %d validations brought no gain", self.validator.stale)
                    budget.progress = 1
                    return
                if self.validator.should_wind_down:
                    log.info("No more gain on val: finishing at a falling rate")
                    budget.wind_down()
            if (save or stop) and learned:
                self._checkpoint()
                saved_at = time.monotonic()
            if stop:
                log.warning(
                    "Stopped. To continue, train with `resume` and `out` %s", self.job.run.path
                )
                raise KeyboardInterrupt

    def _remaining_batches(self) -> Iterator[TensorBatch]:
        """Augmented ones, and plain ones for the last `plain_epochs`."""
        budget, device = self.budget, self.job.device
        plain_steps = self.settings.plain_epochs * self.batches.steps_per_epoch
        augmented = load_batches(self.batches, budget.step, device)
        while budget.progress < _LEAST_AUGMENTED_SHARE or budget.steps_left() > plain_steps:
            yield next(augmented)
        del augmented  # which ends its loader processes
        self.batches.make_plain()
        yield from load_batches(self.batches, budget.step, device)

    def _blend_with_source(self) -> None:
        if self.job.source and self.job.keeps_to_source:
            share = few_photos.share_taken_back(len(self.job.train))
            few_photos.blend_with_source(self.network, self.job.source, share)

    def _step(self, batch: TensorBatch) -> bool:
        """Whether the network learned from the batch."""
        self._report(batch.unreadable)
        # Seeded by the step, a resumed run draws what the unbroken one would have.
        torch.manual_seed((self.settings.seed << 32) + self.budget.step)
        losses = self.stepper.step(
            batch.photos, batch.targets, self.budget.progress, self.validator.rate_factor
        )
        self._bad_steps = 0 if losses else self._bad_steps + 1
        if self._bad_steps >= _MAX_BAD_STEPS:
            raise LesionError(
                f"{self.job.run.path}: the loss is no longer a number. Models saved so far are "
                "intact; train again with a lower training.learning_rate, or with "
                "training.mixed_precision off"
            )
        if self._monitor and losses:
            self._monitor.after_step(losses, self.stepper.learning_rate)
        return bool(losses)

    def _save_model(self, validation: Validation, cost: Cost) -> None:
        budget, verdict = self.budget, validation.verdict
        record = {
            "steps": budget.step,
            "epochs": round(budget.step / self.batches.steps_per_epoch, 2),
            "seconds": round(budget.spent, 1),
            "seconds_per_step": round(
                statistics.fmean(self._step_seconds[1:] or self._step_seconds), 4
            ),
            "device": self.job.device.type,
            **cost._asdict(),
            **verdict.figures,
        }
        changes = {"graph": self.layout, "score_threshold": verdict.threshold, "training": record}
        info = self.job.info.model_copy(update={**self.job.description, **changes})
        model_file = ModelFile(info, stored_tensors(self.network), self.graph)
        model_file.save(self.job.run.path / LAST)
        if validation.is_best:
            model_file.save(self.job.run.path / BEST)
            if budget.progress < 1:  # or a resumed run could put a worse model in its place
                self._checkpoint()

    def _checkpoint(self) -> None:
        if self.writes:
            state = {"stepper": self.stepper.state_dict(), "validator": self.validator.state_dict()}
            self.job.run.write_checkpoint(state | self.budget.state_dict())

    def _resume(self) -> None:
        state = self.job.run.read_checkpoint()
        self.stepper.load_state_dict(state["stepper"])
        self.validator.load_state_dict(state["validator"])
        self.budget.load_state_dict(state)
        log.info("Resuming at step %d, %.0f%% done", self.budget.step, 100 * self.budget.progress)

    def _report(self, unreadable: Iterable[str]) -> None:
        for message in unreadable:
            if message not in self.unreadable:
                self.unreadable[message] = None
                log.warning("Skipped %s", message)
