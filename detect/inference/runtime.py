"""What the predictor asks of whatever runs a network."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints


class Output(NamedTuple):
    """A network's detections on one input, in its pixels. `labels` index the model's classes."""

    boxes: Floats
    scores: Floats
    labels: Ints
    capped: bool


class Runtime(Protocol):
    name: str
    batch_size: int  # how many photos it likes at once

    def run(self, inputs: Sequence[Pixels]) -> list[Any]:
        """A detector's `Output` for each input, or a classifier's probabilities. Threads may call this at once."""
