"""From a dataset and a request to a finished run."""

import hashlib
import logging
import math
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import torch

from detect.config import DEFAULT_CLASSIFIER, DEFAULT_CONFIG, Config, load_config
from detect.core.dataset import Dataset
from detect.core.diagnosis import merged_classes
from detect.core.errors import LesionError, WriteError, counted
from detect.core.machine import keep_freed_memory, process_rank
from detect.data import duplicates
from detect.data.split import with_training_splits, write_split_table
from detect.inference.processes import gathered, join_processes
from detect.model_file import ModelInfo
from detect.models.build import build_network
from detect.models.device import pick_device
from detect.training.budget import Budget
from detect.training.crops import Crops
from detect.training.loop import Trainer
from detect.training.plan import make_plan
from detect.training.run_folder import RUN_FORMAT_VERSION, RunFolder, RunRecord
from detect.training.stepper import Stepper
from detect.training.whole_photos import WholePhotos
from detect.training.yolo import YoloTrainer

log = logging.getLogger(__name__)

_MAX_VALIDATION_PHOTOS = 256
_MANY_PHOTOS = 2000
_SLIMMING_PIXELS = 48 * 256**2
Length = dict[str, float | None]  # minutes, epochs, steps


def run_training(
    dataset: Dataset,
    config: Config | None,
    length: Length,
    out: Path | None,
    resume: bool,
    device: str,
    started: float,
) -> tuple[Path, list[str]]:
    """Train, or continue to. Returns the run folder, and a message for each damaged photo that was skipped."""
    keep_freed_memory()
    join_processes()
    writes = process_rank()[0] == 0
    if len(dataset) >= _MANY_PHOTOS:
        log.info("Looking for damaged photos and copies")
    dataset, signatures = duplicates.perceptual_hashes(dataset)
    digest = _digest(dataset)
    if resume:
        run = RunFolder.to_resume(out, dataset.root)
        record = run.read_record()
        _require_same_request(run, record, digest, config, length)
        if record.finished:
            log.info("%s is already finished", run.path)
            return run.path, []
    else:
        config = config or load_config(
            DEFAULT_CLASSIFIER if dataset.has_diagnoses else DEFAULT_CONFIG
        )
        run = RunFolder.new(out, config.name)
        run.require_empty()
        record = RunRecord(data=str(dataset.root), data_digest=digest, config=config, **length)  # type: ignore[arg-type]

    dataset = with_training_splits(dataset, signatures, record.config.training.seed)
    if dataset.has_diagnoses:
        dataset = merged_classes(dataset, healthy := record.config.model.healthy)
        if healthy and len(dataset.classes) < 2:
            raise LesionError(
                f"{dataset.root}: model.healthy '{healthy}' must be in some class names, but not in all"
            )
    # Whatever can fail is built first, so that a failure leaves no folder in the way of the next try.
    trainer = _build_trainer(dataset, signatures, record, run, pick_device(device), started, resume)
    gathered(None)
    with ExitStack() as stack:
        if writes:
            stack.enter_context(run.held())
            if not resume:
                run.require_empty()
            run.remove_leftovers()
            run.write_record(record)
            write_split_table(dataset, run.path)
        if resume:
            trainer.resume()
        try:
            trainer.train()
        except WriteError as error:
            raise LesionError(
                f"{error}. Make room, then run the same command with --resume --out {run.path}"
            ) from error
        if writes:
            run.finish(record)
    gathered(None)
    return run.path, [*dataset.unreadable, *trainer.unreadable]


def _build_trainer(
    dataset: Dataset,
    signatures: duplicates.Hashes,
    record: RunRecord,
    run: RunFolder,
    device: torch.device,
    started: float,
    resume: bool,
) -> Trainer | YoloTrainer:
    config, settings = record.config, record.config.training
    train = dataset.split("train")
    if not any(photo.classes for photo in train.photos):
        raise LesionError(f"{dataset.root}: the training photos have no boxes to learn from")
    if unseen := set(dataset.classes) - {
        label for photo in train.photos for label in photo.classes
    }:
        log.warning("No training photo shows %s", ", ".join(sorted(unseen)))
    seen = _signatures_by_split(dataset, signatures)
    info = ModelInfo(
        classes=dataset.classes, config=config, input_size=settings.input_size or 224, photos=seen
    )
    plan, batch_size = None, settings.batch_size or 16
    if not config.model.classifier:
        plan = make_plan(train, settings)
        on_gpu = min(32, max(8, 32 * 256**2 // plan.crop_size**2))
        batch_size = settings.batch_size or (on_gpu if device.type == "cuda" else 8)
        fitted = {
            "input_size": plan.input_size,
            "large_lesion": plan.large_lesion,
            "anchors": plan.anchors,
        }
        info = info.model_copy(update=fitted)
    per_split = Counter(photo.split for photo in dataset.photos)
    splits = ", ".join(f"{per_split[split]:,} {split}" for split in dataset.splits)
    log.info("Training %s on %s into %s: %s", config.name, device.type, run.path, splits)
    validation = _validation_photos(dataset)
    if config.model.is_yolo:
        steps_per_epoch = math.ceil(len(train) / batch_size)
        budget = _budget(record, steps_per_epoch, started)
        epochs = math.ceil(budget.steps / steps_per_epoch) if budget.steps else None
        return YoloTrainer(train, validation, info, budget, run, batch_size, epochs, str(device))

    crops = f", crops of {plan.crop_size} px" if plan else ""
    log.info("Photos scaled to %d px%s, batches of %d", info.input_size, crops, batch_size)
    torch.manual_seed(settings.seed)
    batches = (
        Crops(train, plan, config, batch_size) if plan else WholePhotos(train, info, batch_size)
    )
    weights = "random" if resume and run.has_checkpoint() else settings.weights
    network = build_network(info, weights=weights, sample=lambda: batches.sample(_SLIMMING_PIXELS))
    if isinstance(batches, Crops):
        batches.propose = network.propose
    if settings.weights == "random":  # nothing is gained by holding on to random features
        settings = settings.model_copy(
            update={"frozen_share": 0, "frozen_layers": 0, "backbone_rate": 1}
        )
    budget = _budget(record, batches.steps_per_epoch, started)
    return Trainer(Stepper(network, settings, device), batches, validation, info, budget, run)


def _signatures_by_split(
    dataset: Dataset, signatures: duplicates.Hashes
) -> dict[str, tuple[str, ...]]:
    seen = {
        split: signatures[[photo.split == split for photo in dataset.photos]]
        for split in dataset.splits
    }
    for split in dataset.splits[1:]:
        if copies := len(set(duplicates.copies(seen[split], seen["train"])[0])):
            log.warning(
                "%s of %s are copies of training photos, so its scores flatter; `lesion check` lists them",
                counted(copies, "photo"),
                split,
            )
    return {split: duplicates.to_text(own) for split, own in seen.items()}


def _budget(record: RunRecord, steps_per_epoch: float, started: float) -> Budget:
    settings = record.config.training
    steps = record.steps or (math.ceil(record.epochs * steps_per_epoch) if record.epochs else None)
    if not (steps or record.minutes):
        steps = max(math.ceil(settings.epochs * steps_per_epoch), settings.min_steps)
    return Budget(steps, record.minutes and 60 * record.minutes, started)


def _validation_photos(dataset: Dataset) -> Dataset:
    split = (
        "val"
        if any(photo.classes and photo.split == "val" for photo in dataset.photos)
        else "train"
    )
    if split == "train":
        log.warning(
            "No validation photo has a label, so the model and its threshold are chosen on the training photos"
        )
    photos = dataset.split(split).photos
    stride = math.ceil(len(photos) / _MAX_VALIDATION_PHOTOS)
    diseased, healthy = (
        [photo for photo in photos if bool(photo.classes) == wanted] for wanted in (True, False)
    )
    return dataset.with_photos(diseased[::stride] + healthy[::stride])


def _digest(dataset: Dataset) -> str:
    """Changes with any photo, box, class or split."""
    digest = hashlib.blake2b(repr(dataset.classes).encode(), digest_size=16)
    for photo in dataset.photos:
        labels = photo.diagnosis or photo.boxes.labels.tolist()
        digest.update(
            repr((photo.path.stat().st_size, photo.split, labels)).encode()
            + photo.boxes.xyxy.tobytes()
        )
    return digest.hexdigest()


def _require_same_request(
    run: RunFolder, record: RunRecord, digest: str, config: Config | None, length: Length
) -> None:
    if record.data_digest != digest:
        raise LesionError(
            f"{run.path}: its photos or labels ({record.data}) differ from these; start a new run"
        )
    differing = [
        name
        for name, value in length.items()
        if value is not None and value != getattr(record, name)
    ]
    if config is not None and config.model_dump(exclude={"name"}) != record.config.model_dump(
        exclude={"name"}
    ):
        # Our named configs change between releases.
        if (
            record.format_version < RUN_FORMAT_VERSION
            and config.model.backbone == record.config.model.backbone
        ):
            log.warning(
                "%s was started by an earlier release, and keeps the settings in its run.json",
                run.path,
            )
        else:
            differing.insert(0, "config")
    if differing:
        raise LesionError(
            f"{run.path}: was started with another --{differing[0]}. Leave that out to resume, or start a new run"
        )
