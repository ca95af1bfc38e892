"""Batches as tensors, made in this process or in loader processes."""

import signal
import sys
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from detect.batches.base import Batches
from detect.core.machine import process_rank, usable_cores
from detect.models.network import Targets

_MAX_WORKERS = 6


class TensorBatch(NamedTuple):
    photos: torch.Tensor
    targets: Targets
    unreadable: list[str]  # all damaged photos that its maker has met


class _TensorBatches(Dataset[TensorBatch]):
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __getitem__(self, number: int) -> TensorBatch:
        batch = self.batches[number]
        return TensorBatch(
            photos=torch.from_numpy(batch.photos),
            targets=Targets(
                **{name: torch.from_numpy(array) for name, array in batch.targets.items()}
            ),
            unreadable=list(self.batches.unreadable.values()),
        )


def load_batches(batches: Batches, first_step: int, device: torch.device) -> Iterator[TensorBatch]:
    """This process's batches from `first_step` on."""
    rank, processes = process_rank()
    dataset, numbers = _TensorBatches(batches), count(first_step * processes + rank, processes)
    workers = min(usable_cores() // processes - 1, _MAX_WORKERS)
    # On a CPU, loaders would only take cores from the network. And only forked ones start at once,
    # without running the user's script again.
    if workers <= 0 or device.type != "cuda" or sys.platform != "linux":
        return map(dataset.__getitem__, numbers)
    loader = DataLoader(
        dataset,
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        multiprocessing_context="fork",
        worker_init_fn=_start_worker,
        pin_memory=True,
    )
    return iter(loader)


def _start_worker(_number: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process decides when to stop
    cv2.setNumThreads(0)
