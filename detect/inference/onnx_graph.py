"""A model as one ONNX graph: assembled from a model file, exported, and read back."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from detect.model_file import METADATA_KEY, ModelFile, ModelInfo, damaged, parse_info

INPUT = "input"
DESCRIPTION = ("features", "anchors", "context")  # what the convolutional part hands to the rest
OUTPUTS = ("input_boxes", "scores", "labels", "capped")

# Around the network in an exported file: the scaling of inference/scaling.py, and its inverse for the boxes.
_RESIZING = """
    resizing (uint8[height, width, 3] photo) => (float[detections, 4] boxes) {
        photo_axis = Constant<value_ints = [0]>()
        photo_grid = Constant<value_float = 32.0>()
        photo_one = Constant<value_float = 1.0>()
        photo_side = Constant<value_float = %f>()
        photo_xyxy = Constant<value_ints = [1, 0, 1, 0]>()
        photo_shape = Shape<end = 2>(photo)
        photo_size = Cast<to = 1>(photo_shape)
        photo_area = ReduceProd(photo_size)
        photo_root = Sqrt(photo_area)
        photo_scale = Div(photo_side, photo_root)
        photo_scaled = Mul(photo_size, photo_scale)
        photo_cells = Div(photo_scaled, photo_grid)
        photo_rounded = Round(photo_cells)
        photo_some = Max(photo_rounded, photo_one)
        photo_wanted = Mul(photo_some, photo_grid)
        photo_wanted_ints = Cast<to = 7>(photo_wanted)
        photo_batch = Unsqueeze(photo, photo_axis)
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(photo_batch, , , photo_wanted_ints)
        photo_ratio = Div(photo_size, photo_wanted)
        photo_ratios = Gather(photo_ratio, photo_xyxy)
        boxes = Mul(input_boxes, photo_ratios)
    }
"""


def assemble(model_file: ModelFile) -> onnx.ModelProto:
    """The network with its weights, from `INPUT` to `OUTPUTS`."""
    model = onnx.load_from_string(model_file.graph)
    for weight in model.graph.input[1:]:
        values = model_file.tensors[weight.name.removeprefix("network.")]
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        model.graph.initializer.append(numpy_helper.from_array(values, weight.name))
    del model.graph.input[1:]
    return model


def exported(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    """A file that takes a photo of any size, and gives boxes in its pixels."""
    around = onnx.parser.parse_graph(_RESIZING % info.input_size)
    outputs = [output for output in model.graph.output if output.name in OUTPUTS[1:]]
    nodes = [*around.node[:-1], *model.graph.node, around.node[-1]]
    graph = helper.make_graph(nodes, "lesion_detect", around.input, [*around.output, *outputs], model.graph.initializer)
    whole = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    helper.set_model_props(whole, {METADATA_KEY: info.model_dump_json()})
    return whole.SerializeToString()


def load_exported(path: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise damaged(path, error) from error
    return model, parse_info(path, {entry.key: entry.value for entry in model.metadata_props})


def convolutional_part(model: onnx.ModelProto) -> bytes:
    photo = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, "height", "width", 3])
    return _part(model, [photo], DESCRIPTION)


def box_part(model: onnx.ModelProto, channels: Sequence[int]) -> bytes:
    """`channels` has the size of the last axis of each of `DESCRIPTION`."""
    axes = (["positions"], ["positions"], ["rows", "columns"])
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *middle, last])
        for name, middle, last in zip(DESCRIPTION, axes, channels, strict=True)
    ]
    return _part(model, inputs, OUTPUTS)


def _part(model: onnx.ModelProto, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]) -> bytes:
    """The nodes between `inputs` and `outputs`. onnx's own extractor first infers shapes, which slows a cold start."""
    given, needed, nodes = {value.name for value in inputs}, set(outputs), []
    for node in reversed(model.graph.node):
        if any(name in needed and name not in given for name in node.output):
            nodes.append(node)
            needed.update(node.input)
    weights = [weight for weight in model.graph.initializer if weight.name in needed]
    if any(weight.data_location == TensorProto.EXTERNAL for weight in weights):
        raise ValueError("it refers to other files")
    graph = helper.make_graph(
        nodes[::-1], "part", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), weights
    )
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return part.SerializeToString()
