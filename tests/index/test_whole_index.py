"""Counts, pairs and outliers while an index changes, locally and over shards."""

import time
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

import knnd
from knnd.embedded import LocalClient
from knnd.engine.index import Index
from knnd.errors import InvalidInputError
from knnd.learning.outliers import LocalDensities
from tests.cluster.hosts import Hosts, sharded

POINTS = np.random.default_rng(0).integers(30, size=(900, 2)).astype(float)
IDS = np.random.default_rng(1).permutation(900) * 3
ODD = {"label": 1}


@pytest.fixture(params=[1, 3], ids=["local", "sharded"])
def db(request, tmp_path):
    with sharded(tmp_path, Hosts()) as database:
        client = LocalClient(database)
        client.create("points", 2, shards=request.param)
        for rows in np.array_split(np.arange(900), [800, 890]):
            client.write("points", POINTS[rows], ids=IDS[rows], labels=rows % 2)
        yield client


def close_pairs(rows, radius):
    distances = cdist(POINTS[rows], POINTS[rows])
    first, second = np.nonzero((distances <= radius) & (IDS[rows, None] < IDS[rows]))
    return sorted(zip(IDS[rows][first], distances[first, second], IDS[rows][second], strict=True))


def listed(pages):
    return [pair for page in pages for pair in zip(page["first"], page["distances"], page["second"], strict=True)]


@pytest.mark.parametrize("where", [None, ODD])
def test_deleted_and_filtered_points_do_not_count(db, where):
    radii = np.arange(900) % 40
    for rows in (np.arange(900), np.arange(50, 900)):
        db.delete("points", IDS[: rows[0]])
        rows = rows[rows % 2 == 1] if where else rows
        expected = (cdist(POINTS, POINTS[rows]) <= radii[:, None]).sum(axis=1)
        assert db.count("points", POINTS, radius=radii, filter=where)["counts"].tolist() == expected.tolist()
        assert list(map(len, db.query_batch("points", POINTS, radius=radii, filter=where)["ids"])) == expected.tolist()
        assert listed(db.pair_pages("points", 2, limit=333, filter=where)) == close_pairs(rows, 2)


def test_writes_between_pages_neither_repeat_nor_lose_a_pair(db):
    row_of, seen, gone, cursor = dict(zip(IDS, range(900), strict=True)), [], set(), None
    for step in range(100):
        page = db.pairs("points", 3, limit=401, cursor=cursor)
        seen += listed([page])
        if (cursor := page["cursor"]) is None:
            break
        gone.add(page[("first", "second")[step % 2]][-1])
        kept = [id for id in IDS[step::5] if id not in gone]
        db.write("points", POINTS[[row_of[id] for id in kept]], ids=kept)
        db.delete("points", list(gone))
    assert cursor is None
    assert seen == sorted(set(seen))
    lasting = close_pairs(np.flatnonzero(~np.isin(IDS, list(gone))), 3)
    assert [pair for pair in seen if gone.isdisjoint(pair[::2])] == lasting


@pytest.mark.filterwarnings("ignore:Duplicate values")
def test_outlier_factors_follow_writes_and_are_kept_between_them(db, monkeypatch):
    fits, fit = [], LocalDensities.fit
    monkeypatch.setattr(LocalDensities, "fit", lambda *lists: fits.append(1) or fit(*lists))
    points = np.random.default_rng(2).normal(size=(900, 2))
    points[100:130], points[200:203] = points[130], points[203]
    db.write("points", points, ids=IDS)
    for changes, start in enumerate((0, 20), 1):
        db.delete("points", IDS[:start])
        theirs = LocalOutlierFactor(novelty=True).fit(points[start:])
        result = db.outliers("points", limit=900)
        scores = dict(zip(result["ids"], result["scores"], strict=True))
        np.testing.assert_allclose([scores[id] for id in IDS[start:]], -theirs.negative_outlier_factor_)
        np.testing.assert_allclose(db.outliers("points", points)["scores"], -theirs.score_samples(points))
        assert changes <= len(fits) <= changes + 1  # Compacting the table, at any moment, costs one more.


def test_expired_points_are_gone_before_they_are_deleted(db, monkeypatch):
    db.write("points", [[500, 500], [500, 500]], ids=[-1, -2], ttl=1_000)

    def answers():
        count = db.count("points", [[500, 500]], radius=0)["counts"][0]
        return count, db.pairs("points", 0, limit=1)["first"][0] < 0, len(db.outliers("points", limit=999)["ids"])

    assert answers() == (2, True, 902)
    later = db._database.get("points").view.without_expired(time.time() + 2_000)
    monkeypatch.setattr(Index, "view", later)
    assert answers() == (0, False, 900)
    monkeypatch.undo()


def test_under_dot_a_point_is_left_out_only_if_it_was_counted():
    with knnd.open() as db:
        db.create("dot", 1, metric="dot")
        db.write("dot", [[1], [2], [3]])
        assert db.count("dot", ids=[0, 1, 2], radius=-3)["counts"].tolist() == [1, 1, 2]
        assert listed(db.pair_pages("dot", -3)) == [(0, -3, 2), (1, -6, 2)]
        with pytest.raises(InvalidInputError, match="dot"):
            db.outliers("dot")


def test_memory_does_not_grow_with_the_neighbours():
    """The lone points come first, so the rounds of `pairs` have grown by the time they meet the crowd."""
    points = np.concatenate([np.arange(10_000.0).reshape(-1, 2) * 10 + 9, np.zeros((20_000, 2))])
    with knnd.open() as db:
        db.create("crowd", 2)
        db.write("crowd", points)
        db.count("crowd", points, radius=1)
        db.pairs("crowd", 1, limit=1)
        tracemalloc.start()
        try:
            total, page = db.count("crowd", points, radius=1)["counts"].sum(), db.pairs("crowd", 1, limit=30_000)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (total, len(page["first"])) == (20_000**2 + 5_000, 30_000)
    assert peak < 40 << 20
