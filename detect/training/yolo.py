"""Training an Ultralytics model on our splits and pixels, into one of our runs."""

import logging
import math
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from detect.config.architectures import YoloSettings
from detect.core import geometry
from detect.core.dataset import Photo
from detect.core.errors import LesionError
from detect.core.instances import Boxes
from detect.core.machine import process_rank
from detect.core.parallel import ordered_map
from detect.core.scaling import scaled_size
from detect.formats import yolo
from detect.images import equalised, read_photo, size_of, write_photo
from detect.inference import onnx_graph
from detect.inference.predictor import Model
from detect.inference.scoring import run_on_dataset
from detect.model_file import BEST, LAST
from detect.training.job import TrainingJob
from detect.yolo.adapter import ask, require_ultralytics

log = logging.getLogger(__name__)

_ENLARGEMENT = 1.25  # its finest stride is 8 where ours is 4
_LARGEST_INPUT = 1280  # it trains on whole photos, not on crops


class YoloTrainer:
    unreadable: tuple[str, ...] = ()

    def __init__(self, job: TrainingJob) -> None:
        require_ultralytics()
        if process_rank()[1] > 1:
            raise LesionError("YOLO models train in one process; leave out torchrun")
        info, train, settings = job.info, job.train, job.info.config.training
        assert isinstance(info.config.model, YoloSettings)
        if not settings.input_size:
            side = min(round(info.input_size * _ENLARGEMENT), _LARGEST_INPUT)
            large_lesion = info.large_lesion * side / info.input_size
            info = info.model_copy(update={"input_size": side, "large_lesion": large_lesion})
        batch_size = settings.batch_size or (32 if job.device.type == "cuda" else 8)
        steps_per_epoch = math.ceil(len(train) / batch_size)
        self.info, self.run, self.validation = (
            info.model_copy(update={"has_outlines": False}),
            job.run,
            job.validation,
        )
        self.budget = job.budget(steps_per_epoch)
        epochs = self.budget.steps and math.ceil(self.budget.steps / steps_per_epoch)
        judged = (replace(photo, split="val") for photo in job.validation.photos)
        self.photos = train.with_photos([*train.photos, *judged])
        self.start = _starting_point(info.config.model.backbone, settings.weights)
        long_sides = sorted(max(scaled_size(photo.size, info.input_size)) for photo in train.photos)
        self.options = {
            "imgsz": long_sides[len(long_sides) // 2],
            "batch": batch_size,
            **({"epochs": epochs} if epochs else {}),
            "device": str(job.device),
            "seed": settings.seed,
            "amp": False,  # its check of mixed precision downloads a model
            "plots": False,
            **settings.ultralytics,
        }

    def train(self) -> None:
        from detect.inference.cpu_runtime import CpuRuntime

        folder, budget = self.run.path.resolve() / "ultralytics", self.budget
        self._write_data(folder / "data")
        options = self.options | {"data": str(folder / "data/data.yaml")}
        seconds = budget.seconds and max(1, budget.seconds - budget.spent - 3)
        request = {
            "info": self.info.model_dump_json(),
            "start": self.start,
            "seconds": seconds,
            "options": options,
        }
        try:
            trained = ask("train", folder=folder, **request)
        except LesionError:
            if not any(
                folder.rglob("*.pt")
            ):  # with nothing learnt, the folder mustn't stand in the next try's way
                shutil.rmtree(folder)
                self.run.forget_request()
            raise
        model = Model(trained.info, CpuRuntime(onnx_graph.assemble(trained), trained.info))
        verdict = model.task.judge(*run_on_dataset(model, self.validation))
        record = {**trained.info.training, "seconds": round(budget.spent, 1), **verdict.figures}
        info = trained.info.model_copy(
            update={"score_threshold": verdict.threshold, "training": record}
        )
        for name in (LAST, BEST):
            replace(trained, info=info).save(self.run.path / name)
        shutil.rmtree(folder / "data")

    def _write_data(self, folder: Path) -> None:
        """Upright, scaled copies: Ultralytics writes caches beside its labels, and mends photos in place."""
        shutil.rmtree(folder, ignore_errors=True)

        def copied(numbered: tuple[int, Photo]) -> Photo:
            number, photo = numbered
            pixels, _ = read_photo(photo.path, partial(scaled_size, side=self.info.input_size))
            path = folder / f"scaled/{number}.jpg"
            write_photo(path, Image.fromarray(equalised(pixels) if self.info.clahe else pixels))
            boxes, wanted = (
                geometry.rescaled(photo.boxes.xyxy, photo.size, size_of(pixels)),
                ~photo.boxes.crowd,
            )
            own = Boxes(boxes[wanted], photo.boxes.labels[wanted])
            return replace(photo, name=path.name, path=path, size=size_of(pixels), boxes=own)

        yolo.write(
            self.photos.with_photos(ordered_map(copied, enumerate(self.photos.photos))), folder
        )
        shutil.rmtree(folder / "scaled")


def _starting_point(network: str, weights: str) -> str:
    """What Ultralytics builds the model from. It downloads COCO weights into our cache, once."""
    if weights == "random":
        return f"{network}.yaml"
    if weights == "coco":
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lesion-detect"
        return str(cache / f"{network}{'u' * network.startswith(('yolov3', 'yolov5'))}.pt")
    if not (Path(weights).is_file() and weights.endswith(".pt")):
        raise LesionError(
            f"{weights}: training.weights of a YOLO model must be coco, random or a .pt file"
        )
    return str(Path(weights).resolve())
