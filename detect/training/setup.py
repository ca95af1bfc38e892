"""From a dataset and a request to a finished run."""

import logging
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from detect.config import named_configs_digest
from detect.core.dataset import Dataset
from detect.core.errors import LesionError, WriteError
from detect.core.machine import keep_freed_memory, process_rank
from detect.data import duplicates
from detect.data.split import write_split_table
from detect.inference.processes import gathered, join_processes
from detect.inference.training_photos import describe_training_photos
from detect.model_file import ModelInfo
from detect.models.build import resolved
from detect.models.device import pick_device
from detect.tasks import task_of
from detect.training import source as sources
from detect.training import splits
from detect.training.job import AnyTrainer, TrainingJob
from detect.training.request import Request, data_digest
from detect.training.run_folder import RunFolder, RunRecord

log = logging.getLogger(__name__)

_MANY_PHOTOS = 2000


def run_training(dataset: Dataset, request: Request) -> tuple[Path, list[str]]:
    """Train, or continue to. Returns the run folder, and a message for each damaged photo."""
    keep_freed_memory()
    join_processes()
    if len(dataset) >= _MANY_PHOTOS:
        log.info("Looking for damaged photos and copies")
    dataset, hashes = duplicates.perceptual_hashes(dataset)
    run, record = _resumed_run(dataset, request) if request.resume else _new_run(dataset, request)
    if record.finished:
        log.info("%s is already finished", run.path)
        return run.path, []

    dataset = splits.with_splits(dataset, hashes, record)
    # Whatever can fail comes first, so that a failure leaves no folder in the way of the next try.
    job = _job(dataset, hashes, request, record, run)
    trainer: AnyTrainer = resolved(record.config.architecture.trainer)(job)
    gathered(None)
    with ExitStack() as stack:
        if writes := process_rank()[0] == 0:
            stack.enter_context(run.held())
            if not request.resume:
                run.require_empty()
            run.remove_leftovers()
            run.write_record(record)
            write_split_table(dataset, run.path)
        try:
            trainer.train()
        except WriteError as error:
            advice = f"Make room, then train with `resume` and `out` {run.path}"
            raise LesionError(f"{error}. {advice}") from error
        if writes:
            run.finish(record)
    gathered(None)
    return run.path, [*dataset.unreadable, *trainer.unreadable]


def _new_run(dataset: Dataset, request: Request) -> tuple[RunFolder, RunRecord]:
    config = sources.chosen_config(dataset, request.config, request.from_model)
    run = RunFolder.new(request.out, config.name)
    run.require_empty()
    return run, RunRecord(
        data=str(dataset.root),
        data_digest=data_digest(dataset),
        config=config,
        from_model=request.from_model,
        minutes=request.minutes,
        epochs=request.epochs,
        steps=request.steps,
        hold_out=request.hold_out,
        named_configs_digest=named_configs_digest(),
    )


def _resumed_run(dataset: Dataset, request: Request) -> tuple[RunFolder, RunRecord]:
    run = RunFolder.to_resume(request.out, dataset.root)
    record = run.read_record()
    request.require_same_as(run, record, data_digest(dataset))
    return run, record


def _job(
    dataset: Dataset, hashes: duplicates.Hashes, request: Request, record: RunRecord, run: RunFolder
) -> TrainingJob:
    device = pick_device(request.device)
    source, head_donor = sources.start_of(record, dataset.split("train"))
    config = sources.config_as_built(record.config, source)
    info = ModelInfo(classes=dataset.classes or ("",), config=config, input_size=256)
    task = task_of(info)
    dataset = task.prepared(dataset)
    train = dataset.split("train")
    shown = {label for photo in train.photos for label in photo.classes}
    if not shown:
        raise LesionError(f"{dataset.root}: the training photos have no boxes to learn from")
    if unseen := set(dataset.classes) - shown:
        log.warning("No training photo shows %s", ", ".join(sorted(unseen)))

    keeps_to_source = sources.keeps_to(source, record, train)
    if source and keeps_to_source:
        config = sources.near_source_scale(config, source.info, train)
    if source and record.from_model and config.training.outlines:
        train = sources.with_outlines_of(source, train)
    fields = {
        "config": config,
        "classes": dataset.classes,
        "photos": splits.hashes_by_split(dataset, hashes),
    }
    ancestor = source or head_donor
    inherited = sources.inheritance(ancestor.info) if ancestor else {}
    info = info.model_copy(update=fields | task.fit_to(train, config) | inherited)

    per_split = Counter(photo.split for photo in dataset.photos)
    counts = ", ".join(f"{per_split[split]:,} {split}" for split in dataset.splits)
    log.info("Training %s on %s into %s: %s", config.name, device.type, run.path, counts)
    copies = duplicates.training_copies(dataset, hashes, trained_on=info.trained_on)
    return TrainingJob(
        train=train,
        validation=splits.validation_photos(dataset, copies),
        info=info,
        description=describe_training_photos(train, info.input_size)
        if info.task == "detection"
        else {},
        source=source,
        keeps_to_source=keeps_to_source,
        head_donor=head_donor,
        record=record,
        run=run,
        device=device,
        started=request.started,
    )
