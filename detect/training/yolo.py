"""Training an Ultralytics model on our splits and pixels, into one of our runs."""

import math
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from detect.config.architectures import YoloSettings
from detect.core.dataset import Dataset, Photo
from detect.core.errors import LesionError
from detect.core.machine import process_rank
from detect.core.parallel import ordered_map
from detect.core.paths import cache_folder
from detect.core.scaling import scaled_size
from detect.formats import yolo
from detect.images import equalised, read_photo, size_of, write_photo
from detect.inference.loading import open_model_file
from detect.inference.scoring import run_on_dataset
from detect.model_file import BEST, LAST, ModelFile, ModelInfo
from detect.training.job import TrainingJob
from detect.yolo.adapter import ask, require_ultralytics

_ENLARGEMENT = 1.25  # its finest stride is 8 where ours is 4
_LARGEST_INPUT = 1280  # it trains on whole photos, not on crops
_STARTING_SECONDS = 3  # of the worker, before its clock runs


class YoloTrainer:
    unreadable: tuple[str, ...] = ()

    def __init__(self, job: TrainingJob) -> None:
        require_ultralytics()
        if process_rank()[1] > 1:
            raise LesionError("YOLO models train in one process; leave out torchrun")
        network, settings = job.info.config.model, job.info.config.training
        assert isinstance(network, YoloSettings)
        self.job, self.info = job, _fitted_info(job, network.backbone)
        self.start = _starting_point(network.backbone, settings.weights)
        self.batch_size = settings.batch_size or (32 if job.device.type == "cuda" else 8)
        self.steps_per_epoch = math.ceil(len(job.train) / self.batch_size)
        self.budget = job.budget(self.steps_per_epoch)

    def train(self) -> None:
        job, budget = self.job, self.budget
        folder = job.run.path.resolve() / "ultralytics"
        judged = (replace(photo, split="val") for photo in job.validation.photos)
        _write_data(job.train.with_photos([*job.train.photos, *judged]), self.info, folder / "data")
        try:
            trained = ask(
                "train",
                folder=folder,
                info=self.info.model_dump_json(),
                start=self.start,
                seconds=budget.seconds
                and max(1, budget.seconds - budget.spent - _STARTING_SECONDS),
                options=self._options() | {"data": str(folder / "data/data.yaml")},
            )
        except LesionError:
            # With nothing learnt, the folder mustn't stand in the next try's way.
            if not any(folder.rglob("*.pt")):
                shutil.rmtree(folder)
                job.run.forget_request()
            raise
        validated = self._validated(trained)
        for name in (LAST, BEST):
            validated.save(job.run.path / name)
        shutil.rmtree(folder / "data")

    def _options(self) -> dict[str, Any]:
        """The arguments of Ultralytics' `train`."""
        settings, photos = self.info.config.training, self.job.train.photos
        long_sides = sorted(max(scaled_size(photo.size, self.info.input_size)) for photo in photos)
        options = {
            "imgsz": long_sides[len(long_sides) // 2],
            "batch": self.batch_size,
            "device": str(self.job.device),
            "seed": settings.seed,
            "amp": False,  # its check of mixed precision downloads a model
            "plots": False,
        }
        if self.budget.steps:
            options["epochs"] = math.ceil(self.budget.steps / self.steps_per_epoch)
        if self.info.has_outlines and self.info.organs:
            options["overlap_mask"] = False  # or each lesion would cut a hole in its leaf
        return options | settings.ultralytics

    def _validated(self, trained: ModelFile) -> ModelFile:
        """With the threshold and the scores of our harness."""
        model = open_model_file(trained, "cpu")
        verdict = model.task.judge(*run_on_dataset(model, self.job.validation))
        seconds = float(trained.info.training["seconds"]) + self.budget.spent
        record = {**trained.info.training, "seconds": round(seconds, 1), **verdict.figures}
        changes = {"score_threshold": verdict.threshold, "training": record}
        return replace(trained, info=trained.info.model_copy(update=self._description() | changes))

    def _description(self) -> dict[str, Any]:
        """The job's, with its lengths in pixels of this network's larger input."""
        fields, scale = dict(self.job.description), self.info.input_size / self.job.info.input_size
        if fields.get("leaf_size"):
            fields["leaf_size"] *= scale
            fields["leaf_size_range"] = tuple(scale * size for size in fields["leaf_size_range"])
        return fields


def _fitted_info(job: TrainingJob, backbone: str) -> ModelInfo:
    info, settings = job.info, job.info.config.training
    segments = "-seg" in backbone
    if segments and not info.has_outlines:
        cause = (
            f"the training photos of {job.train.root} have only boxes"
            if settings.outlines
            else "training.outlines is off"
        )
        raise LesionError(f"{backbone} learns outlines, but {cause}. The config yolo learns boxes")
    side = settings.input_size or min(round(info.input_size * _ENLARGEMENT), _LARGEST_INPUT)
    large_lesion = info.large_lesion * side / info.input_size
    return info.model_copy(
        update={"has_outlines": segments, "input_size": side, "large_lesion": large_lesion}
    )


def _write_data(dataset: Dataset, info: ModelInfo, folder: Path) -> None:
    """Upright, scaled copies: Ultralytics puts caches beside labels, and mends photos in place."""
    shutil.rmtree(folder, ignore_errors=True)

    def copied(numbered: tuple[int, Photo]) -> Photo:
        number, photo = numbered
        pixels, _ = read_photo(photo.path, partial(scaled_size, side=info.input_size))
        path = folder / f"scaled/{number}.jpg"
        write_photo(path, Image.fromarray(equalised(pixels) if info.clahe else pixels))
        boxes = photo.boxes[~photo.boxes.crowd]
        boxes = boxes if info.has_outlines else boxes.replace(outlines=None)
        size = size_of(pixels)
        return replace(
            photo, name=path.name, path=path, size=size, boxes=boxes.rescaled(photo.size, size)
        )

    yolo.write(dataset.with_photos(ordered_map(copied, enumerate(dataset.photos))), folder)
    shutil.rmtree(folder / "scaled")


def _starting_point(network: str, weights: str) -> str:
    """What Ultralytics builds the model from. It downloads COCO weights into our cache, once."""
    if weights == "random":
        return f"{network}.yaml"
    if weights == "coco":
        anchor_free = "u" if network.startswith(("yolov3", "yolov5")) else ""
        return str(cache_folder() / f"{network}{anchor_free}.pt")
    if not (Path(weights).is_file() and weights.endswith(".pt")):
        raise LesionError(
            f"{weights}: training.weights of a YOLO model must be coco, random or a .pt file"
        )
    return str(Path(weights).resolve())
