"""A model as one ONNX graph: assembled from a model file or read from an export, and cut in two."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from detect.model_file import ModelFile, ModelInfo, damaged, parse_info

INPUT = "input"


class Parts(NamedTuple):
    middle: tuple[str, ...]  # what the convolutional part hands to the rest
    outputs: tuple[str, ...]


DETECTOR = Parts(("features", "anchors", "context"), ("input_boxes", "scores", "labels", "capped"))
CLASSIFIER = Parts(("features",), ("probabilities",))


def assemble(model_file: ModelFile) -> onnx.ModelProto:
    """The network with its weights, from `INPUT` to its outputs."""
    model = onnx.load_from_string(model_file.graph)
    for weight in model.graph.input[1:]:
        values = model_file.tensors[weight.name.removeprefix("network.")]
        values = values.astype(np.float32) if values.dtype == np.float16 else values
        model.graph.initializer.append(numpy_helper.from_array(values, weight.name))
    del model.graph.input[1:]
    return model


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
        helper.make_tensor_value_info(
            name, TensorProto.FLOAT, [1, *free_axes[len(shape)], shape[-1]]
        )
        for name, shape in zip(parts.middle, shapes, strict=True)
    ]
    return _part(model, inputs, parts.outputs)


def _part(
    model: onnx.ModelProto, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
) -> bytes:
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
        nodes[::-1],
        "part",
        inputs,
        list(map(helper.make_empty_tensor_value_info, outputs)),
        weights,
    )
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return part.SerializeToString()
