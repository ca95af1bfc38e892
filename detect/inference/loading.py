"""Opening a model with the fastest runtime that this computer has for it."""

import ctypes
import os
from pathlib import Path

from detect.core.errors import LesionError
from detect.core.files import StrPath
from detect.inference.predictor import Model
from detect.inference.runtime import Runtime
from detect.model_file import ModelFile, damaged, find_model


def load_model(model: StrPath, *, device: str = "auto") -> Model:
    """Open a run folder, a model file, an exported model, or a shipped model by name.

    `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`; `torch-cpu` runs the PyTorch network itself on the CPU.
    """
    path = find_model(model)
    try:
        return _open_exported(path, device) if path.suffix.lower() == ".onnx" else _open(path, device)
    except LesionError:
        raise
    except Exception as error:  # each runtime has its own errors for a graph or weights that don't fit
        raise damaged(path, error) from error


def _open(path: Path, device: str) -> Model:
    model_file = ModelFile.load(path)
    if device == "auto" and not _has_cuda() and model_file.graph:
        device = "cpu"
    if device == "cpu" and model_file.graph:
        from detect.inference import cpu_runtime, onnx_graph

        return Model(
            model_file.info, cpu_runtime.CpuRuntime(onnx_graph.assemble(model_file), model_file.info.int8), path
        )
    return Model(model_file.info, _torch_runtime(model_file, device), path)


def _open_exported(path: Path, device: str) -> Model:
    from detect.inference import cpu_runtime, onnx_graph

    if device not in ("auto", "cpu"):
        raise LesionError(f"{path}: an exported model runs on the CPU here; for '{device}', give its run folder")
    graph, info = onnx_graph.load_exported(path)
    return Model(info, cpu_runtime.CpuRuntime(graph, info.int8), path)


def _torch_runtime(model_file: ModelFile, device_name: str) -> Runtime:
    import torch

    from detect.inference.torch_runtime import TorchRuntime
    from detect.models.build import restore_network
    from detect.models.device import fast_dtype, pick_device, placed

    device, info = pick_device(device_name.removeprefix("torch-")), model_file.info
    network = placed(restore_network(info.config, len(info.classes), model_file.tensors), device)
    return TorchRuntime(network, device, torch.float32 if device.type == "cpu" else fast_dtype(device))


def _has_cuda() -> bool:
    """Asks torch, which takes seconds to import, only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
