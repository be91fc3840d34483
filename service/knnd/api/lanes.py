"""Bounded queues of work. Each kind has threads of its own, so that long requests never hold up short ones.

Within a lane, an index may take more threads or places only while it has few compared with those still free. So a
busy index always leaves room for the others. These are the dynamic thresholds of Choudhury and Hahne, "Dynamic queue
length thresholds for shared-memory packet switches" (1998).
"""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Literal, TypeVar

from knnd import cancellation
from knnd.errors import UnavailableError

Outcome = TypeVar("Outcome")
LaneName = Literal["quick", "long", "write", "status"]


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


class Lane(Quota):
    """Up to `threads` threads for one index, and `spare` times as many again for the others. Waiters hold none."""

    def __init__(self, name: LaneName, threads: int, waiting: int, spare: int = 1) -> None:
        super().__init__(f"{name} requests", threads + waiting)
        self._spare, self._free = spare, threads * (1 + spare)
        self._threads = ThreadPoolExecutor(self._free, f"knnd-{name}")
        self._most = threads
        self._running: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def run(
        self, work: Callable[[], Outcome], index: str = "", gone: asyncio.Future[Any] | None = None
    ) -> Outcome:
        """Run `work` on a thread. Once `gone` is done, work that waits is dropped and work that runs is cancelled."""
        token = cancellation.Token()
        if gone:
            gone.add_done_callback(lambda _: token.cancel())
        if self._may_start(index):
            self._take_thread(index)
        else:
            await self._wait_for_thread(index, gone)
        try:
            with cancellation.scope(token):
                context = copy_context()
            return await asyncio.get_running_loop().run_in_executor(self._threads, context.run, work)
        finally:
            token.cancel()  # In case it is this task that was cancelled.
            self._pass_thread_on(index)

    def _may_start(self, index: str) -> bool:
        running = self._running[index]
        return running < self._most and running * self._spare < self._free

    def _take_thread(self, index: str) -> None:
        self._running[index] += 1
        self._free -= 1

    async def _wait_for_thread(self, index: str, gone: asyncio.Future[Any] | None) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(index, deque()).append(turn)
        try:
            await asyncio.wait([turn, gone or turn], return_when=asyncio.FIRST_COMPLETED)
            if gone and gone.done():
                raise cancellation.CancelledError("the client left while its request waited")
        except BaseException:
            if turn.done():
                self._pass_thread_on(index)
            else:
                self._waiting[index].remove(turn)
                if not self._waiting[index]:
                    del self._waiting[index]
            raise

    def _pass_thread_on(self, index: str) -> None:
        """The indexes that wait take turns."""
        _subtract(self._running, index, 1)
        self._free += 1
        while self._free and (chosen := next(filter(self._may_start, self._waiting), None)) is not None:
            queue = self._waiting.pop(chosen)
            self._take_thread(chosen)
            queue.popleft().set_result(None)
            if queue:
                self._waiting[chosen] = queue


def _subtract(counts: Counter[str], index: str, amount: int) -> None:
    counts[index] -= amount
    if not counts[index]:
        del counts[index]


def open_lanes(cores: int, queue_limit: int, has_cluster: bool = False) -> dict[LaneName, Lane]:
    few = queue_limit // 16 or 1
    return {
        # Searches of a sharded index mostly wait, and the more of them wait together, the fewer calls they need.
        "quick": Lane("quick", 2 * cores + (64 if has_cluster else 2), queue_limit),
        "long": Lane("long", cores + 2, few),
        "write": Lane("write", 32, queue_limit, spare=8),  # Writers mostly wait for the disk, and share its commits.
        "status": Lane("status", 2, few),
    }
