"""Timing contenders side by side, checking their answers, and printing tables."""

import gc
import math
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from threadpoolctl import threadpool_limits

from knnd.model.arrays import Floats
from knnd.resources import threads as pool

_LONG_RUN = 2.0  # Seconds. Repeating a run this long would hardly change its time.


@dataclass(frozen=True)
class Options:
    threads: tuple[int, ...]
    only: tuple[str, ...]
    repeats: int

    def wants(self, case: str) -> bool:
        return not self.only or any(word in case for word in self.only)


class Timed(NamedTuple):
    seconds: float
    result: Any


def timed(work: Callable[[], Any]) -> Timed:
    gc.disable()
    try:
        start = time.perf_counter()
        result = work()
        return Timed(time.perf_counter() - start, result)
    finally:
        gc.enable()


def race(contenders: Mapping[str, Callable[[], Any]], repeats: int, pause: float = 0) -> dict[str, Timed]:
    """The best time of each. They take turns, so that a noisy moment does not fall on one alone.

    Idle threads of OpenMP and BLAS spin for a while. A `pause` before each run keeps them off the next one's cores.
    """

    def after_pause(work: Callable[[], Any]) -> Timed:
        time.sleep(pause)
        return timed(work)

    best = {name: after_pause(work) for name, work in contenders.items()}
    for _ in range(repeats - 1):
        for name, work in contenders.items():
            if best[name].seconds < _LONG_RUN:
                best[name] = min(best[name], after_pause(work), key=lambda run: run.seconds)
    return best


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Hold knnd, and the BLAS and OpenMP libraries that are loaded by now, to `count` threads."""
    pool.set_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        pool.set_threads(None)


def check_distances(case: str, found: Floats, expected: Floats, tolerance: float = 1e-9) -> None:
    """Answers are compared by distance, since real data has ties."""
    slack = tolerance * float(np.abs(expected).mean()) if expected.size else 0.0
    if found.size != expected.size or not np.allclose(found.ravel(), expected.ravel(), tolerance, slack):
        raise AssertionError(f"{case}: the answers differ")


def geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))


class Table:
    """A Markdown table whose rows are printed as they are measured."""

    def __init__(self, title: str, *columns: str) -> None:
        self._heading = f"\n### {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}\n"

    def add(self, *cells: object) -> None:
        print(f"{self._heading}| {' | '.join(map(_cell, cells))} |", flush=True)
        self._heading = ""


def ratio(value: float) -> str:
    return f"{value:.1f}x" if value >= 1.5 else f"{value:.2f}x"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def describe_machine() -> str:
    processor = llvmlite.binding.get_host_cpu_name()
    return f"{pool.thread_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}"
