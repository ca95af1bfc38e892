"""A model as one ONNX graph: from a model file or an export, and cut in parts."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from detect.model_file import GraphLayout, ModelFile, ModelInfo, damaged, parse_info

# The graph's inputs besides its weights, and the output of its mask head.
INPUT, IMAGE_SIZE, MASK_BOXES, LATTICE = "input", "image_size", "mask_boxes", "lattice"
MASK_LOGITS = "mask_logits"
_WEIGHT_PREFIX = "network."
Shapes = Mapping[str, Sequence[int | None]]  # None where a length depends on the photo


def assemble(model_file: ModelFile) -> onnx.ModelProto:
    """The network with its weights."""
    model = onnx.load_from_string(model_file.graph)
    inputs = []
    for value in model.graph.input:
        if not value.name.startswith(_WEIGHT_PREFIX):
            inputs.append(value)
            continue
        weights = model_file.tensors[value.name.removeprefix(_WEIGHT_PREFIX)]
        weights = weights.astype(np.float32) if weights.dtype == np.float16 else weights
        model.graph.initializer.append(numpy_helper.from_array(weights, value.name))
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    return model


def load_exported(path: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (DecodeError, OSError) as error:
        raise damaged(path, error) from error
    return model, parse_info(path, {entry.key: entry.value for entry in model.metadata_props})


def without_masks(graph: bytes, layout: GraphLayout) -> tuple[bytes, GraphLayout]:
    """A model file's graph without its mask head."""
    model = onnx.load_from_string(graph)
    _, needed = _nodes_between(model, (), layout.outputs)
    inputs = [value for value in model.graph.input if value.name in needed]
    features = tuple(name for name in layout.features if name in needed)
    return (
        _part(model, inputs, layout.outputs),
        layout.model_copy(update={"features": features, "mask_features": ()}),
    )


def dense_part(model: onnx.ModelProto, features: Sequence[str]) -> bytes:
    photo = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, "height", "width", 3])
    return _part(model, [photo], features)


def prediction_part(
    model: onnx.ModelProto, feature_shapes: Shapes, outputs: Sequence[str]
) -> bytes:
    return _part(model, _feature_inputs(feature_shapes), outputs)


def mask_part(model: onnx.ModelProto, feature_shapes: Shapes) -> bytes:
    boxes = helper.make_tensor_value_info(MASK_BOXES, TensorProto.FLOAT, [None, 4])
    lattice = helper.make_tensor_value_info(LATTICE, TensorProto.FLOAT, [None])
    return _part(model, [*_feature_inputs(feature_shapes), boxes, lattice], [MASK_LOGITS])


def _feature_inputs(shapes: Shapes) -> list[onnx.ValueInfoProto]:
    features = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, *shape[1:]])
        for name, shape in shapes.items()
    ]
    return [*features, helper.make_tensor_value_info(IMAGE_SIZE, TensorProto.INT64, [2])]


def _nodes_between(
    model: onnx.ModelProto, inputs: Collection[str], outputs: Sequence[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """Also the names that they read. onnx's extractor infers shapes, which is slow."""
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if any(name in needed and name not in inputs for name in node.output):
            nodes.append(node)
            needed.update(node.input)
    return nodes[::-1], needed


def _part(
    model: onnx.ModelProto, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
) -> bytes:
    nodes, needed = _nodes_between(model, {value.name for value in inputs}, outputs)
    weights = [weight for weight in model.graph.initializer if weight.name in needed]
    if any(weight.data_location == TensorProto.EXTERNAL for weight in weights):
        raise ValueError("it refers to other files")
    declared = list(map(helper.make_empty_tensor_value_info, outputs))
    graph = helper.make_graph(nodes, "part", inputs, declared)
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    part.graph.initializer.extend(weights)  # last, since each of those steps would copy them
    return part.SerializeToString()
