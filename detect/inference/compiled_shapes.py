"""One OpenVINO network, compiled for the shapes of input that it meets.

Compiled for any shape, it takes up to half as long again on inputs of changing shapes. But each
compilation takes as long as fifty photos, so only the first shape and frequent ones get their own.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from detect.core.detector import Pixels
from detect.core.parallel import worker_count
from detect.inference.compiler import Compiler, Shape
from detect.inference.openvino_import import openvino

_ANY_SHAPE = (-1, -1, 3)
_FREQUENT = 100  # inputs of one shape, over which the slower runs have cost one compilation
_USUAL_PIXELS = 320**2  # a larger input loses more, and counts as several
# How far two compilations' outputs may differ. Rounding that tips one value of a last layer stays
# within both; in an early layer it spreads to most outputs.
_MEAN_DIFFERENCE, _LARGEST_DIFFERENCE = 1e-4, 0.02


class Running(NamedTuple):
    """The network, under way on one input."""

    request: Any
    idle_requests: list[Any]  # where it goes back to

    @contextmanager
    def outputs(self) -> Iterator[list[np.ndarray]]:
        """They lie in the request's own memory, which is reused after the block."""
        self.request.wait()
        yield [tensor.data for tensor in self.request.output_tensors]
        self.idle_requests.append(self.request)


class _Compilation:
    """It is made at its first use, and holds up only the threads that need this one."""

    def __init__(self, compiler: Compiler, shape: Shape, streams: int) -> None:
        self._compile = partial(compiler.compile, shape, streams)
        self._compiled: openvino.CompiledModel | None = None
        self._idle_requests: list[Any] = []
        self._lock = threading.Lock()

    def start(self, pixels: Pixels) -> Running:
        with self._lock:
            if self._compiled is None:
                self._compiled = self._compile()
            idle = self._idle_requests
            request = idle.pop() if idle else self._compiled.create_infer_request()
        tensor = request.get_input_tensor()
        tensor.shape = (1, *pixels.shape)
        tensor.data[0] = pixels
        request.start_async()  # OpenVINO goes on to the next without waiting for Python
        return Running(request, idle)


class CompiledShapes:
    """Threads may use it at once. It keeps `most_kept` compilations, each with its own weights."""

    def __init__(self, compiler: Compiler, most_kept: int) -> None:
        self._compilation = lru_cache(most_kept)(partial(_Compilation, compiler))
        self._uses = Counter[tuple[Shape, int]]()
        self._first: tuple[Shape, int] | None = None
        self._any_shape_agrees: bool | None = None
        self._lock = threading.Lock()

    def start(self, pixels: Pixels) -> Running:
        # The main thread has the cores to itself; in a pool each thread has a photo and a core.
        alone = threading.current_thread() is threading.main_thread()
        streams = 1 if alone else worker_count()
        with self._lock:
            shape = pixels.shape if self._earns_its_own(pixels.shape, streams) else _ANY_SHAPE
            compilation = self._compilation(shape, streams)
        return compilation.start(pixels)

    def _earns_its_own(self, shape: Shape, streams: int) -> bool:
        key = shape, streams
        self._uses[key] += max(1, shape[0] * shape[1] // _USUAL_PIXELS)
        self._first = self._first or key
        is_like_first = sorted(shape) == sorted(self._first[0])  # a camera lies or stands upright
        if is_like_first or self._uses[key] > _FREQUENT:
            return True
        if self._any_shape_agrees is None:
            self._any_shape_agrees = self._agrees_with(*self._first, streams)
        return not self._any_shape_agrees

    def _agrees_with(self, shape: Shape, own_streams: int, streams: int) -> bool:
        """Where the two kinds round differently, a photo's answer would depend on those before."""
        noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        with (
            self._compilation(shape, own_streams).start(noise).outputs() as own,
            self._compilation(_ANY_SHAPE, streams).start(noise).outputs() as shared,
        ):
            gaps = [np.abs(a - b) for a, b in zip(own, shared, strict=True)]
        return all(
            gap.mean() < _MEAN_DIFFERENCE and gap.max() < _LARGEST_DIFFERENCE for gap in gaps
        )
