"""A network's ONNX graph, which is stored in its model files without the weights."""

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from detect.core.geometry import Size
from detect.core.machine import collector_paused
from detect.model_file import GraphLayout
from detect.models.network import Exportable, OutlineNetwork
from detect.models.onnx_ops import cut_point
from detect.models.outputs import named_outputs

_OPSET = 18


class _Graph(nn.Module):
    """A network's parts on one photo. Their inputs and outputs have the names in `GraphLayout`."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.mask_features = network.mask_features if isinstance(network, OutlineNetwork) else ()

    def forward(
        self, photos: Tensor, image_size: Tensor, mask_boxes: Tensor, lattice: Tensor
    ) -> dict[str, dict[str, Tensor]]:
        dense = self.network.extract_features(photos)
        features = {name: cut_point(values) for name, values in dense.items()}
        parts = {
            "features": features,
            "outputs": named_outputs(self.network.predict_from(features, image_size)),
        }
        if self.mask_features:
            batch_index = (mask_boxes[:, 0] * 0).long()
            logits = self.network.mask_logits(
                features, image_size, batch_index, mask_boxes, lattice
            )
            parts["masks"] = {"mask_logits": logits}
        return parts


def export_graph(network: nn.Module, size: Size) -> tuple[bytes, GraphLayout | None]:
    """The graph for one photo, with the weights as inputs named `network.<key>`, and its layout.

    A classifier's takes photos of `size`, and a detector's any. It is empty unless the network is
    `Exportable`.
    """
    if not isinstance(network, Exportable):
        return b"", None
    graph = _Graph(copy.deepcopy(network)).cpu().eval()
    inputs = {
        "input": torch.zeros(1, size[1], size[0], 3, dtype=torch.uint8),
        "image_size": torch.tensor(size),
        "mask_boxes": torch.tensor([[0.0, 0, 8, 8]] * 3),
        "lattice": torch.linspace(0, 1, 5),
    }
    with torch.no_grad():
        parts = graph(*inputs.values())
    model = to_onnx(graph, inputs, [name for part in parts.values() for name in part])
    weights = graph.state_dict().keys()
    for position, initializer in reversed(list(enumerate(model.graph.initializer))):
        if initializer.name in weights:
            model.graph.input.append(onnx.helper.make_empty_tensor_value_info(initializer.name))
            del model.graph.initializer[position]
    layout = GraphLayout(
        features=tuple(parts["features"]),
        outputs=tuple(parts["outputs"]),
        mask_features=graph.mask_features,
    )
    return model.SerializeToString(), layout


def to_onnx(
    module: nn.Module, inputs: Mapping[str, Tensor], output_names: Sequence[str], **options: Any
) -> onnx.ModelProto:
    """Without the shapes of the example, and without the exporter's notes, which hold paths."""
    for library in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad(), collector_paused():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            opset_version=_OPSET,
            optimize=False,  # it would fold the weights and the example's shapes into constants
            verbose=False,
            **options,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    for node in graph.node:
        # ONNX Runtime can't fold these, and warns of each.
        if node.op_type == "CastLike" and types.get(node.input[1]):
            node.op_type = "Cast"
            node.attribute.append(onnx.helper.make_attribute("to", types[node.input[1]]))
            del node.input[1]
    del graph.value_info[:]
    for entry in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del entry.metadata_props[:]
    for value in (*graph.input, *graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    return model
