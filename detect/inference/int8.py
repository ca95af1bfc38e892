"""Running convolutions in 8-bit integers, from ranges measured on training photos."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from detect.core.detector import Pixels
from detect.core.machine import is_held_to_avx2
from detect.inference.openvino_import import openvino, opset13, passes
from detect.model_file import Int8

_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_FEWEST_OUTPUTS = 16  # narrower layers give boxes or attention, which rounding would blur


def safe_kernel_bits(core: openvino.Core) -> Literal[7, 8]:
    """Without VNNI, sums of 8-bit products saturate. Every CPU with bfloat16 has them."""
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return 8 if has_bfloat16 and not is_held_to_avx2() else 7


def calibrate(
    core: openvino.Core, model: openvino.Model, inputs: Sequence[Pixels], fewest_channels: int
) -> Int8:
    """The typical extremes of each tensor that a convolution reads, if it has `fewest_channels`."""
    sources = {name: node.input_value(0) for name, node in _convolutions(model, fewest_channels)}
    probe = openvino.Model(list(sources.values()), model.get_parameters()).clone()
    probe.reshape([1, -1, -1, 3])
    request = core.compile_model(
        probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    ).create_infer_request()
    extremes = [
        [
            (values.min(), values.max())
            for values in request.infer(pixels[None], share_outputs=True).values()
        ]
        for pixels in inputs
    ]
    typical = np.mean(extremes, axis=0).tolist()
    ranges = {
        name: (min(low, 0.0), max(high, 1e-6))
        for name, (low, high) in zip(sources, typical, strict=True)
    }
    return Int8(kernel_bits=safe_kernel_bits(core), ranges=ranges)


def quantise(model: openvino.Model, settings: Int8) -> None:
    """Mark convolutions' inputs and kernels for rounding; OpenVINO compiles them to integers."""
    folding = passes.Manager()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(model)
    rounded: dict[str, Any] = {}
    for name, node in list(_convolutions(model)):
        if name not in settings.ranges:
            continue
        if name not in rounded:
            source, (low, high) = node.input_value(0), settings.ranges[name]
            if low < 0:  # signed, with zero on a level
                high = max(high, -low)
                low = -high * 128 / 127
            readers = source.get_target_inputs()
            rounded[name] = _rounding(source, np.float32(low), np.float32(high), 256)
            for reader in readers:
                if reader.get_node().get_type_name() in (*_CONVOLUTIONS, "Add"):
                    reader.replace_source_output(rounded[name].output(0))
        kernel = node.input_value(1)
        first_axis = 2 if node.get_type_name() == "GroupConvolution" else 1
        values = np.abs(kernel.get_node().get_data())
        limit = values.max(axis=tuple(range(first_axis, values.ndim)), keepdims=True) + np.float32(
            1e-12
        )
        limit *= 2 ** (8 - settings.kernel_bits)
        node.input(1).replace_source_output(_rounding(kernel, -limit, limit, 255).output(0))


def _rounding(source: Any, low: Any, high: Any, levels: int) -> Any:
    return opset13.fake_quantize(
        source, *(opset13.constant(value) for value in (low, high, low, high)), levels
    )


def _convolutions(model: openvino.Model, fewest_inputs: int = 1) -> Iterator[tuple[str, Any]]:
    """Each convolution but the narrow ones, with the name of the tensor that it reads."""
    for node in model.get_ordered_ops():
        if node.get_type_name() in _CONVOLUTIONS and node.input_value(0).get_names():
            inputs, outputs = (
                node.get_input_partial_shape(0)[1],
                node.get_output_partial_shape(0)[1],
            )
            if inputs.get_length() >= fewest_inputs and outputs.get_length() >= _FEWEST_OUTPUTS:
                yield min(node.input_value(0).get_names()), node
