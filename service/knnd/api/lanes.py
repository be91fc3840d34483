"""Bounded queues of work. Each kind has threads of its own, so that long requests never hold up short ones."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Literal, TypeVar

from knnd.errors import UnavailableError

Outcome = TypeVar("Outcome")
LaneName = Literal["quick", "long", "write", "status"]


class Quota:
    """Counts what requests hold, on the event loop only."""

    def __init__(self, what: str, limit: int) -> None:
        self.what, self.limit, self.used = what, limit, 0

    @contextmanager
    def holding(self, amount: int = 1) -> Iterator[None]:
        if self.used + amount > self.limit:
            raise UnavailableError(f"the server has too many {self.what} under way; try again shortly", "overloaded")
        self.used += amount
        try:
            yield
        finally:
            self.used -= amount


class Lane(Quota):
    def __init__(self, name: LaneName, threads: int, waiting: int) -> None:
        super().__init__(f"{name} requests", threads + waiting)
        self._threads = ThreadPoolExecutor(threads, f"knnd-{name}")

    def run(self, work: Callable[[], Outcome]) -> asyncio.Future[Outcome]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)


def open_lanes(cores: int, queue_limit: int, has_cluster: bool = False) -> dict[LaneName, Lane]:
    few = queue_limit // 16 or 1
    return {
        # Searches of a sharded index mostly wait, and the more of them wait together, the fewer calls they need.
        "quick": Lane("quick", 2 * cores + (64 if has_cluster else 2), queue_limit),
        "long": Lane("long", cores + 2, few),
        "write": Lane("write", 32, queue_limit),  # Writers mostly wait for the disk, and share its commits.
        "status": Lane("status", 2, few),
    }
