"""What the predictor asks of whatever runs a network."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.core.instances import Detections
from detect.core.outline import Outline


class Runtime(Protocol):
    """Threads may call its methods at once."""

    name: str
    batch_size: int  # how many photos it likes at once

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Any]:
        """For each input its `Detections`, best first and in its pixels, or its `Diagnosis`.

        A network with a mask head outlines the detections that score `outlines_from` or more.
        """

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        """The outline of the lesion, or the organ, in each of the boxes (N, 4) on this input."""


class RawAnswer(NamedTuple):
    """A detector's boxes, and the logits of its lesion map, which hasn't changed them yet."""

    detections: Detections
    lesion_map: np.ndarray | None


@runtime_checkable
class NetworkRuntime(Runtime, Protocol):
    """One that runs a network, and not a user's own `Detector`."""

    def run_raw(self, inputs: Sequence[Pixels]) -> list[RawAnswer]: ...
