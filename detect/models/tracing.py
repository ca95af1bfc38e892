"""A network's ONNX graph, traced once a run and stored in its model files without the weights."""

import copy
import io
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from detect.core.geometry import Size
from detect.models.classifiers import PhotoClassifier

_DYNAMIC_AXES = {
    "input": {1: "height", 2: "width"},
    "features": {1: "positions"},
    "anchors": {1: "positions"},
    "context": {1: "rows", 2: "columns"},
    **{name: {0: "detections"} for name in ("input_boxes", "scores", "labels")},
}


class _Traced(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        if isinstance(self.network, PhotoClassifier):
            features = self.network.backbone(photos)
            return self.network.decide(features).softmax(1)[0], features
        described = self.network.describe(photos)
        return *self.network.find(*described)[1:], *described


def trace_graph(network: nn.Module, size: Size) -> bytes:
    """The graph for one photo, whose weights are inputs named `network.<key>`; empty if there is none.

    A classifier's takes photos of `size`. A detector has one if it can `describe` and `find`; that takes any size.
    """
    if not (isinstance(network, PhotoClassifier) or hasattr(network, "describe")):
        return b""
    traced = _Traced(copy.deepcopy(network)).cpu().eval()
    names = {"input_names": ["input"], "output_names": ["probabilities", "features"]}
    if not isinstance(network, PhotoClassifier):
        size = 96, 64
        outputs = ["input_boxes", "scores", "labels", "capped", "features", "anchors", "context"]
        names |= {"output_names": outputs, "dynamic_axes": _DYNAMIC_AXES}  # type: ignore[dict-item]
        for name, parameter in traced.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)  # so that there are proposals
    return onnx_bytes(
        traced, torch.zeros(1, size[1], size[0], 3, dtype=torch.uint8), export_params=False, **names
    )


def onnx_bytes(module: nn.Module, example: Tensor, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter(
            "ignore"
        )  # that this exporter is the older one; the newer takes ten times as long
        torch.onnx.export(
            module,
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            keep_initializers_as_inputs=True,  # or weights that happen to be equal now would be merged for good
            do_constant_folding=False,
            **options,
        )
    return buffer.getvalue()
