"""A model as one ONNX graph: assembled from a model file, exported, and read back."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from detect.model_file import METADATA_KEY, ModelFile, ModelInfo, damaged, parse_info

INPUT = "input"


class Parts(NamedTuple):
    middle: tuple[str, ...]  # what the convolutional part hands to the rest
    outputs: tuple[str, ...]


DETECTOR = Parts(("features", "anchors", "context"), ("input_boxes", "scores", "labels", "capped"))
CLASSIFIER = Parts(("features",), ("probabilities",))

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
        photo_root = %s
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
_STRETCHING = """
    stretching (uint8[height, width, 3] photo) => (uint8[1, rows, columns, 3] input) {
        photo_axis = Constant<value_ints = [0]>()
        photo_wanted = Constant<value_ints = [%d, %d]>()
        photo_batch = Unsqueeze(photo, photo_axis)
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(photo_batch, , , photo_wanted)
    }
"""


def assemble(model_file: ModelFile) -> onnx.ModelProto:
    """The network with its weights, from `INPUT` to its outputs."""
    model = onnx.load_from_string(model_file.graph)
    for weight in model.graph.input[1:]:
        values = model_file.tensors[weight.name.removeprefix("network.")]
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        model.graph.initializer.append(numpy_helper.from_array(values, weight.name))
    del model.graph.input[1:]
    return model


def exported(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    """A file that takes a photo of any size, and gives boxes in its pixels, or probabilities."""
    outputs = [output for output in model.graph.output if output.name in parts_of(model).outputs]
    if info.config.model.classifier:
        around = onnx.parser.parse_graph(_STRETCHING % info.photo_size[::-1])
        before, after = list(around.node), []
    else:
        shown = "ReduceMax(photo_size)" if info.by_long_side else "Sqrt(photo_area)"
        around = onnx.parser.parse_graph(_RESIZING % (info.input_size, shown))
        before, after, outputs = around.node[:-1], around.node[-1:], [*around.output, *outputs[1:]]
    if info.config.model.clahe:
        from detect.models.clahe_graph import clahe_graph

        clahe = onnx.compose.add_prefix(onnx.load_from_string(clahe_graph()), "clahe_").graph
        next(node for node in before if INPUT in node.output).output[0] = clahe.input[0].name
        before = [*before, *clahe.node, helper.make_node("Identity", [clahe.output[0].name], [INPUT])]
    nodes = [*before, *model.graph.node, *after]
    graph = helper.make_graph(nodes, "lesion_detect", around.input, outputs, model.graph.initializer)
    whole = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    helper.set_model_props(whole, {METADATA_KEY: info.model_dump_json()})
    return whole.SerializeToString()


def load_exported(path: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise damaged(path, error) from error
    return model, parse_info(path, {entry.key: entry.value for entry in model.metadata_props})


def parts_of(model: onnx.ModelProto) -> Parts:
    return CLASSIFIER if model.graph.output[0].name in CLASSIFIER.outputs else DETECTOR


def convolutional_part(model: onnx.ModelProto) -> bytes:
    photo = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, "height", "width", 3])
    return _part(model, [photo], parts_of(model).middle)


def closing_part(model: onnx.ModelProto, shapes: Sequence[Sequence[int]]) -> bytes:
    """The rest. `shapes` are those that the convolutional part gives for some photo."""
    parts, free_axes = parts_of(model), {2: [], 3: ["positions"], 4: ["rows", "columns"]}
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *free_axes[len(shape)], shape[-1]])
        for name, shape in zip(parts.middle, shapes, strict=True)
    ]
    return _part(model, inputs, parts.outputs)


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
