"""Trains or converts an Ultralytics model. It answers `request.json` with `model.safetensors` or `error.txt`."""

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
from detect.core.errors import LesionError
from detect.core.machine import usable_cores
from detect.model_file import ModelFile, ModelInfo
from detect.yolo.offline import import_yolo

_LAST_STEPS_SECONDS = 8  # converting the model, and our own validation


def train(
    yolo: Any, info: str, start: str, folder: str, seconds: float | None, options: dict[str, Any]
) -> ModelFile:
    import torch

    began, last = time.monotonic(), Path(folder, "run/weights/last.pt")
    source = last if last.exists() else start
    try:
        model = _opened(yolo, source)
    except Exception as error:  # from its downloader, or from unpickling
        raise LesionError(
            f"The YOLO weights '{Path(source).name}' could not be had ({type(error).__name__}). Connect and try again, "
            "or set training.weights to such a file, or to random"
        ) from error

    def begin(trainer: Any) -> None:
        torch.set_num_threads(usable_cores())
        if seconds:  # its own clock starts only now
            trainer.args.time = (
                max(1, seconds - (time.monotonic() - began) - _LAST_STEPS_SECONDS) / 3600
            )

    def keep_to_epochs(trainer: Any) -> None:
        trainer.stop |= trainer.epoch + 1 >= options.get(
            "epochs", math.inf
        )  # given a time, it would ignore them

    def report(trainer: Any) -> None:
        score = trainer.metrics.get("metrics/mAP50(B)", 0)
        print(
            f"epoch {trainer.epoch + 1}, Ultralytics' val AP50 {score:.3f}",
            file=sys.stderr,
            flush=True,
        )

    steps: list[None] = []
    model.add_callback("on_pretrain_routine_end", begin)
    model.add_callback("on_train_batch_end", lambda _: steps.append(None))
    model.add_callback("on_train_epoch_end", keep_to_epochs)
    model.add_callback("on_model_save", report)
    if (
        last.exists() and model.ckpt.get("epoch", -1) < 0
    ):  # it had finished when the run was stopped
        return _model_file(
            _opened(yolo, last.with_name("best.pt")), ModelInfo.model_validate_json(info), {}
        )
    resuming = {"resume": True} if last.exists() else {}
    model.train(
        project=folder,
        name="run",
        exist_ok=True,
        time=seconds and seconds / 3600,
        **resuming,
        **options,
    )
    epochs = model.trainer.start_epoch + len(steps) / len(model.trainer.train_loader)
    return _model_file(
        _opened(yolo, model.trainer.best),
        ModelInfo.model_validate_json(info),
        {"epochs": round(epochs, 2)},
    )


def convert(yolo: Any, checkpoint: str) -> ModelFile:
    try:
        model = _opened(yolo, checkpoint)
    except Exception as error:
        raise LesionError(
            f"{checkpoint}: not an Ultralytics model ({_first_line(error)})"
        ) from error
    if model.task != "detect" or type(model.model.model[-1]).__name__ not in (
        "Detect",
        "v10Detect",
    ):
        raise LesionError(f"{checkpoint}: not a YOLO model for the task 'detect'")
    size = model.overrides.get("imgsz", 640)
    side = max(size) if isinstance(size, list | tuple) else size
    config = (
        load_config("yolo")
        .changed(backbone="own")
        .model_copy(update={"name": Path(checkpoint).stem})
    )
    classes = tuple(model.names.values())
    info = ModelInfo(
        classes=classes,
        config=config,
        input_size=side,
        by_long_side=True,
        large_lesion=side / 4,
        score_threshold=0.25,
    )
    return _model_file(model, info, {})


def _opened(yolo: Any, source: Path | str) -> Any:
    """A file goes by a plain name: Ultralytics rewrites others (yolov5n.pt, apostrophes), and then looks online."""
    return yolo(shutil.copyfile(source, "checkpoint.pt") if Path(source).is_file() else source)


def _model_file(model: Any, info: ModelInfo, record: dict[str, float]) -> ModelFile:
    from detect.models.build import stored_tensors
    from detect.models.cost import count_cost
    from detect.models.onnx_export import export_graph
    from detect.yolo.network import YoloNetwork

    network = YoloNetwork(model.model.cpu().float().eval())
    if max(network.strides) != 32:
        raise LesionError(
            f"{info.config.name}: only YOLO models whose coarsest stride is 32 are supported"
        )
    if hasattr(head := network.model.model[-1], "one2one_cv2") and head.cv2 is not None:
        del head.one2one_cv2, head.one2one_cv3  # unused, so not to be counted or stored
    side = round(info.input_size / 32) * 32
    cost = count_cost(network, network.extract_features, (side, side))
    graph, layout = export_graph(network, (side, side))
    info = info.model_copy(update={"graph": layout, "training": record | cost._asdict()})
    return ModelFile(info, stored_tensors(network), graph)


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def main() -> None:
    scratch = Path.cwd()
    request = json.loads((scratch / "request.json").read_text())
    caller = psutil.Process(
        request.pop("caller")
    )  # if it is killed, nobody is left to take the answer
    threading.Thread(target=lambda: (caller.wait(), os._exit(1)), daemon=True).start()
    verb: Any = {"train": train, "convert": convert}[request.pop("verb")]
    try:
        verb(import_yolo(scratch), **request).save(scratch / "model.safetensors")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        message = (
            str(error)
            if isinstance(error, LesionError)
            else f"Ultralytics failed: {_first_line(error)}"
        )
        (scratch / "error.txt").write_text(message, encoding="utf-8")


if __name__ == "__main__":
    main()
