"""An import stops when nobody waits for it."""

import threading

import pytest

from knnd.importing.allowance import Allowance
from knnd.importing.step2_parse.connection import connected
from knnd.resources import cancellation
from knnd.resources.memory_budget import MemoryBudget


@pytest.mark.parametrize(("content", "format"), [("x,y\n1,a\n", "csv"), ('{"x": 1, "y": "a"}', "jsonl")])
def test_stopping_at_any_point_stores_nothing(load, content, format):
    checks_left = 0

    def count_down():
        nonlocal checks_left
        if (checks_left := checks_left - 1) < 0:
            token.cancel()
            raise cancellation.CancelledError("the client left")

    for patience in range(6):
        token, checks_left = cancellation.Token(), patience
        token.also(count_down)
        with cancellation.scope(token):
            assert load.refusal(content, format=format) in ("the client left", "the request was cancelled")
        assert load.catalog.budget.work_space.used == 0


def test_a_running_query_is_interrupted(tmp_path):
    token = cancellation.Token()
    with (
        pytest.raises(cancellation.CancelledError),
        cancellation.scope(token),
        connected(tmp_path / "file", "text", Allowance()) as connection,
    ):
        threading.Timer(0.05, token.cancel).start()
        connection.sql("SELECT max(hash(range)) FROM range(20_000_000_000)").fetchall()


def test_waiting_for_memory_ends():
    budget, token = MemoryBudget(1 << 20), cancellation.Token()
    threading.Timer(0.05, token.cancel).start()
    with (
        budget.reserve(budget.work_space.capacity),
        cancellation.scope(token),
        pytest.raises(cancellation.CancelledError),
    ):
        Allowance(budget).run(pytest.fail)
