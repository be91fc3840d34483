"""Counts, pairs, outliers and a radius for each query."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

from knnd.errors import InvalidInputError, NotFoundError
from tests.scenarios.brute_force import QUERIES, VECTORS, YEARS, nearest

RECENT, IS_RECENT = {"year": {"$gte": 2003}}, YEARS >= 2003
RADII = [0.5, np.inf, -1, 1.5]


def listed(pages):
    return [pair for page in pages for pair in zip(page["first"].tolist(), page["second"].tolist(), strict=True)]


def close_pairs(radius, among=True):
    distances = cdist(VECTORS, VECTORS)
    first, second = np.nonzero(np.triu((distances <= radius) & among & np.reshape(among, (-1, 1)), 1))
    return sorted(zip(first.tolist(), second.tolist(), strict=True), key=lambda pair: (pair[0], distances[pair]))


def test_each_query_has_its_own_radius(door, shop):
    for k in (None, 3):
        found = door.query_batch(shop, QUERIES, radius=RADII, k=k)["ids"]
        expected = [nearest(query, k, radius)[0].tolist() for query, radius in zip(QUERIES, RADII, strict=True)]
        assert [row.tolist() for row in found] == expected
    assert door.classify_batch(shop, QUERIES, radius=np.array(RADII))["labels"][2] is None
    assert len(door.query(shop, QUERIES[0], radius=np.inf)["neighbors"]) == len(VECTORS)


def test_counts(door, shop):
    within = cdist(QUERIES, VECTORS) <= np.array(RADII)[:, None]
    assert door.count(shop, QUERIES, radius=RADII)["counts"].tolist() == within.sum(axis=1).tolist()
    assert door.count(shop, QUERIES, radius=np.inf, filter=RECENT)["counts"].tolist() == [IS_RECENT.sum()] * 4
    assert door.count(shop, QUERIES, radius=9, filter={"year": 0})["counts"].tolist() == [0] * 4
    others = (cdist(VECTORS, VECTORS) <= 1) & ~np.eye(60, dtype=bool) & IS_RECENT
    assert door.count(shop, ids=range(60), radius=1, filter=RECENT)["counts"].tolist() == others.sum(axis=1).tolist()
    assert door.count(shop, ids=[1, 2], radius=[-1, 0])["counts"].tolist() == [0, 0]
    with pytest.raises(NotFoundError):
        door.count(shop, ids=[60], radius=1)


def test_pairs_come_once_in_pages_of_any_size(door, shop):
    page = door.pairs(shop, 1.0)
    assert (listed([page]), page["cursor"]) == (close_pairs(1.0), None)
    np.testing.assert_allclose(page["distances"], cdist(VECTORS, VECTORS)[page["first"], page["second"]])
    assert door.pairs(shop, 1.0, limit=len(page["first"]))["cursor"] is None
    assert listed(door.pair_pages(shop, 1.0, limit=7, filter=RECENT)) == close_pairs(1.0, IS_RECENT)
    assert listed(door.pair_pages(shop, np.inf, limit=500)) == close_pairs(np.inf)
    assert listed(door.pair_pages(shop, 0)) == listed(door.pair_pages(shop, 9, filter={"year": 0})) == []


def test_duplicates_with_text_ids_pair_up_in_id_order(door):
    door.create("twins", 2)
    door.write("twins", [[1, 1], [2, 2], [1, 1], [1, 1]], ids=["é", "b", "z", "a"])
    assert listed(door.pair_pages("twins", 0, limit=1)) == [("a", "z"), ("a", "é"), ("z", "é")]
    assert door.outliers("twins", k=1, limit=1)["ids"].tolist() == ["b"]


@pytest.mark.parametrize(("k", "where", "among"), [(None, None, slice(None)), (5, RECENT, IS_RECENT)])
def test_outlier_factors_are_scikit_learns(door, shop, k, where, among):
    theirs = LocalOutlierFactor(k or 20, novelty=True).fit(VECTORS[among])
    order = np.argsort(theirs.negative_outlier_factor_)[:8]
    result = door.outliers(shop, k=k, filter=where, limit=8)
    assert result["ids"].tolist() == np.arange(60)[among][order].tolist()
    np.testing.assert_allclose(result["scores"], -theirs.negative_outlier_factor_[order])
    np.testing.assert_allclose(
        door.outliers(shop, QUERIES, k=k, filter=where)["scores"], -theirs.score_samples(QUERIES)
    )


def test_an_empty_index_has_no_counts_pairs_or_outliers(door):
    door.create("empty", 3)
    assert door.count("empty", QUERIES, radius=1)["counts"].tolist() == [0] * 4
    assert listed(door.pair_pages("empty", 1)) == door.outliers("empty")["ids"].tolist() == []
    with pytest.raises(InvalidInputError, match="at least 2 points"):
        door.outliers("empty", QUERIES)


def test_bad_requests_name_their_cause(door, shop):
    for cause, call in {
        "radius": lambda: door.count(shop, QUERIES),
        "each of the 4 queries": lambda: door.count(shop, QUERIES, radius=[1, 2]),
        "a number": lambda: door.query_batch(shop, QUERIES, radius="1"),
        "radius: Input should be a valid number": lambda: door.count(shop, QUERIES, radius=True),
        r"radius\[1\]": lambda: door.count(shop, QUERIES, radius=[1, np.nan, 1, 1]),
        "cursor": lambda: door.pairs(shop, 1, cursor="WzEsMl0="),
        "either limit or vectors": lambda: door.outliers(shop, QUERIES, limit=3),
        "3 dimensions": lambda: door.outliers(shop, [[1, 2]]),
    }.items():
        with pytest.raises(InvalidInputError, match=cause):
            call()


def test_records_stand_for_vectors(door):
    door.create("sites", 3, features=["x", "y", "z"])
    door.write("sites", VECTORS)
    records = [{"z": z, "y": y, "x": x} for x, y, z in QUERIES.tolist()]
    counts = door.count("sites", QUERIES, radius=RADII)["counts"].tolist()
    assert door.count("sites", records=records, radius=RADII)["counts"].tolist() == counts
    assert door.outliers("sites", records)["scores"].tolist() == door.outliers("sites", QUERIES)["scores"].tolist()
