"""The processes that torchrun started, on `torch.distributed`. Alone, a process needs no torch."""

import atexit
from collections.abc import Callable, Iterable, Iterator, Sequence

from detect.core.machine import process_rank

_ITEMS_A_ROUND = 512  # each process hands in its results after so many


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


def gathered[Value](value: Value) -> list[Value]:
    """The `value` of every process, by rank. All of them must call this."""
    if (processes := process_rank()[1]) == 1:
        return [value]
    from torch import distributed

    join_processes()
    values = [value] * processes
    distributed.all_gather_object(values, value)
    return values


def shared_out[Item, Value](
    work: Callable[[Sequence[Item]], Iterable[Value]], items: Sequence[Item]
) -> Iterator[Value]:
    """`work(items)`, a value an item. Each process does its share, and all get every value."""
    rank, processes = process_rank()
    if processes == 1:
        yield from work(items)
        return
    for start in range(0, len(items), _ITEMS_A_ROUND * processes):
        part = items[start : start + _ITEMS_A_ROUND * processes]
        shares = gathered(list(work(part[rank::processes])))
        for position in range(len(part)):
            yield shares[position % processes][position // processes]
