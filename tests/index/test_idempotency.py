"""What an index remembers of writes with keys, for how long, and within which limit."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.engine.conditions import Conditions
from knnd.errors import ConflictError, InvalidInputError, OutOfSpaceError
from knnd.model import limits
from knnd.model.settings import IndexChanges
from knnd.storage.format import container
from knnd.store.receipts import NO_RECEIPTS, Receipt
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import attempt, copy_as_if_killed, exported, new, opened, some_ids, writing
from tests.index.test_erasure import stored_bytes


def append(index, key):
    written = index.write(writing([[1, 1]]), attempt=attempt(key))
    return written.ids.tolist(), written.count


def test_receipts_agree_with_a_dict():
    rng, receipts, model = random.Random(0), NO_RECEIPTS, {}
    keys = [rng.randbytes(15) + bytes([rng.randrange(2)]) for _ in range(3_000)]  # NumPy strips a last zero.
    for step in range(10_000):
        receipt = Receipt(rng.choice(keys), now := 20.0 * step, rng.randbytes(rng.randrange(5)))
        receipts = receipts.adding((*receipts.sized(step - 1), receipt))
        model[receipt.key] = receipt._replace(size=step)
    receipts = receipts.adding(receipts.sized(step))
    current = {key: each for key, each in model.items() if each.time > now - limits.IDEMPOTENCY_SECONDS}
    assert len(current) < len(model)
    assert {key: each for key in keys if (each := receipts.find(key, now))} == current
    assert len(receipts.runs) <= 4


def test_repeats_that_arrive_together_are_stored_once(empty_index):
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda number: append(empty_index, str(number // 8)), range(400)))
    assert all(answer == answers[number // 8 * 8] for number, answer in enumerate(answers))
    assert empty_index.view.count() == 50


def test_keys_outlast_snapshots_resharding_kills_and_restores(tmp_path):
    with sharded(tmp_path / "data", Hosts()) as catalog:
        index = catalog.create(new())
        steps = [index.snapshot, lambda: catalog.configure("points", IndexChanges(shards=2)), lambda: None]
        for number, step in enumerate(steps):
            append(index, str(number))
            step()
        copy = catalog.restore("copy", exported(index, tmp_path / "backup"), replace=False)
        with sharded(copy_as_if_killed(catalog, tmp_path / "data", tmp_path / "killed"), Hosts()) as restarted:
            for each in (index, copy, restarted.get("points")):
                assert [append(each, key) for key in "2301"] == [([2], 3), ([3], 4), ([0], 1), ([1], 2)]


def test_whoever_loads_a_snapshot_logs_the_sizes_that_a_follower_lacks(tmp_path):
    with opened(tmp_path / "data") as catalog:
        append(index := catalog.create(new()), "key")
        index.snapshot()
        with opened(copy_as_if_killed(catalog, tmp_path / "data", tmp_path / "other")) as other:
            other.get("points").write(writing([[2, 2]]))
            [change] = other.get("points").journal.changes_after(index.view.state)[1]
    assert change.state.receipts.find(attempt("key").key, 0).size == 1


def test_a_key_is_kept_for_a_day_and_the_limit_is_a_clear_refusal(empty_index, set_clock, monkeypatch):
    monkeypatch.setattr(limits, "IDEMPOTENCY_BYTES", 300 * 72)
    for number in range(300):
        append(empty_index, str(number))
    set_clock.time += limits.IDEMPOTENCY_SECONDS - 1
    with pytest.raises(OutOfSpaceError, match="Nothing was stored") as caught:
        append(empty_index, "one more")
    assert caught.value.code == "too_many_idempotency_keys"
    assert append(empty_index, "0") == ([0], 1)
    assert empty_index.write(writing([[1, 1]])).count == 301
    assert empty_index.delete(some_ids(300), None, attempt("a client;turn=0")) == 1
    set_clock.time += 2
    assert append(empty_index, "0") == ([301], 301)


def test_turns_share_one_receipt_and_an_old_turn_is_refused(empty_index):
    for turn in range(300):
        assert append(empty_index, f"a;turn={turn}") == append(empty_index, f"a;turn={turn}") == ([turn], turn + 1)
    assert empty_index.view.state.receipts.nbytes() == 72
    with pytest.raises(ConflictError, match="turn 299"):
        append(empty_index, "a;turn=298")
    assert append(empty_index, "a") == ([300], 301)


def test_a_refused_write_leaves_its_key_free(empty_index):
    with pytest.raises(ConflictError):
        empty_index.write(writing([[1, 1]], [7], conditions=Conditions("existing")), attempt=attempt("a", b"other"))
    assert append(empty_index, "a") == ([0], 1)


def test_no_receipt_holds_a_key_an_id_or_a_value(empty_index, data_path):
    only_new = Conditions("new", skip=True)
    for ids in (["secret-1"], ["secret-1", "secret-2"]):
        write = writing([[1, 1]] * len(ids), ids, labels=ids, conditions=only_new)
        empty_index.write(write, attempt=attempt(ids[-1], b"secret"))
    empty_index.patch_metadata(some_ids("secret-1"), {"a": "secret"}, attempt("secret-3"))
    empty_index.delete(some_ids("secret-1", "secret-2"), None, attempt("secret-4"))
    empty_index.snapshot()
    assert b"secret" not in stored_bytes(data_path)
    assert empty_index.write(write, attempt=attempt("secret-2", b"secret")).skipped.tolist() == ["secret-1"]
    assert empty_index.view.count() == 0


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("records.offsets", [0, 900, 64]),
        ("records.offsets", [0, 1, 64]),
        ("times", [np.nan, 0]),
        ("sizes", [1]),
        ("x", [1]),
    ],
)
def test_a_snapshot_with_bad_receipts_is_refused(catalog, empty_index, tmp_path, name, array):
    append(empty_index, "a"), append(empty_index, "b")
    with exported(empty_index, tmp_path / "backup").open("rb") as file:
        head, chunk = container.decode(b"snap", file)
    head.arrays[f"receipts.0.{name}"] = np.array(array)
    (tmp_path / "bad").write_bytes(b"".join(container.encode(b"snap", [head, chunk])))
    with pytest.raises(InvalidInputError, match="receipts"):
        catalog.restore("copy", tmp_path / "bad", replace=False)
