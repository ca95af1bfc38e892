"""The fast path on a CPU, without torch.

OpenVINO runs the convolutions, in bfloat16 where the CPU has it. ONNX Runtime runs the many small steps on
coordinates, in float32.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache, lru_cache
from typing import Any

import onnx

from detect.core.detector import Pixels
from detect.core.geometry import Floats
from detect.core.machine import is_x86
from detect.core.outline import Outline
from detect.core.parallel import worker_count
from detect.inference import int8, onnx_graph
from detect.inference.openvino_import import openvino
from detect.model_file import Int8, ModelInfo
from detect.tasks import task_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports its use over the network by default
import onnxruntime  # noqa: E402

_COMPILED_SHAPES = 8
_PIXELS_A_TURN = 8 * 256**2
_first_run, _has_run = threading.Lock(), threading.Event()


@cache
def _shared_core() -> openvino.Core:
    """Each core installs a signal stack. Freed out of order they leave a stale one, and the next signal crashes."""
    return openvino.Core()


class CpuRuntime:
    name, batch_size = "OpenVINO", 1

    def __init__(self, model: onnx.ModelProto, info: ModelInfo) -> None:
        self._core, self._task = _shared_core(), task_of(info)
        self._parts = onnx_graph.parts_of(model)
        self._convolutions = self._core.read_model(onnx_graph.convolutional_part(model))
        self._convolutions.reshape(
            [1, *(info.photo_size[::-1] if info.task == "classification" else (64, 64)), 3]
        )
        shapes = [list(output.shape) for output in self._convolutions.outputs]
        # On Arm, OpenVINO's int8 is experimental.
        if (
            is_x86()
            and (integers := info.int8)
            and integers.kernel_bits <= int8.safe_kernel_bits(self._core)
        ):
            int8.quantise(self._convolutions, integers)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._boxes = onnxruntime.InferenceSession(
            onnx_graph.closing_part(model, shapes), options, providers=["CPUExecutionProvider"]
        )
        self._compiled = lru_cache(_COMPILED_SHAPES)(self._compile)
        self._compiling = threading.Lock()

    def run(self, inputs: Sequence[Pixels], outlines_from: float | None = None) -> list[Any]:
        # Two threads that enter OpenVINO's bindings for the first time at once can deadlock, so the first goes alone.
        with nullcontext() if _has_run.is_set() else _first_run:
            # Each runtime pushes the other out of the CPU's caches, so they take turns over several small photos.
            step = max(1, _PIXELS_A_TURN // max((pixels.size // 3 for pixels in inputs), default=1))
            turns = (
                list(map(self._convolve, inputs[at : at + step]))
                for at in range(0, len(inputs), step)
            )
            outputs = [self._close(*convolved) for turn in turns for convolved in turn]
            if outputs:
                _has_run.set()
        return outputs

    def outline(self, pixels: Pixels, boxes: Floats) -> list[Outline | None]:
        return [None] * len(boxes)

    def calibrate(self, inputs: Sequence[Pixels], fewest_channels: int = 1) -> Int8:
        return int8.calibrate(self._core, self._convolutions, inputs, fewest_channels)

    def _convolve(self, pixels: Pixels) -> tuple[Any, list[Any]]:
        """A request that is under way, and the list of idle ones to put it back into."""
        # The main thread has the cores to itself; in a pool each thread works on its own photo with one core.
        alone = threading.current_thread() is threading.main_thread()
        with self._compiling:
            compiled, idle = self._compiled(pixels.shape, alone)
            request = idle.pop() if idle else compiled.create_infer_request()
        request.start_async(
            pixels[None]
        )  # OpenVINO goes from photo to photo without waiting for Python
        return request, idle

    def _close(self, request: Any, idle: list[Any]) -> Any:
        request.wait()
        described = {
            name: request.get_output_tensor(i).data for i, name in enumerate(self._parts.middle)
        }
        outputs = self._boxes.run(None, described)
        idle.append(request)
        return self._task.decode(outputs)

    def _compile(
        self, shape: tuple[int, ...], alone: bool
    ) -> tuple[openvino.CompiledModel, list[Any]]:
        """Compiled for one shape, convolutions are much faster than for any."""
        self._convolutions.reshape([1, *shape])
        streams = 1 if alone else worker_count()
        return self._core.compile_model(
            self._convolutions, "CPU", {"NUM_STREAMS": streams, "ENABLE_CPU_PINNING": False}
        ), []
