import gc
import io
import os
import threading
import weakref
from contextlib import suppress

import pytest

from knnd.resources import threads


@pytest.fixture(autouse=True)
def two_threads(set_threads):
    set_threads(2)


def test_spans_cover_the_range_evenly():
    assert threads.spans(10, 3) == [(0, 3), (3, 6), (6, 10)]
    assert threads.spans(2, 5) == [(0, 1), (1, 2)]
    assert threads.spans(0, 5) == []


def test_a_quota_of_one_and_a_half_cpus_gives_two_threads(monkeypatch):
    limit, exists, real_open = "/sys/fs/cgroup/cpu.max", os.path.exists, open

    def opened(path, *arguments, **options):
        return io.StringIO("150000 100000") if path == limit else real_open(path, *arguments, **options)

    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: set(range(64)), raising=False)
    monkeypatch.setattr("os.path.exists", lambda path: path == limit or exists(path))
    monkeypatch.setattr("builtins.open", opened)
    assert threads._usable_cores.__wrapped__() == 2


def test_work_runs_side_by_side():
    both_here = threading.Barrier(2, timeout=30)
    assert sorted(threads.run(lambda _: both_here.wait(), [0, 1])) == [0, 1]


def test_nested_calls_finish_with_results_in_order():
    products = threads.run(lambda left: threads.run(lambda right: left * right, range(5)), range(5))
    assert products == [[left * right for right in range(5)] for left in range(5)]


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda divisor: 1 / divisor, [1, 0, 2, 3])


def test_a_helpers_failure_keeps_nothing_alive():
    both_here, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def work(_):
        both_here.wait()
        return 1 / (threading.current_thread() is caller)

    is_freed = threading.Event()
    weakref.finalize(work, is_freed.set)
    gc.disable()
    try:
        with suppress(ZeroDivisionError):
            threads.run(work, [0, 1])
        del work
        assert is_freed.wait(30)
    finally:
        gc.enable()
