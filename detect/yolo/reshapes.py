"""Exporting another library's layers at one size, so that the graph serves any.

Its attention blocks reshape to lengths that they read from their input as Python numbers, which an
export would fix. The example's grid of coarsest cells has a prime number of rows and of columns, so
a length shows which of the two it was made from, and the graph can compute it from the photo.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.onnx.ops import symbolic
from torch.overrides import TorchFunctionMode

from detect.models.onnx_ops import shape_of

COARSEST_STRIDE = 32
_ROWS, _COLUMNS = 11, 13  # no number of channels or of attention heads is a multiple of these
EXAMPLE_SIZE = _COLUMNS * COARSEST_STRIDE, _ROWS * COARSEST_STRIDE
_RESHAPES = (Tensor.view, Tensor.reshape, Tensor.flatten)


class ReshapesFollowing(TorchFunctionMode):
    """Within it, an export's reshapes follow the size of `photos`, which are of `EXAMPLE_SIZE`."""

    def __init__(self, photos: Tensor) -> None:
        super().__init__()
        assert photos.shape[1:3] == EXAMPLE_SIZE[::-1]
        cells = torch.div(shape_of(photos), COARSEST_STRIDE, rounding_mode="trunc")
        self._true_counts = {_ROWS: cells[1], _COLUMNS: cells[2]}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        # A reshape with -1 follows already, and one of its lengths may be a number of classes.
        if func not in _RESHAPES or -1 in args[1:]:
            return result
        shape = torch.stack([self._true_length(length) for length in result.shape])
        return symbolic("Reshape", [args[0], shape], dtype=result.dtype, shape=result.shape)

    def _true_length(self, length: int) -> Tensor:
        primes = [prime for prime in self._true_counts if length % prime == 0]
        true_length = torch.tensor(length // math.prod(primes))
        for prime in primes:
            true_length = true_length * self._true_counts[prime]
        return true_length
