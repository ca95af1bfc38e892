"""The processes that torchrun started, on PyTorch's own distributed engine. Alone, a process needs no torch."""

import atexit
from typing import TypeVar

from detect.core.machine import process_rank

Value = TypeVar("Value")


def join_processes() -> None:
    """Connect to the other processes, if there are any."""
    if process_rank()[1] == 1:
        return
    import torch
    from torch import distributed

    if not distributed.is_initialized():
        with_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if with_gpus else "gloo")
        atexit.register(distributed.destroy_process_group)


def gathered(value: Value) -> list[Value]:
    """The `value` of every process, by rank. All of them must call this."""
    if (processes := process_rank()[1]) == 1:
        return [value]
    from torch import distributed

    join_processes()
    values = [value] * processes
    distributed.all_gather_object(values, value)
    return values
