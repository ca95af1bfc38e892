"""When to validate, and whether a model is the run's best so far."""

import math
import time
from typing import Any, NamedTuple

from detect.config import TrainingSettings
from detect.core.dataset import Dataset
from detect.inference.loading import AnyModel
from detect.inference.scoring import run_on_dataset
from detect.tasks.base import Verdict
from detect.training.budget import Budget

_VALIDATIONS = 10
_VALIDATION_SHARE = 0.04  # of a time budget, at most
_MIN_STEPS_BETWEEN = 50
_WIND_DOWN_PATIENCE = 5
_PLATEAU_CUT = 0.1
_STATE = ("best_merit", "validated_at", "stale", "cuts")


class Validation(NamedTuple):
    verdict: Verdict
    answers: dict[str, Any]
    is_best: bool


class Validator:
    """A run that `may_wind_down` ends by itself, once its scores have reached a plateau."""

    def __init__(
        self, photos: Dataset, settings: TrainingSettings, budget: Budget, *, may_wind_down: bool
    ) -> None:
        self.photos, self.settings, self.budget = photos, settings, budget
        self.may_wind_down = may_wind_down and not settings.stop_patience
        self.best_merit = -math.inf
        self.validated_at = 0.0  # the budget's progress
        self.stale = 0  # validations since the best one
        self.cuts = 0  # of the learning rate
        self.seconds = 0.0  # that the last one took

    @property
    def rate_factor(self) -> float:
        return _PLATEAU_CUT**self.cuts

    @property
    def has_stopped_gaining(self) -> bool:
        return self.stale == self.settings.stop_patience

    @property
    def should_wind_down(self) -> bool:
        is_on_plateau = self.stale >= _WIND_DOWN_PATIENCE
        return self.may_wind_down and is_on_plateau and not self.budget.is_winding_down

    def is_due(self, seconds_each: float) -> bool:
        if self.photos.splits == ("train",):  # they can't tell a better model from a worse
            return False
        budget, settings = self.budget, self.settings
        if budget.is_winding_down:
            return False
        has_patience = settings.decay_patience or settings.stop_patience or self.may_wind_down
        gap = 1 / (_VALIDATIONS * (3 if has_patience else 1))
        if budget.seconds:
            gap = max(gap, seconds_each / (_VALIDATION_SHARE * budget.seconds))
        elif budget.steps:
            gap = max(gap, _MIN_STEPS_BETWEEN / budget.steps)
        return self.validated_at + gap <= budget.progress <= 1 - gap / 2

    def validate(self, model: AnyModel) -> Validation:
        started = time.monotonic()
        self.photos, answers = run_on_dataset(model, self.photos)
        verdict = model.task.judge(self.photos, answers)
        # The last model has settled, so another must lead it by more than chance does.
        allowance = model.task.merit_noise if self.budget.progress >= 1 else 0
        is_best = verdict.merit >= self.best_merit - allowance
        self.stale = 0 if verdict.merit >= self.best_merit else self.stale + 1
        self.best_merit = max(self.best_merit, verdict.merit)
        if self.stale and self.stale % (self.settings.decay_patience or math.inf) == 0:
            self.cuts += 1
        self.validated_at, self.seconds = self.budget.progress, time.monotonic() - started
        return Validation(verdict, answers, is_best)

    def state_dict(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _STATE}

    def load_state_dict(self, state: dict[str, float]) -> None:
        for name in _STATE:
            setattr(self, name, state[name])
