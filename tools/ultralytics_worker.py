"""Ultralytics in a process of its own, for the benchmarks: importing it changes threads and patches torch.

    python tools/ultralytics_worker.py REQUEST.json

Unlike our adapter, it predicts with Ultralytics' own code. The answer replaces the request.
"""

import csv
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from detect.core.machine import usable_cores
from detect.yolo.offline import import_yolo

REQUEST = Path(sys.argv[1]).resolve()
YOLO = import_yolo(REQUEST.parent)
import torch  # noqa: E402  # after its threads are set


def train(
    model: str, data: str, minutes: float, size: int, recipe: dict[str, Any]
) -> dict[str, Any]:
    peer = YOLO(model)
    peer.add_callback("on_train_start", lambda _: torch.set_num_threads(usable_cores()))
    started = time.perf_counter()
    peer.train(
        data=data,
        time=minutes / 60,
        imgsz=size,
        device="cpu",
        cache="ram",
        plots=False,
        amp=False,
        project=str(REQUEST.parent),
        **recipe,
    )
    return {"weights": str(peer.trainer.best), "seconds": time.perf_counter() - started}


def export(model: str, size: int, batch: int) -> dict[str, Any]:
    return {
        "model": str(
            YOLO(model).export(format="openvino", imgsz=size, batch=batch, dynamic=batch > 1)
        )
    }


def predict(
    model: str, source: str, out: str, size: int, batch: int, min_score: float
) -> dict[str, Any]:
    """Folder in, CSV out. Loading the model and a first photo are not timed."""
    peer = YOLO(model, task="detect")
    options = {"imgsz": size, "batch": batch, "conf": min_score, "verbose": False, "device": "cpu"}
    peer.predict(str(next(Path(source).iterdir())), **options)
    started = time.perf_counter()
    with open(out, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "class", "score", "xmin", "ymin", "xmax", "ymax"])
        for result in peer.predict(source, stream=True, **options):
            name = Path(result.path).name
            rows = [
                [name, result.names[int(label)], score, *box]
                for *box, score, label in result.boxes.data.tolist()
            ]
            writer.writerows(rows or [[name]])
    return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    os.chdir(REQUEST.parent)
    request = json.loads(REQUEST.read_text())
    REQUEST.write_text(
        json.dumps(
            {"train": train, "export": export, "predict": predict}[request.pop("verb")](**request)
        )
    )
