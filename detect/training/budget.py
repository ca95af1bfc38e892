"""Laying the schedule over a number of steps, or over the clock."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

_WIND_DOWN_SHARE = 0.25  # of the steps so far


@dataclass
class Budget:
    """A run ends at `steps` or after `seconds`, whichever is first. `progress` goes from 0 to 1."""

    steps: int | None
    seconds: float | None
    started: float  # on the monotonic clock; moved back by what a resumed run had spent
    step: int = 0
    progress: float = 0.0
    _last_tick: float = field(default_factory=time.monotonic)
    _bend: tuple[int, float] = (0, 0.0)  # the step and the progress at which the end was moved
    _first: tuple[float, float] | None = None

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    def start_clock(self) -> None:
        self._last_tick = time.monotonic()

    def advance(self, reserve: float) -> None:
        """Count a step. `reserve` is the seconds to keep for what follows the last one."""
        now = time.monotonic()
        took, self._last_tick = now - self._last_tick, now
        self.step += 1
        if self.seconds is not None:
            # The rest of the schedule is spread over the rest of the time, which absorbs pauses.
            left = self.seconds - self.spent - reserve
            self.progress = (
                1.0 if left <= 0 else self.progress + (1 - self.progress) * took / (left + took)
            )
        if self.steps is not None:
            step, progress = self._bend
            left = (self.steps - self.step) / (self.steps - step)
            by_steps = 1 - (1 - progress) * left if step else self.step / self.steps
            self.progress = max(self.progress, by_steps)
        self._first = self._first or (now, self.progress)

    @property
    def is_winding_down(self) -> bool:
        return self._bend[0] > 0

    def wind_down(self) -> None:
        """Fit the rest of the schedule into a few more steps, in which the rate falls."""
        assert self.steps
        self.steps = min(self.steps, self.step + math.ceil(_WIND_DOWN_SHARE * self.step))
        self._bend, self._first = (self.step, self.progress), None

    def state_dict(self) -> dict[str, Any]:
        state = {"step": self.step, "progress": self.progress, "seconds": self.spent}
        return state | ({"steps": self.steps, "bend": self._bend} if self.is_winding_down else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.progress = state["step"], state["progress"]
        self.started -= state["seconds"]
        self.steps, self._bend = state.get("steps", self.steps), state.get("bend", self._bend)

    def steps_left(self) -> float:
        """An estimate, unless only `steps` limits the run."""
        at_this_pace = self.step * (1 / self.progress - 1) if self.progress else math.inf
        by_clock = math.inf if self.seconds is None else at_this_pace
        return by_clock if self.steps is None else min(by_clock, self.steps - self.step)

    def seconds_left(self) -> float | None:
        """An estimate; None until there is a pace to go by."""
        estimates = [] if self.seconds is None else [max(0.0, self.seconds - self.spent)]
        if self._first and self.progress > self._first[1]:
            pace = (self._last_tick - self._first[0]) / (self.progress - self._first[1])
            estimates.append(pace * (1 - self.progress))
        return min(estimates, default=None) if self.steps is not None else estimates[0]
