"""`export`."""

from pathlib import Path

from detect.core.errors import LesionError
from detect.core.files import StrPath, write_bytes
from detect.inference import onnx_graph
from detect.inference.predictor import Model
from detect.model_file import ModelFile, find_model


def export(model: Model | StrPath, out: StrPath) -> Path:
    """Write one ONNX file: an RGB photo of any size in; boxes in its pixels, scores and class numbers out."""
    if (out := Path(out)).suffix.lower() != ".onnx":
        raise LesionError(f"{out}: the name of an exported model must end in .onnx")
    source = model.path if isinstance(model, Model) else find_model(model)
    if source is None or source.suffix.lower() == ".onnx":
        raise LesionError(f"{source}: export needs a run folder or a .safetensors model file")
    model_file = ModelFile.load(source)
    if not model_file.graph:
        raise LesionError(f"{source}: the detector {model_file.info.config.model.detector} runs in PyTorch only")
    write_bytes(out, onnx_graph.exported(onnx_graph.assemble(model_file), model_file.info))
    return out
