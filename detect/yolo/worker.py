"""Trains or converts an Ultralytics model, in a process of its own.

It answers `request.json` with `model.safetensors` or `error.txt`.
"""

import json
import math
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from detect.config import load_config
from detect.core.atomic import write_text
from detect.core.classes import organs_among
from detect.core.errors import LesionError
from detect.model_file import ModelFile, ModelInfo
from detect.yolo.offline import import_yolo

_LAST_STEPS_SECONDS = 12  # converting the model, and our own validation
_HEADS = {"detect": ("Detect", "v10Detect"), "segment": ("Segment", "Segment26")}


class _Progress:
    """Callbacks that keep Ultralytics' trainer to our cores and budget, and report its epochs."""

    def __init__(self, clock_file: Path, seconds: float | None, epochs: float) -> None:
        self._clock_file, self._seconds, self._epochs = clock_file, seconds, epochs
        self._began = time.monotonic()
        self.earlier_seconds = float(clock_file.read_text()) if clock_file.exists() else 0
        self.steps = 0

    @property
    def spent(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._began

    def follow(self, model: Any) -> None:
        model.add_callback("on_pretrain_routine_end", self._begin)
        model.add_callback("on_train_batch_end", self._count_step)
        model.add_callback("on_train_epoch_end", self._keep_to_epochs)
        model.add_callback("on_model_save", self._report)

    def _begin(self, trainer: Any) -> None:
        import torch

        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
        if self._seconds:  # its clock starts only here
            trainer.args.time = max(1, self._seconds - self.spent - _LAST_STEPS_SECONDS) / 3600

    def _count_step(self, trainer: Any) -> None:
        self.steps += 1

    def _keep_to_epochs(self, trainer: Any) -> None:
        """Given a time, it would ignore them."""
        trainer.stop |= trainer.epoch + 1 >= self._epochs

    def _report(self, trainer: Any) -> None:
        write_text(self._clock_file, f"{self.spent:.1f}")
        score = trainer.metrics.get("metrics/mAP50(B)", 0)
        line = f"epoch {trainer.epoch + 1}, Ultralytics' val AP50 {score:.3f}"
        print(line, file=sys.stderr, flush=True)


def train(
    yolo: Any, info: str, start: str, folder: str, seconds: float | None, options: dict[str, Any]
) -> ModelFile:
    model_info, last = ModelInfo.model_validate_json(info), Path(folder, "run/weights/last.pt")
    progress = _Progress(Path(folder, "seconds.txt"), seconds, options.get("epochs", math.inf))
    resuming = last.exists()
    model = _starting_model(yolo, Path(last if resuming else start), model_info)
    record = {"seconds": progress.earlier_seconds}
    has_finished = resuming and model.ckpt.get("epoch", -1) < 0
    if not has_finished:
        progress.follow(model)
        hours = seconds and seconds / 3600
        model.train(
            project=folder, name="run", exist_ok=True, time=hours, resume=resuming, **options
        )
        epochs = model.trainer.start_epoch + progress.steps / len(model.trainer.train_loader)
        record["epochs"] = round(epochs, 2)
    return _model_file(_opened(yolo, last.with_name("best.pt")), model_info, record)


def convert(yolo: Any, checkpoint: str) -> ModelFile:
    path = Path(checkpoint)
    try:
        model = _opened(yolo, path)
    except Exception as error:
        raise LesionError(f"{path}: not an Ultralytics model ({_first_line(error)})") from error
    if type(model.model.model[-1]).__name__ not in _HEADS.get(model.task, ()):
        raise LesionError(f"{path}: not a YOLO model for the task 'detect' or 'segment'")
    size = model.overrides.get("imgsz", 640)
    side = max(size) if isinstance(size, list | tuple) else size
    classes = tuple(model.names.values())
    info = ModelInfo(
        classes=classes,
        organs=organs_among(classes),
        config=load_config("yolo").changed(backbone="own").model_copy(update={"name": path.stem}),
        has_outlines=model.task == "segment",
        input_size=side,
        by_long_side=True,
        large_lesion=side / 4,
        score_threshold=0.25,
    )
    return _model_file(model, info, {})


def _starting_model(yolo: Any, source: Path, info: ModelInfo) -> Any:
    try:
        model = _opened(yolo, source)
    except Exception as error:  # from its downloader, or from unpickling
        raise LesionError(
            f"The YOLO weights '{source.name}' could not be had ({type(error).__name__}). "
            "Connect and try again, or set training.weights to such a file, or to random"
        ) from error
    if model.task != (task := "segment" if info.has_outlines else "detect"):
        raise LesionError(
            f"{source.name}: a YOLO model for the task '{model.task}', and this run needs "
            f"'{task}'. The config yolo trains boxes, and yolo-seg outlines"
        )
    return model


def _opened(yolo: Any, source: Path) -> Any:
    # Under a plain name: Ultralytics rewrites some (yolov5n.pt, apostrophes), and looks online.
    return yolo(shutil.copyfile(source, "checkpoint.pt") if source.is_file() else str(source))


def _model_file(model: Any, info: ModelInfo, record: dict[str, float]) -> ModelFile:
    from detect.models.build import stored_tensors
    from detect.models.cost import count_cost
    from detect.models.onnx_export import export_graph
    from detect.yolo.network import YoloNetwork
    from detect.yolo.reshapes import COARSEST_STRIDE, EXAMPLE_SIZE

    network = YoloNetwork(model.model.cpu().float(), has_outlines=info.has_outlines)
    if max(network.strides) != COARSEST_STRIDE:
        raise LesionError(
            f"{info.config.name}: only YOLO models whose coarsest stride is "
            f"{COARSEST_STRIDE} are supported"
        )
    side = round(info.input_size / COARSEST_STRIDE) * COARSEST_STRIDE
    cost = count_cost(network, network.extract_features, (side, side))
    graph, layout = export_graph(network, EXAMPLE_SIZE)
    info = info.model_copy(update={"graph": layout, "training": record | cost._asdict()})
    return ModelFile(info, stored_tensors(network), graph)


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def _exit_after(caller: psutil.Process) -> None:
    """If it is killed, nobody is left to take the answer."""
    caller.wait()
    os._exit(1)


def main() -> None:
    scratch = Path.cwd()
    request = json.loads((scratch / "request.json").read_text())
    caller = psutil.Process(request.pop("caller"))
    threading.Thread(target=_exit_after, args=[caller], daemon=True).start()
    verb: Any = {"train": train, "convert": convert}[request.pop("verb")]
    try:
        verb(import_yolo(scratch), **request).save(scratch / "model.safetensors")
    except KeyboardInterrupt:
        sys.exit(130)
    except LesionError as error:
        write_text(scratch / "error.txt", str(error))
    except Exception as error:
        write_text(scratch / "error.txt", f"Ultralytics failed: {_first_line(error)}")


if __name__ == "__main__":
    main()
