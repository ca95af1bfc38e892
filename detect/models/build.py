"""From a model's settings to its network, and weights into it and out of it."""

from collections.abc import Callable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from detect.core.classes import class_key
from detect.model_file import ModelFile, ModelInfo
from detect.models.network import ClassRows, Network


def resolved(target: Callable[..., Any] | str) -> Callable[..., Any]:
    """A callable of the table of architectures."""
    return resolve_name(target) if isinstance(target, str) else target


def build_network(info: ModelInfo) -> Network:
    """A network with random weights."""
    build = info.config.architecture.build
    assert build is not None
    network: Network = resolved(build)(info.config.model, info)
    return network


def restore_network(info: ModelInfo, tensors: Mapping[str, np.ndarray]) -> Network:
    network = build_network(info)
    network.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})
    return network.eval()


def transfer_weights(source: ModelFile, network: Network, classes: Sequence[str]) -> None:
    """Give `network` all that `source`, of the same architecture, has learned.

    Classes are joined by name. New classes, and parts that the source lacks, keep their weights.
    """
    state, class_layers = network.state_dict(), network.class_layers()
    source_numbers = {class_key(name): number for number, name in enumerate(source.info.classes)}
    sources = [source_numbers.get(class_key(name)) for name in classes]
    for name, tensor in state.items():
        if name not in source.tensors:
            continue
        learned = torch.tensor(source.tensors[name]).to(tensor.dtype)
        if layout := class_layers.get(name.rpartition(".")[0]):
            _copy_class_rows(learned, tensor, layout, sources)
        elif learned.shape == tensor.shape:
            tensor.copy_(learned)


def _copy_class_rows(
    learned: Tensor, tensor: Tensor, layout: ClassRows, sources: Sequence[int | None]
) -> None:
    def rows_of(number: int) -> slice:
        start = layout.shared + number * layout.per_class
        return slice(start, start + layout.per_class)

    repeats = len(tensor) // rows_of(len(sources)).start
    learned, tensor = learned.unflatten(0, (repeats, -1)), tensor.unflatten(0, (repeats, -1))
    tensor[:, : layout.shared] = learned[:, : layout.shared]
    for number, source_number in enumerate(sources):
        if source_number is not None:
            tensor[:, rows_of(number)] = learned[:, rows_of(source_number)]


def stored_tensors(network: nn.Module) -> dict[str, np.ndarray]:
    """The state for a model file. Matrices and kernels lose nothing that matters in float16."""
    halved = {name for name, parameter in network.named_parameters() if parameter.ndim > 1}
    return {
        name: (tensor.half() if name in halved else tensor).cpu().contiguous().numpy()
        for name, tensor in network.state_dict().items()
    }
