"""Working off the requests that wait, several at a time."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from detect.core.parallel import worker_count


class Batcher[Job, Result]:
    """`work` gives each job's result or error. A free thread takes what is there at once."""

    def __init__(self, work: Callable[[Sequence[Job]], Sequence[Result | Exception]]) -> None:
        self._work, self._pool = work, ThreadPoolExecutor(worker_count())
        self._waiting: deque[tuple[Job, float, asyncio.Future[Result]]] = deque()
        self._taking = threading.Lock()

    async def run(self, job: Job, weight: float) -> Result:
        """`weight` is the job's share of a batch."""
        loop = asyncio.get_running_loop()
        self._waiting.append((job, weight, future := loop.create_future()))
        self._pool.submit(self._take, loop)
        return await future

    def _take(self, loop: asyncio.AbstractEventLoop) -> None:
        batch: list[tuple[Job, float, asyncio.Future[Result]]] = []
        room = 1.0
        with self._taking:
            while self._waiting and (not batch or self._waiting[0][1] <= room):
                batch.append(self._waiting.popleft())
                room -= batch[-1][1]
        if not batch:
            return
        try:
            results = self._work([job for job, _, _ in batch])
        except Exception as error:
            results = [error] * len(batch)

        def settle() -> None:
            for (_, _, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

        loop.call_soon_threadsafe(settle)
