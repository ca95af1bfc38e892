"""What the predictor asks of whatever runs a network."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from detect.core.detector import Pixels
from detect.core.geometry import Floats, Ints


class Output(NamedTuple):
    """A network's detections on one input, in its pixels. `labels` index the model's classes."""

    boxes: Floats
    scores: Floats
    labels: Ints
    capped: bool


class Runtime(Protocol):
    batch_size: int  # how many photos it likes at once

    def run(self, inputs: Sequence[Pixels]) -> list[Output]:
        """Inputs have sides that are multiples of 32. Several threads may call this at once."""
