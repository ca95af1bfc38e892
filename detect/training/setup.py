"""From a dataset and a request to a finished run."""

import hashlib
import logging
import math
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import torch

from detect.config import DEFAULT_CONFIG, Config, load_config
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, counted
from detect.core.machine import keep_freed_memory, process_rank
from detect.data import duplicates
from detect.data.split import with_training_splits, write_split_table
from detect.inference.processes import gathered, join_processes
from detect.model_file import ModelInfo
from detect.models.build import build_network
from detect.models.device import pick_device
from detect.training.budget import Budget
from detect.training.loop import Trainer
from detect.training.plan import make_plan
from detect.training.run_folder import RunFolder, RunRecord
from detect.training.samples import Batches
from detect.training.stepper import Stepper

log = logging.getLogger(__name__)

_MAX_VALIDATION_PHOTOS = 256
Length = dict[str, float | None]  # minutes, epochs, steps


def run_training(
    dataset: Dataset, config: Config | None, length: Length, out: Path | None, resume: bool, device: str, started: float
) -> tuple[Path, list[str]]:
    """Train, or continue to. Returns the run folder, and a message for each damaged photo that was skipped."""
    keep_freed_memory()
    join_processes()
    writes = process_rank()[0] == 0
    dataset.require_boxes()
    dataset, signatures = duplicates.signed(dataset)
    digest = _digest(dataset)
    if resume:
        run = RunFolder.to_resume(out, dataset.root)
        record = run.read_record()
        _require_same_request(run, record, digest, config, length)
        if record.finished:
            log.info("%s is already finished", run.path)
            return run.path, []
    else:
        config = config or load_config(DEFAULT_CONFIG)
        run = RunFolder.new(out, config.name)
        run.require_empty()
        record = RunRecord(data=str(dataset.root), data_digest=digest, config=config, **length)  # type: ignore[arg-type]

    dataset = with_training_splits(dataset, signatures, record.config.training.seed)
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
        trainer.train()
        if writes:
            run.finish(record)
    gathered(None)
    return run.path, [*dataset.unreadable, *trainer.unreadable]


def _build_trainer(
    dataset: Dataset,
    signatures: duplicates.Signatures,
    record: RunRecord,
    run: RunFolder,
    device: torch.device,
    started: float,
    resume: bool,
) -> Trainer:
    settings = record.config.training
    train = dataset.split("train")
    if not any(photo.boxes for photo in train.photos):
        raise LesionError(f"{dataset.root}: the training photos have no boxes to learn from")
    if unseen := set(dataset.classes) - {label for photo in train.photos for label in photo.boxes.labels}:
        log.warning("No training photo shows %s", ", ".join(sorted(unseen)))
    seen = {split: signatures[[photo.split == split for photo in dataset.photos]] for split in dataset.splits}
    for split in dataset.splits[1:]:
        if copies := len(set(duplicates.copies(seen[split], seen["train"])[0])):
            log.warning(
                "%s of %s are copies of training photos, so its scores flatter; `lesion check` lists them",
                counted(copies, "photo"),
                split,
            )

    plan = make_plan(train, settings)
    batch_size = settings.batch_size or (
        8 if device.type != "cuda" else min(32, max(8, 32 * 256**2 // plan.crop_size**2))
    )
    per_split = Counter(photo.split for photo in dataset.photos)
    log.info(
        "Training %s on %s into %s: %s; photos scaled to %d px, crops of %d px, batches of %d",
        record.config.name,
        device.type,
        run.path,
        ", ".join(f"{per_split[split]:,} {split}" for split in dataset.splits),
        plan.input_size,
        plan.crop_size,
        batch_size,
    )
    steps_per_epoch = plan.crops_per_epoch / (batch_size * process_rank()[1])
    steps = record.steps or (math.ceil(record.epochs * steps_per_epoch) if record.epochs else None)
    if not (steps or record.minutes):
        steps = max(math.ceil(settings.epochs * steps_per_epoch), settings.min_steps)
    budget = Budget(steps, record.minutes and 60 * record.minutes, started)

    torch.manual_seed(settings.seed)
    restorable = resume and run.has_checkpoint()
    network = build_network(record.config, len(dataset.classes), weights="random" if restorable else settings.weights)
    if settings.weights == "random":  # nothing is gained by holding on to random features
        settings = settings.model_copy(update={"frozen_share": 0, "backbone_rate": 1})
    info = ModelInfo(
        classes=dataset.classes,
        config=record.config,
        input_size=plan.input_size,
        large_lesion=plan.large_lesion,
        photos={split: duplicates.to_text(own) for split, own in seen.items()},
    )
    batches = Batches(train, plan, batch_size, settings.seed)
    return Trainer(Stepper(network, settings, device), batches, _validation_photos(dataset), info, budget, run)


def _validation_photos(dataset: Dataset) -> Dataset:
    split = "val" if any(photo.boxes and photo.split == "val" for photo in dataset.photos) else "train"
    if split == "train":
        log.warning("No validation photo has a box, so the model and its threshold are chosen on the training photos")
    photos = dataset.split(split).photos
    stride = math.ceil(len(photos) / _MAX_VALIDATION_PHOTOS)
    diseased, healthy = ([photo for photo in photos if bool(photo.boxes) == wanted] for wanted in (True, False))
    return dataset.with_photos(diseased[::stride] + healthy[::stride])


def _digest(dataset: Dataset) -> str:
    """Changes with any photo, box, class or split."""
    digest = hashlib.blake2b(repr(dataset.classes).encode(), digest_size=16)
    for photo in dataset.photos:
        digest.update(
            repr((photo.path.stat().st_size, photo.split, photo.boxes.labels.tolist())).encode()
            + photo.boxes.xyxy.tobytes()
        )
    return digest.hexdigest()


def _require_same_request(
    run: RunFolder, record: RunRecord, digest: str, config: Config | None, length: Length
) -> None:
    if record.data_digest != digest:
        raise LesionError(f"{run.path}: its photos or labels ({record.data}) differ from these; start a new run")
    asked = {"config": config, **length}
    if differing := [name for name, value in asked.items() if value is not None and value != getattr(record, name)]:
        raise LesionError(
            f"{run.path}: was started with another --{differing[0]}. Leave that out to resume, or start a new run"
        )
