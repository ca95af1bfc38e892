"""A network's ONNX graph, traced once a run and stored in its model files without the weights."""

import copy
import io
import warnings

import torch
from torch import Tensor, nn

from detect.models.faster_rcnn import FasterRCNN
from detect.models.network import Network

_DYNAMIC_AXES = {
    "input": {1: "height", 2: "width"},
    "features": {1: "positions"},
    "anchors": {1: "positions"},
    "context": {1: "rows", 2: "columns"},
    **{name: {0: "detections"} for name in ("input_boxes", "scores", "labels")},
}


class _Traced(nn.Module):
    def __init__(self, network: FasterRCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor) -> tuple[Tensor, ...]:
        described = self.network.describe(photos)
        return *self.network.find(*described)[1:], *described


def trace_graph(network: Network) -> bytes:
    """The graph for one photo of any size, whose weights are inputs named `network.<key>`; empty if there is none."""
    if not isinstance(network, FasterRCNN):
        return b""
    traced = _Traced(copy.deepcopy(network)).cpu().eval()
    with torch.no_grad():
        traced.network.proposal_head.output.bias.zero_()  # type: ignore[union-attr]  # so that there are proposals
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # that this exporter is the older one; the newer takes ten times as long
        torch.onnx.export(
            traced,
            (torch.zeros(1, 64, 96, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=18,
            export_params=False,
            keep_initializers_as_inputs=True,  # or weights that happen to be equal now would be merged for good
            do_constant_folding=False,
            input_names=["input"],
            output_names=["input_boxes", "scores", "labels", "capped", "features", "anchors", "context"],
            dynamic_axes=_DYNAMIC_AXES,
        )
    return buffer.getvalue()
