"""Ultralytics in a process of its own, since importing it changes threads and patches torch.

    python tools/ultralytics_worker.py REQUEST.json

Unlike our adapter, it predicts with Ultralytics' own code. The answer replaces the request.
"""

import csv
import json
import os
import sys
import time
from collections.abc import Iterator
from functools import partialmethod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from PIL import Image

import detect
from detect.core.machine import is_held_to_avx2, usable_cores
from detect.yolo.offline import import_yolo

REQUEST = Path(sys.argv[1]).resolve()
YOLO = import_yolo(REQUEST.parent)
import openvino  # noqa: E402  # after its telemetry is off
import torch  # noqa: E402  # after its threads are set

Answer = dict[str, Any]


def train(model: str, data: str, minutes: float, size: int, recipe: dict[str, Any]) -> Answer:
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


def stand_in(model: str, classes: int, source: str, size: int) -> Answer:
    """Random weights whose scores and masks vary over a photo, as untouched ones' don't."""
    torch.manual_seed(0)
    network = type(YOLO(model).model)(model, nc=classes, verbose=False)
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
        elif "cv3" in name and isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.constant_(layer.bias, -2)
    photos = [detect.read_photo(path)[0] for path in sorted(Path(source).iterdir())[:16]]
    batch = np.stack([Image.fromarray(pixels).resize((size, size)) for pixels in photos])
    with torch.no_grad():
        network.train()(torch.tensor(batch).permute(0, 3, 1, 2) / 255)
    torch.save({"model": network.eval(), "train_args": {"imgsz": size}}, "stand-in.pt")
    return {"model": str(Path("stand-in.pt").resolve())}


def export(model: str, size: int, batch: int) -> Answer:
    """By way of ONNX: Ultralytics' export to OpenVINO needs the removed `torch.jit.trace`."""
    options = {"imgsz": size, "batch": batch, "dynamic": batch > 1, "simplify": False}
    graph = YOLO(model).export(format="onnx", **options)
    (folder := Path("openvino_model")).mkdir()
    network = openvino.Core().read_model(graph)
    openvino.save_model(network, folder / "model.xml", compress_to_fp16=False)
    metadata = {entry.key: entry.value for entry in onnx.load(graph).metadata_props}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return {"model": str(folder)}


def predict(model: str, source: str, out: str, size: int, batch: int, min_score: float) -> Answer:
    """Folder in, CSV out."""
    results = _warm_results(YOLO(model, task="detect"), source, size, batch, min_score)
    started = time.perf_counter()
    with open(out, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["filename", "class", "score", "xmin", "ymin", "xmax", "ymax"])
        for result in results:
            name = Path(result.path).name
            rows = [
                [name, result.names[int(label)], score, *box]
                for *box, score, label in result.boxes.data.tolist()
            ]
            writer.writerows(rows or [[name]])
    return {"seconds": time.perf_counter() - started}


def threshold(model: str, source: str, size: int, batch: int, instances: int) -> Answer:
    """The score from which the model finds so many instances in the folder."""
    results = _warm_results(YOLO(model, task="segment"), source, size, batch, min_score=0.001)
    scores = np.sort(np.concatenate([result.boxes.conf for result in results]))[::-1]
    if len(scores) <= instances:
        sys.exit(f"The peer finds only {len(scores)} instances, and we find {instances}")
    return {"min_score": float(scores[instances])}


def segment(
    model: str, source: str, size: int, batch: int, min_score: float, polygons: bool
) -> Answer:
    """Folder in; out, masks at the network's size, or else polygons in the photo's pixels."""
    results = _warm_results(YOLO(model, task="segment"), source, size, batch, min_score)
    started = time.perf_counter()
    all_masks = (result.masks for result in results if result.masks)
    instances = sum(len(masks.xy if polygons else masks.data) for masks in all_masks)
    return {"seconds": time.perf_counter() - started, "instances": instances}


def _warm_results(peer: Any, source: str, size: int, batch: int, min_score: float) -> Iterator[Any]:
    """The folder's results, made on demand. Loading the model and a first photo are done."""
    options = {"imgsz": size, "batch": batch, "conf": min_score, "verbose": False, "device": "cpu"}
    peer.predict(str(next(Path(source).iterdir())), **options)
    return peer.predict(source, stream=True, **options)


def _compile_in_float32(
    core: openvino.Core, compile_model: Any, *arguments: Any, **options: Any
) -> openvino.CompiledModel:
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compile_model(core, *arguments, **options)


def main() -> None:
    os.chdir(REQUEST.parent)
    # Held to AVX2 on a newer CPU, OpenVINO would still choose bfloat16, and find no kernels for it.
    if is_held_to_avx2():
        original = openvino.Core.compile_model
        openvino.Core.compile_model = partialmethod(_compile_in_float32, original)
    verbs = {verb.__name__: verb for verb in (train, stand_in, export, predict, threshold, segment)}
    request = json.loads(REQUEST.read_text())
    REQUEST.write_text(json.dumps(verbs[request.pop("verb")](**request)))


if __name__ == "__main__":
    main()
