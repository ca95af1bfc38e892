"""Work on a stream in threads, in order and in constant memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from detect.core.machine import usable_cores


def worker_count() -> int:
    return min(usable_cores(), 8)


def ordered_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 4, spare_threads: int = 0
) -> Iterator[Result]:
    """Like `map`, in a thread a core and `spare_threads`, with up to `ahead` items each."""
    workers = worker_count() + spare_threads
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= ahead * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
