"""This computer, and this process's place among those that torchrun started."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def is_held_to_avx2() -> bool:
    """Whether oneDNN is told to compute as most laptops do. We then leave bfloat16 too."""
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper().startswith("AVX2")


def process_rank() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


@contextmanager
def collector_paused() -> Iterator[None]:
    """For building millions of small records, which the cycle collector would keep scanning."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """Stop glibc from handing freed tensors back, only to fault them in at the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 26)


def release_freed_memory() -> None:
    """Hand back what `keep_freed_memory` held on to, before work that can't reuse it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
