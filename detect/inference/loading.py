"""Opening a model with the fastest runtime that this computer has for it."""

import ctypes
import os
import threading
from functools import cache
from pathlib import Path

from detect.core.detector import Detector
from detect.core.errors import LesionError
from detect.core.paths import StrPath, packaged_folder
from detect.inference.adapter import AdaptedDetector
from detect.inference.classifier import Classifier
from detect.inference.leaf_finder import LeafFinder
from detect.inference.predictor import Model
from detect.inference.runtime import Runtime
from detect.model_file import ModelFile, ModelInfo, damaged, find_model
from detect.tasks import task_of

AnyModel = Model | Classifier
ModelLike = AnyModel | Detector | StrPath
_PREDICTORS: dict[str, type[AnyModel]] = {"detection": Model, "classification": Classifier}
_opening_shipped = threading.Lock()


def load_model(model: StrPath, *, device: str = "auto") -> AnyModel:
    """Open a run folder, a model file, an export, an Ultralytics `.pt` file, or a shipped model.

    `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`; `torch-cpu` runs the PyTorch network
    itself on the CPU.
    """
    path = find_model(model)
    open_model = _open_exported if path.suffix.lower() == ".onnx" else _open
    try:
        opened = open_model(path, device)
    except LesionError:
        raise
    except Exception as error:  # each runtime has its own errors for weights that don't fit
        raise damaged(path, error) from error
    if isinstance(opened, Model):
        opened.leaf_finder = leaf_finder
        opened.flip_averaging = opened.info.config.training.flip_averaging
    return opened


def leaf_finder() -> LeafFinder:
    """The shipped `leaves` model, which is opened once, by the first thread that needs it."""
    with _opening_shipped:
        return _open_leaves()


def lesion_mask_head() -> Runtime:
    """The shipped `lesions` model, opened in the same way."""
    with _opening_shipped:
        return _open_shipped("lesions").runtime


def as_model(model: ModelLike, device: str = "auto", flip_averaging: int | None = None) -> AnyModel:
    """Whatever a verb was given as its model, ready to run."""
    if flip_averaging is not None:
        if not isinstance(opened := as_model(model, device), Model):
            raise LesionError(f"{opened.path}: is a classifier; `flip_averaging` is for detectors")
        return opened.with_flip_averaging(flip_averaging)
    if isinstance(model, AnyModel):
        return model
    if isinstance(model, str | os.PathLike):
        return load_model(model, device=device)
    if hasattr(model, "detect") and hasattr(model, "score_threshold"):
        return AdaptedDetector(model)
    raise LesionError(
        f"{type(model).__name__} is no model: give a model's path or name, "
        "or an object with `score_threshold` and `detect(photos)`"
    )


def as_detector(model: ModelLike, device: str = "auto", flip_averaging: int | None = None) -> Model:
    if not isinstance(opened := as_model(model, device, flip_averaging), Model):
        raise LesionError(f"{opened.path}: a classifier finds no lesions; this needs a detector")
    return opened


def file_of_model(model: ModelLike, verb: str) -> Path:
    """The model's file, for a `verb` that needs the network itself."""
    if isinstance(model, str | os.PathLike):
        return find_model(model)
    if (opened := as_model(model)).path is None:
        raise LesionError(
            f"{opened.name}: {verb} needs the network in a model file, "
            "and this detector gives only its detections"
        )
    return opened.path


def with_runtime(info: ModelInfo, runtime: Runtime, path: Path | None = None) -> AnyModel:
    return _PREDICTORS[info.task](info, runtime, path)


def read_model_file(path: Path) -> ModelFile:
    if path.suffix.lower() == ".pt":
        from detect.yolo.adapter import converted

        return converted(path)
    return ModelFile.load(path)


@cache
def _open_shipped(name: str) -> Model:
    return as_detector(packaged_folder("weights") / f"{name}.safetensors", device="cpu")


def _open_leaves() -> LeafFinder:
    model = _open_shipped("leaves")
    return LeafFinder(runtime=model.runtime, threshold=model.score_threshold)


def open_model_file(model_file: ModelFile, device: str, path: Path | None = None) -> AnyModel:
    info = model_file.info
    if not info.has_network and device not in ("auto", "cpu"):
        raise LesionError(f"{path}: this model predicts on the CPU only; leave out `device`")
    on_cpu = device == "cpu" or not info.has_network or (device == "auto" and not _has_cuda())
    if not (info.graph and on_cpu):
        return with_runtime(info, _torch_runtime(model_file, device), path)
    from detect.inference import cpu_runtime, onnx_graph

    return with_runtime(info, cpu_runtime.CpuRuntime(onnx_graph.assemble(model_file), info), path)


def _open(path: Path, device: str) -> AnyModel:
    return open_model_file(read_model_file(path), device, path)


def _open_exported(path: Path, device: str) -> AnyModel:
    from detect.inference import cpu_runtime, onnx_graph

    if device not in ("auto", "cpu"):
        raise LesionError(
            f"{path}: an exported model runs on the CPU here; for '{device}', give its run folder"
        )
    graph, info = onnx_graph.load_exported(path)
    return with_runtime(info, cpu_runtime.CpuRuntime(graph, info), path)


def _torch_runtime(model_file: ModelFile, device_name: str) -> Runtime:
    import torch

    from detect.inference.torch_runtime import TorchRuntime
    from detect.models.build import restore_network
    from detect.models.device import fast_dtype, pick_device, placed

    device = pick_device(device_name.removeprefix("torch-"))
    network = placed(restore_network(model_file.info, model_file.tensors), device)
    dtype = torch.float32 if device_name == "torch-cpu" else fast_dtype(device)
    return TorchRuntime(network, device, dtype, task_of(model_file.info))


def _has_cuda() -> bool:
    """Asks torch, which takes seconds to import, only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
