"""A sharded index and a local one get the same requests, and must give the same answers, ties included."""

import random
from contextlib import ExitStack

import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.learning.evaluation import evaluate
from knnd.learning.experiment import Experiment
from knnd.model.predictions import Evaluate
from knnd.model.settings import Changes
from knnd.search.protocol import SearchParams
from knnd.store import scaling
from knnd.store.filters.parser import parse_filter
from knnd.store.memory import table
from knnd.store.points import Columns
from knnd.store.sharded import loading, view
from tests.api.answers import nearest
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import copy_as_if_killed, exported, new, opened, points_in, some_ids, writing

EVERYTHING = Columns(ids=True, vectors=True, metadata=True, fields=("label",))
GRID = np.array([[x, y] for x in range(4) for y in range(4)], np.float64)  # So few places that most distances tie.


@pytest.fixture(autouse=True)
def tiny_batches(monkeypatch):
    monkeypatch.setattr(loading, "_BATCH_BYTES", 1_000)
    monkeypatch.setattr(table, "_CHUNK_BYTES", 1_000)
    monkeypatch.setattr(view, "_ENTRIES_PER_ROUND", 600)


@pytest.fixture
def local(tmp_path):
    with opened(tmp_path / "local") as catalog:
        yield catalog.create(new())


def plain(points):
    fields = {path: field.tolist() for path, field in points.fields.items()}
    return type(points.ids), points.ids.tolist(), points.vectors.tolist(), points.metadata.parsed(), fields


def answers(view, ids):
    found = [view.count(), points_in(view)]
    for where in (None, parse_filter({"label": {"$gte": 1}}), parse_filter({"label": "none"})):
        present, points = view.get(ids, EVERYTHING, where)
        found += [view.count(where), present.tolist(), plain(points)[1:], plain(view.page(None, 7, where=where))[1:]]
        found.append(plain(view.page(ids.tolist()[0], 7, where=where))[1:])
        for queries in (GRID[5:6], np.tile(GRID, (3, 1))):
            for request in (SearchParams(k=9), SearchParams(radius=1.0), SearchParams(k=300, radius=1.5)):
                offsets, distances, points, exact = view.search(queries, request, where, EVERYTHING)
                found += [offsets.tolist(), distances.tolist(), plain(points)[1:], exact]
    return found


def random_request(rng, ids):
    count = rng.choice([1, 1, 5, 60])
    chosen, vectors = rng.sample(ids, count), GRID[rng.choices(range(len(GRID)), k=count)]
    labels, scale = rng.choices(range(3), k=count), rng.choice(["none", "minmax", [1.0, 2.0]])
    requests = {
        lambda index: index.write(writing(vectors, chosen, labels=labels)).count: 8,
        lambda index: index.write(writing(vectors, chosen)).count: 2,
        lambda index: index.delete(some_ids(*chosen), None): 3,
        lambda index: index.delete(None, parse_filter({"label": labels[0]})): 1,
        lambda index: index.write(writing(vectors, chosen, replace_all=True)).count: 0.5,
        lambda index: index.view.count() and index.configure(Changes(scale=scale)): 1,
    }
    return rng.choices(list(requests), list(requests.values()))[0]


@pytest.mark.parametrize(("seed", "shards", "kind"), [(0, 2, int), (1, 3, str), (2, 4, int)])
def test_through_writes_losses_snapshots_and_restarts(tmp_path, local, seed, shards, kind):
    rng, ids = random.Random(seed), list(map(kind, range(150)))
    hosts = Hosts(deliveries=2)  # Ray may deliver a call twice.
    with ExitStack() as stack:
        index = stack.enter_context(sharded(tmp_path / "sharded", hosts)).create(new(shards=shards))
        for step in range(40):
            request = random_request(rng, ids)
            assert request(index) == request(local)
            if step % 7 == 3:
                index.snapshot()
            if step % 5 == 4:
                rng.choice(hosts[-shards:]).replace()
                some = some_ids(*rng.choices(ids, k=20))
                assert answers(index.view, some) == answers(local.view, some)
            if step % 20 == 12:
                stack.close()
                index = stack.enter_context(sharded(tmp_path / "sharded", hosts)).get("points")


def test_ties_keep_their_order_when_a_shard_is_lost_after_a_crash(tmp_path, local):
    """The log is replayed twice, for all shards and then for one, and both must hand out the same ages."""
    rng = random.Random(0)
    with sharded(tmp_path / "before", Hosts()) as catalog:
        index = catalog.create(new(shards=3))
        for step in range(30):
            write = writing(np.zeros((8, 2)), rng.sample(range(20), 8))
            for each in (index, local):
                each.write(write)
                each.delete(some_ids(write.ids.tolist()[-1]), None)
            if step == 10:
                index.snapshot()
        copy_as_if_killed(catalog, tmp_path / "before", tmp_path / "after")
    with sharded(tmp_path / "after", hosts := Hosts()) as catalog:
        for host in hosts:
            host.replace()
            assert points_in(catalog.get("points").view) == points_in(local.view)


@pytest.fixture
def twins(tmp_path, local):
    rng = np.random.default_rng(0)
    write = writing(GRID[rng.integers(0, len(GRID), 300)] * [1, 30], labels=rng.integers(0, 3, 300).tolist())
    with sharded(tmp_path / "sharded", Hosts()) as catalog:
        index = catalog.create(new(shards=3), write)
        local.write(write)
        yield catalog, index


@pytest.mark.parametrize("options", [{}, {"folds": 4}, {"stratified": True, "class_weight": ["balanced"]}])
def test_an_evaluation(twins, local, options):
    experiment = Experiment(Evaluate(**options, scale=["none", "minmax"]))
    assert evaluate(twins[1].view, experiment).results == evaluate(local.view, experiment).results


def test_fitted_divisors(twins, local):
    assert scaling.fit_divisors(scaling.stored_vectors(twins[1].view), "standard") == pytest.approx(
        scaling.fit_divisors(scaling.stored_vectors(local.view), "standard")
    )


def test_a_snapshot_restores_into_any_number_of_shards(twins, local, tmp_path):
    catalog, index = twins
    some = some_ids(*range(0, 400, 20))
    for each in (index, local):
        each.write(writing(GRID[:3], [7, 3, 5]))
    for source, shards, expected in [(local, 4, 4), (index, None, 3), (index, 2, 2), (index, 1, 1)]:
        restored = catalog.restore("copy", exported(source, tmp_path / "backup"), True, shards)
        assert restored.describe()["shards"] == expected
        assert answers(restored.view, some) == answers(local.view, some)
    with opened(tmp_path / "no-cluster") as alone:
        assert points_in(alone.restore("copy", exported(index, tmp_path / "backup"), False).view) == points_in(
            local.view
        )


def test_an_empty_answer_has_the_index_s_kind_of_id(tmp_path, local):
    with sharded(tmp_path / "sharded", Hosts()) as catalog:
        index = catalog.create(new(shards=8), writing([[0, 0]], ["a"]))
        local.write(writing([[0, 0]], ["a"]))
        found = [each.view.search(GRID[5:7], SearchParams(radius=0.1), None, EVERYTHING) for each in (index, local)]
        assert plain(found[0].points) == plain(found[1].points)


@pytest.mark.parametrize("request_", [SearchParams(k=200), SearchParams(radius=1e6), SearchParams(k=200, radius=1e6)])
def test_the_limit_on_neighbours_counts_all_shards(twins, monkeypatch, request_):
    request_ = request_._replace(limit=3_000)
    twins[1].view.search(GRID[:10], request_, None, Columns())
    with pytest.raises(InvalidInputError, match="more than 3,000 neighbours"):
        twins[1].view.search(np.tile(GRID, (2, 1)), request_, None, Columns())


def test_graphs_in_shards_keep_the_recall(tmp_path):
    points, queries = np.split(np.random.default_rng(0).standard_normal((9_200, 16), np.float32), [9_000])
    with sharded(tmp_path / "sharded", Hosts()) as catalog:
        index = catalog.create(new(dimension=16, shards=3, algorithm="hnsw", dtype="float32"), writing(points))
        index.wait_until_built()
        assert index.describe()["plan"]["algorithm"] == "hnsw"
        rough, exact = (
            index.view.search(queries, SearchParams(10, exact=e), None, Columns(ids=True)) for e in (False, True)
        )
    expected, _ = nearest(points.astype(float), queries.astype(float), 10)
    assert exact.exact
    assert exact.points.ids.tolist() == expected.ravel().tolist()
    assert (rough.points.ids.reshape(-1, 10, 1) == expected[:, None]).any(axis=2).mean() >= 0.98
