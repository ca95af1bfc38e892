"""Running a network in PyTorch: on a GPU, during training, and for models without an ONNX graph."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.core.outline import Outline
from detect.inference import lesion_map
from detect.inference.outlining import outline_boxes, with_outlines
from detect.inference.runtime import RawAnswer
from detect.models.device import autocast
from detect.models.network import Features, Network, OutlineNetwork, image_size_of
from detect.models.outputs import outputs_by_photo
from detect.tasks import Task

_PIXELS_AT_ONCE = {"cpu": 4 * 256**2, "gpu": 32 * 256**2}


class TorchRuntime:
    def __init__(
        self, network: Network, device: torch.device, dtype: torch.dtype, task: Task[Any]
    ) -> None:
        self.network, self.device, self.dtype, self.task = network, device, dtype, task
        self.pixels_at_once = _PIXELS_AT_ONCE["cpu" if device.type == "cpu" else "gpu"]
        self.batch_size = self.pixels_at_once // 256**2
        self.name = f"PyTorch, {device.type}"
        self._outliner = (
            network if isinstance(network, OutlineNetwork) and network.mask_features else None
        )
        self._turn = threading.Lock()  # PyTorch uses all the cores by itself

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Any]:
        return self._each(inputs, partial(self._answers, outlines_from=outlines_from))

    def run_raw(self, inputs: Sequence[Pixels]) -> list[RawAnswer]:
        return self._each(inputs, lambda photos: self._raw_answers(photos)[0])

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        if not self._outliner:
            return [None] * len(boxes)
        with self._running([pixels]) as photos:
            features = self._outliner.extract_features(photos)
            return outline_boxes(partial(self._mask_logits, features, photos, 0), boxes, is_organ)

    def _each[Answer](
        self, inputs: Sequence[Pixels], answer_batch: Callable[[Tensor], list[Answer]]
    ) -> list[Answer]:
        by_shape = defaultdict(list)
        for position, pixels in enumerate(inputs):
            by_shape[pixels.shape].append(position)
        answers: dict[int, Answer] = {}
        for (height, width, _), positions in by_shape.items():
            step = max(1, self.pixels_at_once // (height * width))
            for start in range(0, len(positions), step):
                part = positions[start : start + step]
                with self._running([inputs[position] for position in part]) as photos:
                    answers.update(zip(part, answer_batch(photos), strict=True))
        return [answers[position] for position in range(len(inputs))]

    @contextmanager
    def _running(self, inputs: Sequence[Pixels]) -> Iterator[Tensor]:
        photos = torch.from_numpy(np.stack(inputs))
        with self._turn, torch.no_grad(), autocast(self.device, self.dtype):
            yield photos.to(self.device)

    def _raw_answers(self, photos: Tensor) -> tuple[list[RawAnswer], Features]:
        """Also the features, if a mask head can read them."""
        features: Features = {}
        maps = [None] * len(photos)
        if self._outliner:
            features = self._outliner.extract_features(photos)
            prediction = self._outliner.predict_from(features, image_size_of(photos))
            if self._outliner.has_lesion_map:
                maps = list(features[lesion_map.FEATURE][:, 0].cpu().numpy())
        else:
            prediction = self.network(photos)
        decoded = map(self.task.decode, outputs_by_photo(prediction))
        return list(map(RawAnswer, decoded, maps, strict=True)), features

    def _answers(self, photos: Tensor, outlines_from: float | None) -> list[Any]:
        raw_answers, features = self._raw_answers(photos)
        answers = []
        for position, (found, logits) in enumerate(raw_answers):
            if logits is not None:
                found = lesion_map.reconciled(found, logits, self.task.organs, outlines_from)
            if self._outliner and outlines_from is not None:
                mask_logits = partial(self._mask_logits, features, photos, position)
                outliner = partial(outline_boxes, mask_logits)
                found = with_outlines(found, outlines_from, outliner, self.task.organs)
            answers.append(found)
        return answers

    def _mask_logits(
        self,
        features: Features,
        photos: Tensor,
        position: int,
        boxes: np.ndarray,
        lattice: np.ndarray,
    ) -> np.ndarray:
        assert self._outliner
        logits = self._outliner.mask_logits(
            {name: values[position : position + 1] for name, values in features.items()},
            image_size_of(photos),
            torch.zeros(len(boxes), dtype=torch.long, device=self.device),
            torch.from_numpy(boxes).to(self.device),
            torch.from_numpy(lattice).to(self.device),
        )
        return logits.float().cpu().numpy()
