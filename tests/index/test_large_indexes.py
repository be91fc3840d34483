"""What keeps a large index near its own size, with the thresholds lowered."""

import resource

import numpy as np
import pytest

import knnd
from knnd.resources import address_space
from knnd.search import buffers, pieces
from knnd.storage.directory import index_files
from knnd.storage.format import container
from knnd.store.columns import append_only
from knnd.store.columns.append_only import AppendOnly

DIMENSION, PIECE = 32, 600


@pytest.fixture
def small_columns(monkeypatch):
    if address_space.reserve(1) is None:
        pytest.skip("address space is limited here")
    monkeypatch.setattr(append_only, "_LARGE_BYTES", 1_000)


def grown_column():
    """A column that has grown a thousandfold, and what a reader took of it before that."""
    column, rows = AppendOnly(np.float32, 3), np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    column.extend(rows[:100])
    early = column.filled
    column.extend(rows[100:])
    assert np.array_equal(column.filled, rows)
    assert np.array_equal(early, rows[:100])
    return column.filled, early


def test_a_large_column_grows_without_a_copy(small_columns):
    assert np.shares_memory(*grown_column())


def test_it_is_copied_where_address_space_counts_against_a_limit(small_columns, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1 << 40, 1 << 40))
    assert not np.shares_memory(*grown_column())


def test_only_so_many_columns_hold_address_space_at_once(small_columns):
    held = [address_space.reserve(1) for _ in range(100)]
    assert held[-1] is None
    assert not np.shares_memory(*grown_column())
    held.clear()
    assert np.shares_memory(*grown_column())


def test_a_large_saved_array_is_used_as_it_was_read(tmp_path):
    saved = container.Section({}, {"codes": np.arange(300_000)})
    (tmp_path / "file").write_bytes(b"".join(container.encode(b"srch", [saved])))
    with (tmp_path / "file").open("rb") as file:
        [read] = container.decode(b"srch", file)
    assert buffers.restored(read.arrays["codes"]) is read.arrays["codes"]
    assert np.array_equal(read.arrays["codes"], saved.arrays["codes"])


def parts_of(db):
    structure = db._database.get("a").view.segments[0].structure
    return getattr(structure, "parts", [structure])


def check_answers(db, vectors, alive):
    queries = np.random.default_rng(1).standard_normal((20, DIMENSION))
    distances = np.linalg.norm(vectors - queries[:, None], axis=2)
    numbers = np.arange(len(vectors))
    for where, matches in ((None, True), ({"n": {"$gte": PIECE + 50}}, numbers >= PIECE + 50)):
        allowed = np.where(alive & matches, distances, np.inf)
        assert np.array_equal(db.query_batch("a", queries, k=7, filter=where)["ids"], allowed.argsort()[:, :7])
        within = db.query("a", queries[0], radius=7.5, filter=where)["neighbors"]
        assert {each["id"] for each in within} == set(np.flatnonzero(allowed[0] <= 7.5))


@pytest.mark.parametrize("deleted", [range(PIECE + 5, PIECE + 40), range(PIECE)])
def test_a_growing_scan_keeps_its_full_pieces_until_they_lose_points(tmp_path, monkeypatch, deleted):
    monkeypatch.setattr(pieces, "FULL_VALUES", PIECE * DIMENSION)
    monkeypatch.setattr(index_files, "_WORTH_A_THREAD_BYTES", 0)
    monkeypatch.setattr(append_only, "_WORTH_SPLITTING_BYTES", 1_000)
    vectors = np.random.default_rng(0).standard_normal((2 * PIECE + 100, DIMENSION))
    alive = np.ones(len(vectors), bool)
    with knnd.open(tmp_path) as db:
        db.create("a", DIMENSION)
        built = []
        for start, stop in (
            (0, PIECE),
            (PIECE, 2 * PIECE),
            (2 * PIECE, 2 * PIECE + 50),
            (2 * PIECE + 50, len(vectors)),
        ):
            db.write("a", vectors[start:stop], metadata=[{"n": n} for n in range(start, stop)])
            db.wait_until_built("a")
            built.append(parts_of(db))
        assert [part.count for part in built[-1]] == [PIECE, PIECE, 100]
        assert built[-1][0] is built[0][0]
        assert built[-1][1] is built[1][1]
        check_answers(db, vectors, alive)
    with knnd.open(tmp_path) as db:
        assert [part.count for part in parts_of(db)] == [PIECE, PIECE, 100]
        check_answers(db, vectors, alive)
        db.delete("a", list(deleted))
        alive[deleted] = False
        check_answers(db, vectors, alive)
        db.wait_until_built("a")
        assert sum(part.count for part in parts_of(db)) == alive.sum()
        check_answers(db, vectors, alive)
