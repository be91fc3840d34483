"""The threads that searches and builds share. Kernels are serial and release the GIL."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_SPLITTING = 100_000  # With this many array elements to copy, several threads are quicker than one.

_chosen_count: int | None = None
_own_count: ContextVar[int | None] = ContextVar("threads", default=None)


def set_threads(count: int | None) -> None:
    """Set how many threads one search or build may use. None means every core that this process may use."""
    global _chosen_count
    _chosen_count = count


def thread_count() -> int:
    return _own_count.get() or _chosen_count or _usable_cores()


def call_with(count: int, work: Callable[..., Result], *arguments: object) -> Result:
    """Call `work` with a thread count of its own, whatever the rest of the process uses."""
    token = _own_count.set(count)
    try:
        return work(*arguments)
    finally:
        _own_count.reset(token)


@cache
def _usable_cores() -> int:
    import joblib  # Slow to import. Unlike os.cpu_count, it honours container quotas.

    return int(joblib.cpu_count())


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "knnd-pool")


def spans(count: int, pieces: int) -> list[tuple[int, int]]:
    """Cut range(count) into at most `pieces` even (start, stop) pairs, none of them empty."""
    if (pieces := min(pieces, count)) <= 1:
        return [(0, count)] if count else []
    return list(pairwise(count * piece // pieces for piece in range(pieces + 1)))


def run(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `work` to each item, on the calling thread and on whichever helpers are free.

    The caller never waits for a helper to become free, so calls may nest and a long build holds up no search.
    After a failure no further item is begun. Helpers see the caller's context, and so its cancellation token.
    """
    threads = thread_count()
    if threads == 1 or len(items) <= 1:
        return [work(item) for item in items]
    results: dict[int, Result] = {}
    waiting = list(enumerate(items))[::-1]
    lock = threading.Lock()

    def take() -> tuple[int, Item] | None:
        with lock:
            return waiting.pop() if waiting else None

    def drain() -> None:
        try:
            while entry := take():
                results[entry[0]] = work(entry[1])
        finally:
            with lock:
                waiting.clear()

    helpers = _offer(drain, _helpers(threads - 1), min(threads, len(items)) - 1)
    try:
        drain()
    finally:
        failures = list(filter(None, [helper.exception() for helper in helpers if not helper.cancel()]))
        helpers.clear()
    if failures:  # If this frame still held the one that it raises, the cycle would keep a cancelled build in memory.
        raise failures.pop()
    return [results[place] for place in range(len(items))]


def _offer(work: Callable[[], None], pool: ThreadPoolExecutor, times: int) -> list[Future[None]]:
    """Pools take no work once the interpreter is exiting. A build or an exit handler then goes on alone."""
    offers = []
    try:
        for _ in range(times):
            offers.append(pool.submit(copy_context().run, work))
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    return offers


def run_in_slices(work: Callable[[slice], object], count: int) -> None:
    """Share range(count) evenly among the threads."""
    run(work, [slice(*span) for span in spans(count, thread_count())])
