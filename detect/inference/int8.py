"""Running convolutions in 8-bit integers, from ranges measured on training photos."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from detect.core.detector import Pixels
from detect.core.machine import is_held_to_avx2
from detect.core.scaling import GRID
from detect.inference.openvino_import import openvino, opset13, passes
from detect.model_file import Int8

# Snippets are no faster in int8, and round otherwise than a compilation for any shape does.
COMPILE_OPTIONS = {"SNIPPETS_MODE": "DISABLE"}
_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_FEWEST_OUTPUTS = 16  # narrower 1×1 layers give boxes or attention, which rounding would blur
_SMALL_KERNEL = 64  # weights for one output; so few that some step fits them far better than others
_STEP_STRETCHES = np.linspace(1, 1.25, 16, dtype=np.float32)


def safe_kernel_bits(core: openvino.Core) -> Literal[7, 8]:
    """Without VNNI, sums of 8-bit products saturate. Every CPU with bfloat16 has them."""
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return 8 if has_bfloat16 and not is_held_to_avx2() else 7


def calibrate(
    core: openvino.Core, model: openvino.Model, inputs: Sequence[Pixels], fewest_channels: int
) -> Int8:
    """The typical values of each tensor that a convolution reads, if it has `fewest_channels`."""
    sources = {name: node.input_value(0) for name, node in _convolutions(model, fewest_channels)}
    probe = openvino.Model(list(sources.values()), model.get_parameters()).clone()
    probe.reshape([1, -1, -1, 3])
    request = core.compile_model(
        probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    ).create_infer_request()
    extremes, means = [], []
    for pixels in inputs:
        tensors = request.infer(pixels[None], share_outputs=True).values()
        extremes.append([(values.min(), values.max()) for values in tensors])
        means.append([values.mean(axis=(0, 2, 3), dtype=np.float64) for values in tensors])
    typical = np.mean(extremes, axis=0).tolist()
    return Int8(
        kernel_bits=safe_kernel_bits(core),
        ranges={
            name: (min(low, 0.0), max(high, 1e-6))
            for name, (low, high) in zip(sources, typical, strict=True)
        },
        channel_means={
            name: np.mean(by_input, axis=0).round(2).tolist()
            for name, *by_input in zip(sources, *means, strict=True)
        },
    )


def quantise(model: openvino.Model, settings: Int8) -> None:
    """Mark convolutions' inputs and kernels for rounding; OpenVINO compiles them to integers."""
    folding = passes.Manager()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(model)
    rounded_inputs = set()
    for name, node in list(_convolutions(model)):
        if name not in settings.ranges:
            continue
        if name not in rounded_inputs:
            _round_input(node.input_value(0), *settings.ranges[name])
            rounded_inputs.add(name)
        errors = _round_kernel(node, settings.kernel_bits)
        if means := settings.channel_means.get(name):
            _correct_bias(node, errors, np.array(means, np.float32))


def _round_input(source: Any, low: float, high: float) -> None:
    if low < 0:  # signed, with zero on a level
        high = max(high, -low)
        low = -high * 128 / 127
    readers = source.get_target_inputs()
    rounding = partial(_rounding, low=np.float32(low), high=np.float32(high), levels=256)
    rounded = _normalised_in_rows(source, rounding) or rounding(source)
    for reader in readers:
        if reader.get_node().get_type_name() in (*_CONVOLUTIONS, "Add"):
            reader.replace_source_output(rounded.output(0))


def _normalised_in_rows(source: Any, rounding: Callable[[Any], Any]) -> Any | None:
    """`source`, rounded, if it is a backbone's normalised photo.

    The values are the same, but OpenVINO can't vectorise over a last axis of three colours.
    """
    nodes = [source.get_node()]
    for type_name in ("Transpose", "Divide", "Subtract", "Convert"):
        if nodes[-1].get_type_name() != type_name:
            return None
        nodes.append(nodes[-1].input_value(0).get_node())
    transpose, divide, subtract, _, photo = nodes
    mean, std = (node.input_value(1).get_node() for node in (subtract, divide))
    if any(node.get_type_name() != "Constant" or list(node.shape) != [3] for node in (mean, std)):
        return None
    rows = opset13.convert(opset13.reshape(photo, np.array([1, 1, -1, 3 * GRID]), False), "f32")
    rows = opset13.subtract(rows, np.tile(mean.get_data(), GRID))
    rows = rounding(opset13.divide(rows, np.tile(std.get_data(), GRID)))
    pixels = opset13.reshape(rows, opset13.shape_of(photo), False)
    return opset13.transpose(pixels, transpose.input_value(1))


def _round_kernel(node: Any, bits: int) -> np.ndarray:
    """Each output gets its own step. Returns what rounding takes from each weight."""
    source = node.input_value(1)
    kernel = source.get_node().get_data()  # (groups if any, outputs, inputs, height, width)
    axes = (-3, -2, -1)
    is_depthwise = kernel.shape[-3] == 1  # those sum in 32 bits on every CPU
    most_steps = 127 if bits == 8 or is_depthwise else 64
    finest = (np.abs(kernel).max(axis=axes, keepdims=True) + 1e-12) / most_steps
    is_small = math.prod(kernel.shape[-3:]) <= _SMALL_KERNEL
    steps = np.multiply.outer(_STEP_STRETCHES if is_small else _STEP_STRETCHES[:1], finest)
    errors = kernel - np.rint(kernel / steps) * steps
    best = np.square(errors).sum(axis=axes, keepdims=True).argmin(axis=0, keepdims=True)
    step = np.take_along_axis(steps, best, axis=0)[0]
    node.input(1).replace_source_output(_rounding(source, -127 * step, 127 * step, 255).output(0))
    return np.asarray(kernel - np.rint(kernel / step) * step)


def _correct_bias(node: Any, errors: np.ndarray, input_means: np.ndarray) -> None:
    """Give back what a kernel's `errors` take from each output on average (Nagel et al., 2019)."""
    by_group = input_means.reshape(-1, errors.shape[-3], 1)
    lost = errors.sum(axis=(-2, -1)) @ by_group
    readers = node.output(0).get_target_inputs()
    corrected = opset13.add(node, opset13.constant(lost.reshape(1, -1, 1, 1)))
    for reader in readers:
        reader.replace_source_output(corrected.output(0))


def _rounding(source: Any, low: Any, high: Any, levels: int) -> Any:
    return opset13.fake_quantize(
        source, *(opset13.constant(value) for value in (low, high, low, high)), levels
    )


def _convolutions(model: openvino.Model, fewest_inputs: int = 1) -> Iterator[tuple[str, Any]]:
    """Each convolution that may be rounded, with the name of the tensor that it reads."""
    for node in model.get_ordered_ops():
        if node.get_type_name() in _CONVOLUTIONS and node.input_value(0).get_names():
            inputs = node.get_input_partial_shape(0)[1].get_length()
            outputs = node.get_output_partial_shape(0)[1].get_length()
            is_head = outputs < _FEWEST_OUTPUTS and node.get_input_shape(1)[-1] == 1
            # A compilation for any shape would round the input of CBAM's spatial gate otherwise.
            is_gate = outputs == 1
            if inputs >= fewest_inputs and not (is_head or is_gate):
                yield min(node.input_value(0).get_names()), node
