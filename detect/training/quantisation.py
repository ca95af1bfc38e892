"""Letting a finished model run in int8 on CPUs, if its validation scores hardly notice."""

import logging
from dataclasses import replace
from pathlib import Path

from detect.batches.base import Batches
from detect.core.dataset import Dataset
from detect.core.machine import is_x86
from detect.inference import onnx_graph
from detect.inference.predictor import Model
from detect.inference.scoring import run_on_dataset
from detect.model_file import ModelFile

log = logging.getLogger(__name__)

_CALIBRATION_PIXELS = 24 * 256**2
# The fewest channels of a quantised layer: rounding shows most in first layers and bottlenecks.
_TRIES = {"most layers": 1, "wide layers": 48}
# Half of the 0.01 that we promise, since other photos will lose a little more or less.
_MAX_LOSS = 0.005
_GUARDED = ("val_ap50", "val_ap", "val_pixel_dice")
_MIN_BOXES = 100  # fewer can't show so small a loss


def can_judge_int8(validation: Dataset) -> bool:
    boxes = sum(len(photo.boxes) for photo in validation.photos)
    return is_x86() and validation.splits == ("val",) and boxes >= _MIN_BOXES


def try_int8(path: Path, batches: Batches, validation: Dataset) -> ModelFile | None:
    """The model in `path` set to run in int8, or None if that costs it accuracy."""
    from detect.inference.cpu_runtime import CpuRuntime  # other runs needn't load it

    model_file = ModelFile.load(path)
    info, graph = model_file.info, onnx_graph.assemble(model_file)
    runtime, crops = CpuRuntime(graph, info), list(batches.sample(_CALIBRATION_PIXELS))
    for layers, fewest_channels in _TRIES.items():
        rounded = info.model_copy(update={"int8": runtime.calibrate(crops, fewest_channels)})
        model = Model(rounded, CpuRuntime(graph, rounded))
        figures = model.task.judge(*run_on_dataset(model, validation)).figures
        loss = max(
            float(info.training[name]) - figures[name] for name in _GUARDED if name in figures
        )
        holds = loss < _MAX_LOSS
        outcome = "used" if holds else "not used"
        log.info("int8 in %s: val AP50 %.3f; %s", layers, figures["val_ap50"], outcome)
        if holds:
            return replace(model_file, info=rounded)
    return None
