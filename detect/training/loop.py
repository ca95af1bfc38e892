"""The training loop: steps, validations and checkpoints, until the budget is spent."""

import logging
import statistics
import time
from contextlib import ExitStack

import torch

from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.machine import process_rank, release_freed_memory
from detect.inference.predictor import Model
from detect.inference.processes import gathered
from detect.inference.scoring import detect_dataset
from detect.inference.torch_runtime import TorchRuntime
from detect.metrics.evaluation import score_detections
from detect.model_file import BEST, LAST, ModelFile, ModelInfo
from detect.models.build import stored_tensors
from detect.models.faster_rcnn import MIN_THRESHOLD
from detect.models.tracing import trace_graph
from detect.training.budget import Budget
from detect.training.interruption import deferred_interrupt
from detect.training.monitor import Monitor, monitoring
from detect.training.quantisation import can_judge_int8, try_int8
from detect.training.run_folder import RunFolder
from detect.training.samples import Batches, load_batches
from detect.training.stepper import Stepper

log = logging.getLogger(__name__)

_VALIDATIONS = 10
_VALIDATION_SHARE = 0.04  # of a time budget, at most
_MAX_BAD_STEPS = 25
_EXIT_SECONDS = 3
_MIN_SECONDS_FOR_INT8 = 180


class Trainer:
    """Under torchrun every process steps and validates, and the first alone writes."""

    def __init__(
        self, stepper: Stepper, batches: Batches, validation: Dataset, info: ModelInfo, budget: Budget, run: RunFolder
    ) -> None:
        self.stepper, self.batches, self.validation = stepper, batches, validation
        self.info, self.budget, self.run = info, budget, run
        rank, processes = process_rank()
        self.writes = rank == 0
        self.steps_per_epoch = batches.plan.crops_per_epoch / (batches.batch_size * processes)
        self.graph = trace_graph(stepper.network)
        long_enough = not budget.seconds or budget.seconds >= _MIN_SECONDS_FOR_INT8
        self.tries_int8 = bool(info.config.training.int8 and self.graph and long_enough and can_judge_int8(validation))
        self.best_score = -1.0
        self.validated_at = 0.0  # progress
        self.validation_seconds = 0.0
        self.step_seconds: list[float] = []
        self.unreadable: dict[str, None] = {}
        self.monitor: Monitor | None = None

    def resume(self) -> None:
        if self.run.has_checkpoint():
            state = self.run.read_checkpoint()
            self.stepper.load_state_dict(state["stepper"])
            self.budget.step, self.budget.progress = state["step"], state["progress"]
            self.budget.started -= state["seconds"]
            self.best_score, self.validated_at = state["best_score"], state["validated_at"]
            log.info("Resuming at step %d, %.0f%% done", self.budget.step, 100 * self.budget.progress)

    def train(self) -> None:
        with ExitStack() as stack:
            interrupted = stack.enter_context(deferred_interrupt())
            if self.writes:
                watch = monitoring(self.run.path, self.budget, self.steps_per_epoch, self.info.config.name)
                self.monitor = stack.enter_context(watch)
            batches = load_batches(self.batches, self.budget.step, self.stepper.device)
            saved_at, bad_steps = time.monotonic(), 0
            self.budget.start_clock()
            while self.budget.progress < 1:
                step_started = time.monotonic()
                batch = next(batches)
                self._report_unreadable(batch.unreadable)
                # Seeded by the step, a resumed run draws what the unbroken one would have.
                torch.manual_seed((self.info.config.training.seed << 32) + self.budget.step)
                losses = self.stepper.step(batch.photos, batch.targets, self.budget.progress)
                self.step_seconds.append(time.monotonic() - step_started)
                self.budget.advance(self._reserve(self.step_seconds[-1]))
                bad_steps = 0 if losses else bad_steps + 1
                if bad_steps >= _MAX_BAD_STEPS:
                    raise LesionError(
                        f"{self.run.path}: the loss is no longer a number. Models saved so far are intact; train "
                        "again with a lower training.learning_rate, or with training.mixed_precision off"
                    )
                if self.monitor and losses:
                    self.monitor.after_step(losses, self.stepper.learning_rate)

                save_due = time.monotonic() - saved_at >= self.info.config.training.checkpoint_seconds
                own = self.budget.progress, interrupted.is_set(), self._validation_due(), save_due
                progress, stop, validate, save = zip(*gathered(own), strict=True)
                self.budget.progress = max(progress)
                if self.budget.progress >= 1:
                    break
                if validate[0] and losses and not any(stop):
                    self._validate()
                if (save[0] or any(stop)) and losses:
                    self._checkpoint()
                    saved_at = time.monotonic()
                if any(stop):
                    log.warning("Stopped. To continue, run the same command with --resume --out %s", self.run.path)
                    raise KeyboardInterrupt
            self._validate()
        self.stepper.forget_momentum()
        release_freed_memory()
        if self.tries_int8:
            gathered(None)  # the best model is on disk
            if (model_file := try_int8(self.run.path / BEST, self.batches, self.validation)) and self.writes:
                model_file.save(self.run.path / BEST)

    def _reserve(self, step_seconds: float) -> float:
        """Seconds to keep for one more step, the last validation, trying int8, and leaving."""
        crops = len(self.validation) * (self.info.input_size / self.batches.plan.crop_size) ** 2
        guess = min(step_seconds * crops / self.batches.batch_size / 2, (self.budget.seconds or 0) / 4)
        validation = self.validation_seconds or guess
        return step_seconds + 1.5 * validation + self.tries_int8 * (2 * validation + 6) + _EXIT_SECONDS

    def _validation_due(self) -> bool:
        gap = 1 / _VALIDATIONS
        if self.budget.seconds:
            gap = max(gap, self.validation_seconds / (_VALIDATION_SHARE * self.budget.seconds))
        elif self.budget.steps:
            gap = max(gap, 50 / self.budget.steps)
        return self.validated_at + gap <= self.budget.progress <= 1 - gap / 2

    def _validate(self) -> None:
        started, stepper = time.monotonic(), self.stepper
        model = Model(self.info, TorchRuntime(stepper.network.eval(), stepper.device, stepper.dtype))
        photos, found = detect_dataset(model, self.validation)
        stepper.network.train()
        self._report_unreadable(photos.unreadable[len(self.validation.unreadable) :])
        self.validation, self.validated_at = photos, self.budget.progress
        if self.monitor:
            scores = score_detections(photos, found, split=photos.splits[0])
            self.monitor.after_validation(scores, photos, found)
            record = {
                "steps": self.budget.step,
                "epochs": round(self.budget.step / self.steps_per_epoch, 2),
                "seconds": round(self.budget.spent, 1),
                "seconds_per_step": round(statistics.fmean(self.step_seconds[1:] or self.step_seconds), 4),
                "device": stepper.device.type,
                f"{scores.split}_ap50": scores.uncapped_ap50,
                f"{scores.split}_ap": scores.uncapped_ap,
            }
            threshold = max(round(scores.best_score_threshold, 3), MIN_THRESHOLD)
            info = self.info.model_copy(update={"score_threshold": threshold, "training": record})
            model_file = ModelFile(info, stored_tensors(stepper.network), self.graph)
            model_file.save(self.run.path / LAST)
            if (score := scores.uncapped_ap50 + scores.uncapped_ap) >= self.best_score:
                self.best_score = score
                model_file.save(self.run.path / BEST)
                if self.budget.progress < 1:  # or a resumed run could put a worse model in its place
                    self._checkpoint()
        self.validation_seconds = time.monotonic() - started

    def _checkpoint(self) -> None:
        if self.writes:
            position = {"step": self.budget.step, "progress": self.budget.progress, "seconds": self.budget.spent}
            scores = {"best_score": self.best_score, "validated_at": self.validated_at}
            self.run.write_checkpoint({"stepper": self.stepper.state_dict(), **position, **scores})

    def _report_unreadable(self, messages: list[str] | tuple[str, ...]) -> None:
        for message in messages:
            if message not in self.unreadable:
                self.unreadable[message] = None
                log.warning("Skipped %s", message)
