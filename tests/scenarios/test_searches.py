"""Searches, predictions and evaluation through every door, against a brute force."""

import numpy as np
import pytest

from tests.api.answers import distances_of, ids_of
from tests.scenarios.brute_force import (
    LABELS,
    METADATA,
    PRICES,
    QUERIES,
    VECTORS,
    YEARS,
    all_but,
    nearest,
    vote,
    weights_of,
)

# A search's options, and the same for `nearest`.
REACHES = [
    ({}, {"k": 10}),
    ({"k": 100, "exact": True}, {}),
    ({"radius": 1}, {"radius": 1}),
    ({"radius": 1.0, "k": 3.0}, {"radius": 1, "k": 3}),
    ({"k": np.int32(4), "filter": {"year": {"$gte": np.int64(2005)}}}, {"k": 4, "among": YEARS >= 2005}),
    ({"filter": {"year": 1}}, {"among": False}),
]


def test_searches_find_the_nearest(door, shop):
    for options, reach in REACHES:
        batch = door.query_batch(shop, QUERIES, include=["vector", "metadata", "label"], **options)
        for position, query in enumerate(QUERIES):
            rows, distances = nearest(query, **reach)
            single = door.query(shop, query, **options)
            assert single["exact"] is batch["exact"] is True
            assert ids_of(single) == batch["ids"][position].tolist() == rows.tolist()
            assert distances_of(single) == pytest.approx(distances)
            assert batch["distances"][position] == pytest.approx(distances)
            assert batch["vectors"][position].tolist() == VECTORS[rows].tolist()
            assert batch["labels"][position].tolist() == LABELS[rows].tolist()
            assert [each["price"] for each in batch["metadata"][position]] == PRICES[rows].tolist()


def test_a_stored_point_is_left_out_of_its_own_answer(door, shop):
    rows = nearest(VECTORS[4], 3, among=all_but(4))[0]
    neighbors = door.query(shop, id=np.int64(4), k=3, include=("vector", "metadata"))["neighbors"]
    assert [each["vector"] for each in neighbors] == VECTORS[rows].tolist()
    assert [each["metadata"] for each in neighbors] == [METADATA[row] | {"label": LABELS[row]} for row in rows]
    assert door.query_batch(shop, ids=np.array([4, 4]), k=3)["ids"].tolist() == [rows.tolist()] * 2


def test_cosine_over_float32_with_string_ids(door):
    stored = VECTORS.astype(np.float32)
    door.create("texts", 3, metric="cosine")
    door.write("texts", stored, ids=[f"t{row}" for row in range(60)])
    distances = 1 - VECTORS @ QUERIES[0] / np.linalg.norm(VECTORS, axis=1) / np.linalg.norm(QUERIES[0])
    rows = distances.argsort()[:3]
    batch = door.query_batch("texts", QUERIES, k=3, include=["vector"])
    assert batch["ids"][0].tolist() == [f"t{row}" for row in rows]
    assert batch["distances"][0] == pytest.approx(distances[rows], abs=1e-6)
    [first] = door.query("texts", QUERIES[0].astype(np.float32), k=1, include=["vector"])["neighbors"]
    assert (np.float32(first["vector"]) == stored[rows[0]]).all()
    assert (door.get("texts", "t0")["vector"].astype(np.float32) == stored[0]).all()


def test_a_long_answer_is_like_a_short_one(door):
    vectors = np.random.default_rng(0).normal(size=(1_200, 3))
    door.create("long", 3)
    door.write("long", vectors, metadata=[{"row": row} for row in range(1_200)])
    neighbors = door.query("long", QUERIES[0], radius=99, include=["vector", "metadata"])["neighbors"]
    assert [each["metadata"]["row"] for each in neighbors] == nearest(QUERIES[0], vectors=vectors)[0].tolist()


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_predictions_follow_the_neighbours(door, shop, weights):
    options = {"k": 4, "weights": weights}
    votes = door.classify_batch(shop, QUERIES, include=["probabilities"], **options)
    means = door.regress_batch(shop, QUERIES, target=["price", "year"], **options)["values"]
    assert votes["classes"].tolist() == ["blue", "green", "red"]
    assert door.regress_batch(shop, QUERIES, target="price", **options)["values"] == pytest.approx(means[:, 0])
    for position, query in enumerate(QUERIES):
        rows, distances = nearest(query, 4)
        winner, shares = vote(rows, distances, weights)
        single = door.classify(shop, query, **options)
        assert single["label"] == votes["labels"][position] == winner
        assert {each["label"]: each["probability"] for each in single["probabilities"]} == pytest.approx(shares)
        assert votes["confidence"][position] == pytest.approx(shares[winner])
        assert votes["probabilities"][position] == pytest.approx([shares.get(each, 0) for each in votes["classes"]])
        mean = np.average(np.c_[PRICES, YEARS][rows], 0, weights_of(distances, weights))
        assert means[position] == pytest.approx(mean)
        assert door.regress(shop, query, target="price", **options)["value"] == pytest.approx(mean[0])
        assert door.regress(shop, query, target=("price", "year"), **options)["value"] == pytest.approx(mean)


@pytest.mark.parametrize("labels", [[1, 2], [True, False], [0.5, 1.5], ["a", 1]])
def test_labels_keep_their_type(door, labels):
    door.create("t", 1)
    door.write("t", [[0], [1]], labels=labels)
    assert repr(door.classify_batch("t", [[0], [1]], k=1)["labels"].tolist()) == repr(labels)
    assert repr(door.classify("t", [1], k=1)["label"]) == repr(labels[1])


def test_a_query_with_no_neighbour_in_reach_has_no_prediction(door, shop):
    queries = [VECTORS[0], [99, 99, 99]]
    assert door.classify(shop, queries[1], radius=1e-9)["label"] is None
    assert door.regress(shop, queries[1], radius=1e-9, target="price")["value"] is None
    votes = door.classify_batch(shop, queries, radius=1e-9, include=["probabilities"])
    assert votes["labels"].tolist() == [LABELS[0], None]
    means = door.regress_batch(shop, queries, radius=1e-9, target=["price", "year"])["values"]
    np.testing.assert_allclose(means, [[PRICES[0], YEARS[0]], [np.nan, np.nan]])


@pytest.mark.parametrize("nothing", [{"vectors": []}, {"vectors": np.empty((0, 3))}, {"ids": []}])
def test_an_empty_batch_has_an_empty_answer(door, shop, nothing):
    for reach in ({"k": 3}, {"radius": 1}):
        assert len(door.query_batch(shop, include=["vector", "metadata", "label"], **nothing, **reach)["ids"]) == 0
        assert len(door.classify_batch(shop, include=["probabilities"], **nothing, **reach)["labels"]) == 0
        assert len(door.regress_batch(shop, target=["price", "year"], **nothing, **reach)["values"]) == 0


def test_an_empty_index_has_no_neighbours(door):
    door.create("empty", 3)
    for reach in ({"k": 3}, {"radius": 1}):
        assert door.query("empty", QUERIES[0], include=["vector"], **reach) == {"neighbors": [], "exact": True}
        found = door.query_batch("empty", QUERIES, include=["vector", "metadata", "label"], **reach)
        assert [len(row) for row in found["ids"]] == [0] * len(QUERIES)


def test_evaluation_leaves_one_out(door, shop):
    def accuracy(k):
        return np.mean([vote(*nearest(VECTORS[row], k, among=all_but(row)))[0] == LABELS[row] for row in range(60)])

    result = door.evaluate(shop, k=range(1, 5), weights=["uniform"], scale=["none"], apply=True)
    assert {each["k"]: each["score"] for each in result["results"]} == pytest.approx(
        {k: accuracy(k) for k in range(1, 5)}
    )
    assert door.describe(shop)["k"] == result["best"]["k"]
    assert door.evaluate(shop, target="price", folds=3, k=[2])["task"] == "regress"


def test_evaluation_scores_a_held_out_set(door, shop):
    labels = [*(LABELS[nearest(query, 1)[0][0]] for query in QUERIES[:3]), "unheard of"]
    result = door.evaluate(shop, vectors=QUERIES, labels=np.array(labels), k=[1], scale=["none"])
    assert (result["method"], result["best"]["score"]) == ("held-out", 0.75)
