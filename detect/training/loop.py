"""The training loop: steps, validations and checkpoints, until the budget is spent."""

import logging
import math
import statistics
import time
from contextlib import ExitStack

import torch

from detect.core.dataset import Dataset
from detect.core.errors import LesionError
from detect.core.interruption import deferred_interrupt
from detect.core.machine import process_rank, release_freed_memory
from detect.inference.loading import with_runtime
from detect.inference.processes import gathered
from detect.inference.scoring import run_on_dataset
from detect.inference.torch_runtime import TorchRuntime
from detect.model_file import BEST, LAST, ModelFile, ModelInfo
from detect.models.build import stored_tensors
from detect.models.fusion import MAX_FUSED_PHOTOS, Fusion
from detect.models.tracing import trace_graph
from detect.training.batches import Batches, load_batches
from detect.training.budget import Budget
from detect.training.monitor import Monitor, monitoring
from detect.training.quantisation import can_judge_int8, try_int8
from detect.training.run_folder import RunFolder
from detect.training.stepper import Stepper
from detect.training.verdict import judge
from detect.training.whole_photos import WholePhotos

log = logging.getLogger(__name__)

_VALIDATIONS = 10
_VALIDATION_SHARE = 0.04  # of a time budget, at most
_MAX_BAD_STEPS = 25
_EXIT_SECONDS = 3
_PLATEAU_CUT = 0.1
_LUCK = 0.02  # a classifier's lead over its last, settled state that a few hundred photos give by chance
_SELECTION_SECONDS = 12
_MIN_SECONDS_FOR_INT8 = 180


class Trainer:
    """Under torchrun every process steps and validates, and the first alone writes."""

    def __init__(
        self,
        stepper: Stepper,
        batches: Batches,
        validation: Dataset,
        info: ModelInfo,
        budget: Budget,
        run: RunFolder,
    ) -> None:
        self.stepper, self.batches, self.validation = stepper, batches, validation
        self.info, self.budget, self.run = info, budget, run
        self.writes, self.steps_per_epoch = process_rank()[0] == 0, batches.steps_per_epoch
        self.graph = trace_graph(stepper.network, info.photo_size)
        long_enough = not budget.seconds or budget.seconds >= _MIN_SECONDS_FOR_INT8
        self.tries_int8 = bool(
            info.config.training.int8 and self.graph and long_enough and can_judge_int8(validation)
        )
        self.best_score = -math.inf
        self.stale = self.cuts = (
            0  # validations since the best one; cuts of the learning rate so far
        )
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
            self.stale, self.cuts = state.get("plateau", (0, 0))
            log.info(
                "Resuming at step %d, %.0f%% done", self.budget.step, 100 * self.budget.progress
            )

    def train(self) -> None:
        with ExitStack() as stack:
            interrupted = stack.enter_context(deferred_interrupt())
            if self.writes:
                watch = monitoring(
                    self.run.path, self.budget, self.steps_per_epoch, self.info.config.name
                )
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
                losses = self.stepper.step(
                    batch.photos, batch.targets, self.budget.progress, _PLATEAU_CUT**self.cuts
                )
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

                save_due = (
                    time.monotonic() - saved_at >= self.info.config.training.checkpoint_seconds
                )
                own = self.budget.progress, interrupted.is_set(), self._validation_due(), save_due
                progress, stop, validate, save = zip(*gathered(own), strict=True)
                self.budget.progress = max(progress)
                if self.budget.progress >= 1:
                    break
                if validate[0] and losses and not any(stop):
                    self._validate()
                    if self.stale == self.info.config.training.stop_patience:
                        log.info("Stopping early: %d validations brought no gain", self.stale)
                        self.budget.progress = 1
                        break
                if (save[0] or any(stop)) and losses:
                    self._checkpoint()
                    saved_at = time.monotonic()
                if any(stop):
                    log.warning(
                        "Stopped. To continue, run the same command with --resume --out %s",
                        self.run.path,
                    )
                    raise KeyboardInterrupt
            self._validate()
            if isinstance(self.stepper.network, Fusion):
                self._fit_decision(self.stepper.network)
        self.stepper.forget_momentum()
        release_freed_memory()
        if self.tries_int8:
            gathered(None)  # the best model is on disk
            if (
                model_file := try_int8(self.run.path / BEST, self.batches, self.validation)
            ) and self.writes:
                model_file.save(self.run.path / BEST)

    def _fit_decision(self, network: Fusion) -> None:
        from detect.training.fusion import (
            fitted_decision,
            fused_features,
        )  # scikit-learn is slow to import

        assert isinstance(self.batches, WholePhotos)
        log.info("Selecting features")
        samples = fused_features(
            network.eval(), self.batches, self.stepper.device, self.stepper.dtype
        )
        network.decision.fit(
            fitted_decision(
                *samples, len(self.info.classes), self.info.config.model, self.batches.seed
            )
        )
        self.graph, self.best_score = trace_graph(network, self.info.photo_size), -math.inf
        self._validate()

    def _reserve(self, step_seconds: float) -> float:
        """Seconds to keep for one more step, the last validation, trying int8 or selecting features, and leaving."""
        validation = self._validation_estimate()
        afterwards = self.tries_int8 * (3 * validation + 8)
        if isinstance(self.stepper.network, Fusion):
            photos = min(self.steps_per_epoch * self.batches.batch_size, MAX_FUSED_PHOTOS)
            afterwards = validation * (1 + 1.2 * photos / len(self.validation)) + _SELECTION_SECONDS
        return step_seconds + 1.5 * validation + afterwards + _EXIT_SECONDS

    def _validation_estimate(self) -> float:
        if self.validation_seconds:
            return self.validation_seconds
        steps = len(self.validation) * self.batches.samples_per_photo / self.batches.batch_size
        return min(min(self.step_seconds[-5:]) * steps / 2, (self.budget.seconds or 0) / 4)

    def _validation_due(self) -> bool:
        settings = self.info.config.training
        gap = 1 / (_VALIDATIONS * (3 if settings.decay_patience or settings.stop_patience else 1))
        if self.budget.seconds:
            gap = max(gap, self._validation_estimate() / (_VALIDATION_SHARE * self.budget.seconds))
        elif self.budget.steps:
            gap = max(gap, 50 / self.budget.steps)
        return self.validated_at + gap <= self.budget.progress <= 1 - gap / 2

    def _validate(self) -> None:
        started, stepper = time.monotonic(), self.stepper
        model = with_runtime(
            self.info, TorchRuntime(stepper.network.eval(), stepper.device, stepper.dtype)
        )
        photos, answers = run_on_dataset(model, self.validation)
        stepper.network.train()
        self._report_unreadable(photos.unreadable[len(self.validation.unreadable) :])
        self.validation, self.validated_at = photos, self.budget.progress
        verdict = judge(photos, answers, stepper.network.min_threshold)
        is_best = verdict.merit >= self.best_score
        self.best_score, self.stale = (
            (verdict.merit, 0) if is_best else (self.best_score, self.stale + 1)
        )
        if self.stale and self.stale % (self.info.config.training.decay_patience or math.inf) == 0:
            self.cuts += 1
        if self.monitor:
            self.monitor.after_validation(verdict, photos, answers)
            record = {
                "steps": self.budget.step,
                "epochs": round(self.budget.step / self.steps_per_epoch, 2),
                "seconds": round(self.budget.spent, 1),
                "seconds_per_step": round(
                    statistics.fmean(self.step_seconds[1:] or self.step_seconds), 4
                ),
                "device": stepper.device.type,
                **verdict.figures,
            }
            info = self.info.model_copy(
                update={"score_threshold": verdict.threshold, "training": record}
            )
            model_file = ModelFile(info, stored_tensors(stepper.network), self.graph)
            model_file.save(self.run.path / LAST)
            settled = photos.has_diagnoses and self.budget.progress >= 1
            if verdict.merit >= self.best_score - settled * _LUCK:
                model_file.save(self.run.path / BEST)
                if (
                    self.budget.progress < 1
                ):  # or a resumed run could put a worse model in its place
                    self._checkpoint()
        self.validation_seconds = time.monotonic() - started

    def _checkpoint(self) -> None:
        if self.writes:
            position = {
                "step": self.budget.step,
                "progress": self.budget.progress,
                "seconds": self.budget.spent,
            }
            scores = {
                "best_score": self.best_score,
                "validated_at": self.validated_at,
                "plateau": (self.stale, self.cuts),
            }
            self.run.write_checkpoint({"stepper": self.stepper.state_dict(), **position, **scores})

    def _report_unreadable(self, messages: list[str] | tuple[str, ...]) -> None:
        for message in messages:
            if message not in self.unreadable:
                self.unreadable[message] = None
                log.warning("Skipped %s", message)
