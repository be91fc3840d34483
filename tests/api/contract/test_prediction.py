import numpy as np
import pytest

from tests.api.answers import ids_of, ok, refused
from tests.api.wire import all_at_once


@pytest.fixture
def post(http):
    return lambda path, **body: ok(http.post(path, json=body))


def test_the_worked_example(post, six):
    answer = post(f"{six}/classify", vector=[3, 4.5], k=3)
    assert (answer["label"], ids_of(answer), answer["exact"]) == (1, [0, 1, 3], True)
    assert answer["probabilities"] == [{"label": 1, "probability": 2 / 3}, {"label": 0, "probability": 1 / 3}]
    batch = post(f"{six}/classify/batch", vectors=[[3, 4.5]], k=3, include=["probabilities"])
    matrix = {"classes": [0, 1], "probabilities": [[1 / 3, 2 / 3]]}
    assert batch == {"labels": [1], "confidence": [2 / 3], **matrix, "exact": True}


@pytest.mark.parametrize("labels", [["zebra", "ant"], ["ant", "zebra"]])
def test_a_tied_vote_goes_to_the_nearest(post, fill, labels):
    index = fill([[-3], [1], [-2], [4]], labels=[labels[1], labels[0], labels[1], labels[0]])
    for k in (2, 4):
        assert post(f"{index}/classify", vector=[0], k=k)["label"] == labels[0]
        assert post(f"{index}/classify/batch", vectors=[[0]], k=k)["labels"] == labels[:1]


def test_only_neighbors_at_distance_zero_count(post, fill):
    index = fill([[5], [5], [6]], labels=[10, 20, 900], weights="distance")
    assert post(f"{index}/regress", vector=[5])["value"] == 15
    assert post(f"{index}/regress/batch", vectors=[[5]], weights="uniform")["values"] == [310]
    assert [each["probability"] for each in post(f"{index}/classify", vector=[5])["probabilities"]] == [0.5, 0.5]


def test_which_labels_are_one_class(post, fill):
    labels = [True, "1", 2**53, 2**53 + 1, 1, 1.0]
    index = fill([[n] for n in range(6)], labels=labels, k=6)
    answer = post(f"{index}/classify/batch", vectors=[[0]], include=["probabilities"])
    assert [type(label) for label in answer["classes"]] == [bool, int, int, int, str]
    assert (answer["confidence"], answer["probabilities"]) == ([2 / 6], [[1 / 6, 2 / 6, 1 / 6, 1 / 6, 1 / 6]])
    assert len(post(f"{index}/classify", vector=[0])["probabilities"]) == 5


def test_no_neighbor_in_reach(post, six):
    both = {"vectors": [[99, 99], [2, 3]], "radius": 1}
    answer = post(f"{six}/classify/batch", **both, include=["probabilities"])
    assert (answer["labels"], answer["confidence"], answer["probabilities"]) == ([None, 1], [None, 1], [[0, 0], [0, 1]])
    assert post(f"{six}/regress/batch", **both, target="year")["values"] == [None, 2020]
    assert post(f"{six}/regress/batch", **both, target=["year", "label"])["values"] == [None, [2020, 1]]
    assert post(f"{six}/regress", vector=[99, 99], radius=1, target=["year"])["value"] is None
    assert post(f"{six}/classify", vector=[0, 0], filter={"year": 0})["label"] is None
    assert post(f"{six}/classify/batch", vectors=[])["labels"] == []
    assert post(f"{six}/regress/batch", vectors=[])["values"] == []


def test_a_radius_alone_counts_every_point(post, six):
    assert post(f"{six}/regress", vector=[0, 0], radius=99, target="year")["value"] == 2022.5
    assert post(f"{six}/regress", id=0, radius=99, target=["year", "label"])["value"] == [2023, 0.6]


def test_points_without_the_target_are_no_candidates(http, post, fill):
    prices = [None, [1], "dear", True, 1e308, 1e308]
    index = fill([[n] for n in range(6)], metadata=[{"shop": {"price": price}} for price in prices])
    assert post(f"{index}/classify", vector=[0], k=1, target="shop.price")["label"] == "dear"
    assert post(f"{index}/regress", vector=[0], target="shop.price")["value"] == 1e308
    for path, body in [("classify", {"vector": [0]}), ("regress/batch", {"ids": [0]}), ("evaluate", {})]:
        assert refused(http.post(f"{index}/{path}", json=body), mentions='"label"') == "no_target"


def test_distance_weights_are_refused_under_dot(http, post, fill):
    index = fill([[1, 2], [2, 1]], labels=["a", "b"], metric="dot")
    refused(http.post(f"{index}/classify", json={"vector": [1, 1], "weights": "distance"}), mentions="dot")
    refused(http.post(f"{index}/evaluate", json={"weights": ["distance"]}), mentions="dot")
    refused(http.post(f"{index}/evaluate", json={"scale": ["standard"]}), mentions="dot")
    assert post(f"{index}/evaluate")["results"] == [{"k": 1, "weights": "uniform", "scale": "none", "score": 0}]


def test_requests_that_arrive_together(server, post, fill):
    rng = np.random.default_rng(0)
    index = fill(rng.random((50, 2)), labels=rng.integers(0, 4, 50).tolist())
    bodies = [{"vector": vector, "k": 4} for vector in rng.random((12, 2)).tolist()]
    for path in (f"{index}/classify", f"{index}/regress"):
        expected = [post(path, **body) for body in bodies]
        assert list(map(ok, all_at_once(server, path, bodies))) == expected


def test_evaluate_and_apply(http, post, fill):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 80)
    index = fill(np.c_[labels + rng.normal(0, 0.05, 80), rng.random(80) * 1e4], labels=labels.tolist())
    answer = post(f"{index}/evaluate")
    assert (answer["task"], answer["method"], answer["evaluated"]) == ("classify", "leave-one-out", 80)
    assert len(answer["results"]) == 30 * 2 * 3
    assert answer["best"] == {"k": 1, "weights": "uniform", "scale": "standard", "score": 1}
    assert answer["confusion"] == {"labels": [0, 1], "matrix": np.diag(np.bincount(labels)).tolist()}
    assert ok(http.get(index))["scale"] == "none"
    assert post(f"{index}/evaluate", k=[3], weights=["distance"], folds=4, apply=True)["applied"]
    described = ok(http.get(index))
    assert (described["k"], described["weights"], described["scale"]) == (3, "distance", "standard")


def test_a_hopeless_score_is_still_a_number(post, fill):
    index = fill([[0], [1]], labels=[1e160, -1e160])
    assert post(f"{index}/evaluate", task="regress", k=[1], vectors=[[0], [1]], labels=[0, 1])["best"]["score"] < -1e200


def test_twins_samples_and_filters(post, fill):
    index = fill([[0.0], [-0.0], [1], [2], [2], [2], [3], [4]], labels=[0.5, 1, 1, 2, 2, 2, 3, 3])
    answer = post(f"{index}/evaluate")
    assert (answer["task"], answer["duplicates"], answer["confusion"]) == ("regress", 5, None)
    assert post(f"{index}/evaluate", folds=2)["duplicates"] == 5
    assert post(f"{index}/evaluate", vectors=[[1], [9]], labels=[1, 3])["duplicates"] == 1
    filtered = post(f"{index}/evaluate", filter={"label": {"$gte": 1}})
    assert (filtered["task"], filtered["evaluated"], filtered["duplicates"]) == ("classify", 7, 3)
    for method in ({}, {"folds": 2}):
        sampled = post(f"{index}/evaluate", sample=5, seed=1, **method)
        assert sampled["evaluated"] == 5
        assert sampled == post(f"{index}/evaluate", sample=5, seed=1, **method)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"k": []}, "k"),
        ({"folds": 7}, "at least 7"),
        ({"filter": {"year": 2020}}, "at least 2"),
        ({"vectors": [[1, 2]]}, "1 vectors and 0 labels"),
        ({"vectors": [], "labels": []}, "at least 1"),
        ({"vectors": [[1, 2]], "labels": [None]}, "labels[0]"),
        ({"vectors": [[1, 2]], "labels": [10**30]}, "labels[0]"),
        ({"vectors": [[1, 2]], "labels": [1], "folds": 2}, "not both"),
        ({"vectors": [[1, 2]] * 2, "labels": [1, "a"], "task": "regress"}, "labels[1]"),
        ({"scale": [[1.0]]}, "2 dimensions"),
        ({"scale": [[1e-300, 1e-300]]}, "scale"),
    ],
)
def test_evaluations_that_cannot_run(http, six, body, cause):
    refused(http.post(f"{six}/evaluate", json=body), mentions=cause)
