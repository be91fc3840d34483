from dataclasses import replace

import numpy as np
import pytest

from knnd.errors import InvalidInputError, NotFoundError
from knnd.model.settings import Settings
from knnd.search.protocol import SearchParams
from knnd.store import id_rules, metadata, reads, scaling
from knnd.store.filters.parser import parse_filter
from knnd.store.memory.schedule import Schedule
from knnd.store.memory.store import MemoryStore
from knnd.store.points import Columns, Points
from knnd.store.protocol import Change, State
from tests.waiting import eventually

EAGER = Schedule(pause_seconds=0.002, tail_rows=4, idle_tail_rows=1, cheap_rows=4, unprepared_rows=8, backlog_values=64)
IDS = Columns(ids=True)
EVEN = parse_filter({"even": True})


@pytest.fixture
def store():
    store = MemoryStore(State(Settings(name="test", dimension=2)), EAGER)
    store.start()
    yield store
    store.close()


def apply(store, **change):
    store.apply(Change(replace(store.view.state, sequence=store.view.state.sequence + 1), **change))


def write(store, ids, vectors):
    objects = metadata.encode([{"even": int(id_) % 2 == 0} for id_ in ids])
    apply(store, written=Points(np.array(ids, np.int64), np.array(vectors, np.float64), objects))


def settle(store):
    eventually(lambda: not store.status().building)


def assert_holds(view, model):
    """`model` maps ids to vectors, oldest first."""
    assert view.count() == len(model)
    assert [id_ for points in view.chunks() for id_ in points.ids.tolist()] == list(model)
    assert view.page(20, 15, where=EVEN).ids.tolist() == sorted(i for i in model if i > 20 and i % 2 == 0)[:15]
    present, points = view.get(np.arange(200))
    assert dict(zip(np.flatnonzero(present).tolist(), points.vectors.tolist(), strict=True)) == model
    for where in (None, EVEN):
        candidates = [id_ for id_ in model if where is None or id_ % 2 == 0]
        nearest = sorted(candidates, key=lambda id_: (model[id_][0] - 2) ** 2 + (model[id_][1] - 3) ** 2)[:9]
        for copies in (1, 64):
            found = view.search(np.tile([2.0, 3.0], (copies, 1)), SearchParams(k=9), where, IDS)
            assert found.points.ids.tolist() == nearest * copies


def test_every_view_keeps_its_own_time_while_maintenance_runs(store):
    random, model, history = np.random.default_rng(0), {}, []
    for step in range(300):
        ids = random.choice(200, random.integers(1, 12), replace=False).tolist()
        model = {id_: vector for id_, vector in model.items() if id_ not in ids}
        if step % 4 == 3:
            apply(store, deleted=np.array(ids + ids))
        else:
            vectors = random.integers(0, 6, (len(ids), 2)).tolist()
            write(store, ids, vectors)
            model |= zip(ids, vectors, strict=True)
        assert_holds(store.view, model)
        history.append((store.view, model))
    settle(store)
    for view, expected in [*history[::10], (store.view, model)]:
        assert_holds(view, expected)
    assert store.view.rows < 1.2 * len(model)
    assert len(store.view.segments) == 1


def test_deleting_everything_frees_the_rows(store):
    write(store, range(100), np.ones((100, 2)))
    apply(store, deleted=np.arange(100))
    settle(store)
    assert (store.view.rows, store.view.segments) == (0, ())
    write(store, [4], [[1, 2]])
    assert_holds(store.view, {4: [1, 2]})


@pytest.mark.parametrize(("deleted", "sealed_rows"), [(0, 1000), (3, 0)])
def test_saved_structures_fit_a_store_that_is_refilled_unless_they_hold_deleted_points(store, deleted, sealed_rows):
    vectors = np.random.default_rng(1).integers(0, 9, (1000, 2))
    write(store, range(1000), vectors)
    settle(store)
    apply(store, deleted=np.arange(deleted))
    view = store.view
    copy = MemoryStore(view.state)
    copy.load(view.chunks(), view.count(), view.saved_structures())
    assert copy.view.sealed_rows == sealed_rows
    answers = [one.search(vectors[:50].astype(float), SearchParams(k=7), None, IDS) for one in (view, copy.view)]
    assert answers[0].points.ids.tolist() == answers[1].points.ids.tolist()


def test_new_divisors_show_in_the_next_view_only(store):
    write(store, [0, 1], [[0, 2], [3, 0]])
    settle(store)
    before = store.view
    store.apply(Change(State(before.state.settings.model_copy(update={"divisors": [3.0, 1.0]}), sequence=9)))
    for view, expected in ((before, [2, 3]), (store.view, [1, 2]), (before.rescaled([1.0, 4.0]), [0.5, 3])):
        assert view.search(np.zeros((1, 2)), SearchParams(k=2), None, IDS).distances.tolist() == expected


def test_a_point_is_left_out_of_its_own_answer_even_behind_its_twins(store):
    write(store, range(5), np.zeros((5, 2)))
    found = reads.neighbors(store.view, ids=np.array([0, 4]), request=SearchParams(k=2), columns=IDS)
    assert (found.offsets.tolist(), found.points.ids.tolist()) == ([0, 2, 4], [1, 2, 0, 1])
    found = reads.neighbors(store.view, ids=np.array([2, 1]), request=SearchParams(radius=0.0), where=EVEN, columns=IDS)
    assert (found.offsets.tolist(), found.points.ids.tolist()) == ([0, 2, 5], [0, 4, 0, 2, 4])
    with pytest.raises(NotFoundError, match="id 5"):
        reads.neighbors(store.view, ids=np.array([0, 5]), request=SearchParams(k=2), columns=IDS)


@pytest.mark.parametrize("wanted", [SearchParams(k=2), SearchParams(radius=0.0), SearchParams(k=50, radius=0.0)])
def test_a_point_that_is_left_out_does_not_count_towards_the_result_limit(store, monkeypatch, wanted):
    write(store, range(120), np.arange(120)[:, None] // 3 * np.ones(2))
    wanted = wanted._replace(limit=200)
    assert len(reads.neighbors(store.view, ids=np.arange(100), request=wanted, columns=IDS).distances) == 200
    with pytest.raises(InvalidInputError, match="more than 200"):
        reads.neighbors(store.view, ids=np.arange(101), request=wanted, columns=IDS)


def test_divisors_survive_offsets_and_constant_columns():
    vectors = np.column_stack([np.random.default_rng(2).random(1000) + 1.7e9, np.full(1000, 0.1)])
    chunks = np.array_split(vectors, 7)
    assert scaling.fit_divisors(chunks, "standard") == [pytest.approx(vectors[:, 0].std(), rel=1e-6), 1]
    assert scaling.fit_divisors(chunks, "minmax") == [np.ptp(vectors[:, 0]), 1]


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e99])
def test_the_standard_deviation_scales_with_the_values(unit):
    vectors = np.random.default_rng(2).random((1000, 1))
    [divisor] = scaling.fit_divisors(np.array_split(vectors * unit, 7), "standard")
    assert divisor / unit == pytest.approx(vectors.std())


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        ([1, "2"], None, r"ids\[1\] is no integer"),
        ([True], None, r"ids\[0\] is no integer"),
        ([1], "string", "this index holds string ids"),
        ([0, 2**63], None, r"ids\[1\] does not fit"),
        (["a", ""], None, r"ids\[1\] has 0 bytes"),
        (["é" * 257], None, "514 bytes"),
    ],
)
def test_bad_ids_are_refused(values, kind, cause):
    with pytest.raises(InvalidInputError, match=cause):
        id_rules.parse_ids(values, kind)
