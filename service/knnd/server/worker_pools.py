"""Worker pools. Each kind of work has its own threads and bounded queue, so long requests never hold up short ones.

Within a pool, an index may take more threads or places only while it has few compared with those still free. So a
busy index always leaves room for the others. These are the dynamic thresholds of Choudhury and Hahne, "Dynamic queue
length thresholds for shared-memory packet switches" (1998).
"""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from knnd.errors import UnavailableError
from knnd.resources import cancellation

Outcome = TypeVar("Outcome")
PoolName = Literal["quick", "long", "write", "status"]


class Quota:
    """Counts what requests hold, on the event loop only. One index gets up to `limit`, and all together twice that."""

    def __init__(self, what: str, limit: int) -> None:
        self.what, self.limit, self.used = what, limit, 0
        self._held: Counter[str] = Counter()

    @contextmanager
    def holding(self, amount: int = 1, index: str = "") -> Iterator[None]:
        held, free = self._held[index], 2 * self.limit - self.used
        if held + amount > self.limit or max(held, amount) > free:
            raise UnavailableError(f"the server has too many {self.what} under way; try again shortly", "overloaded")
        self.used += amount
        self._held[index] += amount
        try:
            yield
        finally:
            self.used -= amount
            _subtract(self._held, index, amount)


@dataclass(slots=True, eq=False)
class _Job:
    work: Callable[[], Any]
    index: str
    context: Context
    token: cancellation.Token
    outcome: asyncio.Future[Any]

    def run(self) -> None:
        result = failure = None
        try:
            result = self.context.run(self._in_scope)
        except BaseException as error:
            failure = error
        with suppress(RuntimeError):  # The loop has closed, at shutdown.
            self.outcome.get_loop().call_soon_threadsafe(_settle, self.outcome, result, failure)

    def _in_scope(self) -> Any:
        with cancellation.scope(self.token):
            return self.work()


class WorkerPool(Quota):
    """Runs work on up to `threads` threads for one index, and `spare` times as many again for the others."""

    def __init__(self, name: PoolName, threads: int, waiting: int, spare: int = 1) -> None:
        super().__init__(f"{name} requests", threads + waiting)
        self._spare, self._free = spare, threads * (1 + spare)
        self._threads = ThreadPoolExecutor(self._free, f"knnd-{name}")
        self._most = threads
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[_Job]] = {}
        self._lock = threading.Lock()

    def run(
        self, work: Callable[[], Outcome], index: str = "", gone: asyncio.Future[Any] | None = None
    ) -> asyncio.Future[Outcome]:
        """Run `work` on a thread. Once `gone` is done, work that waits is dropped and work that runs is cancelled."""
        job = _Job(work, index, copy_context(), cancellation.Token(), asyncio.get_running_loop().create_future())
        if gone:
            gone.add_done_callback(lambda _: self._cancel(job))
        with self._lock:
            self._waiting.setdefault(index, deque()).append(job)
            first = self._take_next()
        if first:
            self._threads.submit(self._work_from, [first])
        return job.outcome

    def has_thread_for(self, index: str) -> bool:
        """Whether work for that index would start at once."""
        return self._may_start(index) and index not in self._waiting

    def _cancel(self, job: _Job) -> None:
        job.token.cancel()
        with self._lock:
            if job not in (queue := self._waiting.get(job.index, deque())):
                return
            queue.remove(job)
            if not queue:
                del self._waiting[job.index]
        _settle(job.outcome, None, cancellation.CancelledError("the client left while its request waited"))

    def _work_from(self, jobs: list[_Job]) -> None:
        """A thread goes on to the next job by itself, so that writers who share commits never wait for the loop."""
        while jobs:
            index = jobs[0].index
            jobs.pop().run()
            with self._lock:
                _subtract(self._running, index, 1)
                self._free += 1
                jobs += iter(self._take_next, None)
            while len(jobs) > 1:
                self._threads.submit(self._work_from, [jobs.pop()])

    def _take_next(self) -> _Job | None:
        """A job that may have a thread now. The indexes that wait take turns."""
        if not self._free or (index := next(filter(self._may_start, self._waiting), None)) is None:
            return None
        queue = self._waiting.pop(index)
        if len(queue) > 1:
            self._waiting[index] = queue
        self._running[index] += 1
        self._free -= 1
        return queue.popleft()

    def _may_start(self, index: str) -> bool:
        running = self._running.get(index, 0)
        return running < self._most and running * self._spare < self._free


def _settle(outcome: asyncio.Future[Any], result: object, error: BaseException | None) -> None:
    if outcome.done():
        return
    if error:
        outcome.set_exception(error)
    else:
        outcome.set_result(result)


def _subtract(counts: Counter[str], index: str, amount: int) -> None:
    counts[index] -= amount
    if not counts[index]:
        del counts[index]


def open_pools(cores: int, queue_limit: int, has_cluster: bool = False) -> dict[PoolName, WorkerPool]:
    few = queue_limit // 16 or 1
    return {
        # Searches of a sharded index mostly wait, and the more of them wait together, the fewer calls they need.
        "quick": WorkerPool("quick", 2 * cores + (64 if has_cluster else 2), queue_limit),
        "long": WorkerPool("long", cores + 2, few),
        # Writers mostly wait for the disk, and share its commits.
        "write": WorkerPool("write", 32, queue_limit, spare=8),
        "status": WorkerPool("status", 2, few),
    }
