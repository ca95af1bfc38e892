"""The fast path on a CPU, without torch.

OpenVINO runs a graph's dense part, in bfloat16 where the CPU has it. ONNX Runtime runs the many
small steps on coordinates, in float32.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property, partial
from inspect import getsource
from typing import Any

import numpy as np
import onnx

from detect.core.detector import Pixels
from detect.core.geometry import Flags, Floats
from detect.core.machine import is_held_to_avx2, is_x86
from detect.core.outline import Outline
from detect.images import size_of
from detect.inference import int8, lesion_map, onnx_graph
from detect.inference.compiled_shapes import CompiledShapes, Running
from detect.inference.compiler import CachingCompiler, Compiler
from detect.inference.openvino_import import openvino
from detect.inference.outlining import outline_boxes, with_outlines
from detect.inference.runtime import RawAnswer
from detect.model_file import Int8, ModelInfo
from detect.tasks import task_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports its use over the network by default
import onnxruntime  # noqa: E402

_COMPILED_SHAPES, _OF_A_SMALL_NETWORK, _SMALL_NETWORK_BYTES = 8, 24, 20_000_000
_PIXELS_A_TURN = 8 * 256**2
_first_run, _has_run = threading.Lock(), threading.Event()
Feeds = dict[str, np.ndarray]


@cache
def _shared_core() -> openvino.Core:
    """Each core installs a signal stack. Freed out of order, they make the next signal crash."""
    core = openvino.Core()
    if is_held_to_avx2():  # it would choose bfloat16 all the same, and find no kernels
        core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return core


def onnx_session(part: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(part, options, providers=["CPUExecutionProvider"])


class CpuRuntime:
    name, batch_size = "OpenVINO", 1

    def __init__(self, model: onnx.ModelProto, info: ModelInfo) -> None:
        assert info.graph
        self._core, self._task, self._layout = _shared_core(), task_of(info), info.graph
        self._organs, self._has_lesion_map = info.organs, info.has_lesion_map
        dense_part = onnx_graph.dense_part(model, self._layout.features)
        self._dense = self._core.read_model(dense_part)
        shapes = {
            name: [side.get_length() if side.is_static else None for side in output.partial_shape]
            for name, output in zip(self._layout.features, self._dense.outputs, strict=True)
        }
        compiler = Compiler(self._core, self._dense, {})
        # On Arm, OpenVINO's int8 is experimental.
        if info.int8 and is_x86() and info.int8.kernel_bits <= int8.safe_kernel_bits(self._core):
            _fix_shape(self._dense)
            int8.quantise(self._dense, info.int8)
            # In int8 a network compiles slowly, and is small. Our own rounding shapes it too.
            sources = dense_part, info.int8.model_dump_json().encode(), getsource(int8).encode()
            compiler = CachingCompiler(self._core, self._dense, int8.COMPILE_OPTIONS, *sources)
        self._prediction = onnx_session(
            onnx_graph.prediction_part(model, shapes, self._layout.outputs)
        )
        self._mask_part = onnx_graph.mask_part(model, shapes) if self._layout.mask_features else b""
        is_small = len(dense_part) < _SMALL_NETWORK_BYTES
        kept_shapes = _OF_A_SMALL_NETWORK if is_small else _COMPILED_SHAPES
        self._compiled = CompiledShapes(compiler, kept_shapes)

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Any]:
        return self._each(inputs, partial(self._answer, outlines_from=outlines_from))

    def run_raw(self, inputs: Sequence[Pixels]) -> list[RawAnswer]:
        return self._each(inputs, self._raw_answer)

    def outline(
        self, pixels: Pixels, boxes: Floats, is_organ: Flags | None = None
    ) -> list[Outline | None]:
        if not self._mask_part:
            return [None] * len(boxes)
        with _first_alone(), self._features(pixels, self._compiled.start(pixels)) as feeds:
            return outline_boxes(partial(self._mask_logits, feeds), boxes, is_organ)

    def calibrate(self, inputs: Sequence[Pixels], fewest_channels: int = 1) -> Int8:
        _fix_shape(self._dense)
        return int8.calibrate(self._core, self._dense, inputs, fewest_channels)

    def _each[Answer](
        self, inputs: Sequence[Pixels], answer: Callable[[Feeds], Answer]
    ) -> list[Answer]:
        # Each runtime pushes the other out of the CPU's caches, so they take turns over several
        # small photos.
        step = max(1, _PIXELS_A_TURN // max((pixels.size // 3 for pixels in inputs), default=1))
        answers = []
        for start in range(0, len(inputs), step):
            with _first_alone():
                turn = inputs[start : start + step]
                for pixels, running in [(pixels, self._compiled.start(pixels)) for pixels in turn]:
                    with self._features(pixels, running) as feeds:
                        answers.append(answer(feeds))
        return answers

    @contextmanager
    def _features(self, pixels: Pixels, running: Running) -> Iterator[Feeds]:
        """They are valid only within the block."""
        with running.outputs() as outputs:
            feeds = dict(zip(self._layout.features, outputs, strict=True))
            yield feeds | {onnx_graph.IMAGE_SIZE: np.array(size_of(pixels), np.int64)}

    def _raw_answer(self, feeds: Feeds) -> RawAnswer:
        outputs = zip(self._layout.outputs, self._prediction.run(None, feeds), strict=True)
        logits = feeds[lesion_map.FEATURE][0, 0].copy() if self._has_lesion_map else None
        return RawAnswer(self._task.decode(dict(outputs)), logits)

    def _answer(self, feeds: Feeds, outlines_from: float | None) -> Any:
        answer, logits = self._raw_answer(feeds)
        if logits is not None:
            answer = lesion_map.reconciled(answer, logits, self._organs, outlines_from)
        if outlines_from is None or not self._mask_part:
            return answer
        outliner = partial(outline_boxes, partial(self._mask_logits, feeds))
        return with_outlines(answer, outlines_from, outliner, self._organs)

    @cached_property
    def _masks(self) -> onnxruntime.InferenceSession:
        return onnx_session(self._mask_part)

    def _mask_logits(self, feeds: Feeds, boxes: np.ndarray, lattice: np.ndarray) -> np.ndarray:
        inputs = feeds | {onnx_graph.MASK_BOXES: boxes, onnx_graph.LATTICE: lattice}
        return self._masks.run(None, inputs)[0]


def _fix_shape(dense: openvino.Model) -> None:
    """Only with some fixed input do all layers know their numbers of channels, as int8 needs."""
    dense.reshape([1, 64, 64, 3])


@contextmanager
def _first_alone() -> Iterator[None]:
    """Two threads that enter OpenVINO's bindings for the first time at once can deadlock."""
    with nullcontext() if _has_run.is_set() else _first_run:
        yield
        _has_run.set()
