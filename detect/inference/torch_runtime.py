"""Running a network in PyTorch: on a GPU, during training, and for models without an ONNX graph."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.core.outline import Outline
from detect.models.device import autocast
from detect.models.network import Network
from detect.tasks import Task

_PIXELS_AT_ONCE = {"cpu": 4 * 256**2, "gpu": 32 * 256**2}


class TorchRuntime:
    def __init__(
        self,
        network: Network,
        device: torch.device,
        dtype: torch.dtype,
        task: Task[Any] | None = None,
    ) -> None:
        self.task: Any = task
        self.network, self.device, self.dtype = network, device, dtype
        self.pixels_at_once = _PIXELS_AT_ONCE["cpu" if device.type == "cpu" else "gpu"]
        self.batch_size = self.pixels_at_once // 256**2
        self.name = f"PyTorch, {device.type}"
        self._turn = threading.Lock()  # PyTorch uses all the cores by itself

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Any]:
        by_shape = defaultdict(list)
        for position, pixels in enumerate(inputs):
            by_shape[pixels.shape].append(position)
        outputs: dict[int, Any] = {}
        for (height, width, _), positions in by_shape.items():
            step = max(1, self.pixels_at_once // (height * width))
            for start in range(0, len(positions), step):
                part = positions[start : start + step]
                outputs.update(
                    zip(
                        part,
                        self._batch(np.stack([inputs[position] for position in part])),
                        strict=True,
                    )
                )
        return [outputs[position] for position in range(len(inputs))]

    def outline(self, pixels: Pixels, boxes: Floats) -> list[Outline | None]:
        return [None] * len(boxes)

    def _batch(self, pixels: np.ndarray) -> list[Any]:
        with self._turn, torch.no_grad(), autocast(self.device, self.dtype):
            found = self.network(torch.from_numpy(pixels).to(self.device))
            if isinstance(found, torch.Tensor):
                return [self.task.decode([row]) for row in found.cpu().double().numpy()]
            photo, boxes, scores, labels, capped = (tensor.cpu().numpy() for tensor in found)
        order = np.argsort(photo, kind="stable")
        per_photo = np.split(order, np.searchsorted(photo[order], np.arange(1, len(pixels))))
        return [
            self.task.decode([boxes[rows], scores[rows], labels[rows], is_capped])
            for rows, is_capped in zip(per_photo, capped, strict=True)
        ]
