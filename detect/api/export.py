"""`export`."""

from pathlib import Path

from detect.core.atomic import write_bytes
from detect.core.errors import LesionError
from detect.core.paths import StrPath
from detect.core.results import result_file
from detect.inference import onnx_graph
from detect.inference.exporting import exported
from detect.inference.loading import ModelLike, file_of_model, read_model_file


def export(model: ModelLike, out: StrPath) -> Path:
    """Write one ONNX file.

    It takes an RGB photo of any size, and gives boxes, scores and class numbers, or probabilities.
    """
    if (out := Path(out)).suffix.lower() != ".onnx":
        raise LesionError(f"{out}: the name of an exported model must end in .onnx")
    source = file_of_model(model, "export")
    if source.suffix.lower() == ".onnx":
        raise LesionError(f"{source}: export needs a run folder or a .safetensors model file")
    model_file = read_model_file(source)
    if not model_file.graph:
        detector = model_file.info.config.model.architecture
        raise LesionError(f"{source}: the detector {detector} runs in PyTorch only")
    with result_file(out):
        write_bytes(out, exported(onnx_graph.assemble(model_file), model_file.info))
    return out
