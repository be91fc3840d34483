import numpy as np
import pytest

from tests.api.answers import distances_of, ids_of, ok, refused


def test_create_describe_list_and_drop(http, new_name, index_defaults):
    name = new_name()
    created = ok(http.post("/indexes", json={"name": name, "dimension": 3, "metric": None, **index_defaults}), 201)
    defaults = {"metric": "euclidean", "algorithm": "auto", "recall": 1, "dtype": "float64", "scale": "none", "k": 5}
    assert created.items() >= {"name": name, "dimension": 3, "count": 0, "weights": "uniform", **defaults}.items()
    assert created["plan"].keys() == {"algorithm", "reason", "measured_recall"}
    assert ok(http.get(f"/indexes/{name}"))["dimension"] == 3
    assert name in [index["name"] for index in ok(http.get("/indexes"))["indexes"]]
    refused(http.post("/indexes", json={"name": name, "dimension": 2}), 409, name)
    ok(http.delete(f"/indexes/{name}"), 204)
    refused(http.get(f"/indexes/{name}"), 404, name)
    refused(http.delete(f"/indexes/{name}"), 404)
    refused(http.post(f"/indexes/{name}/query", json={"vector": [1, 2, 3]}), 404)


def test_names_are_case_sensitive(http, create_index):
    refused(http.get(create_index().replace("test", "TEST")), 404)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"name": "../up"}, "name"),
        ({"name": "x" * 65}, "name"),
        ({"name": "line\n"}, "name"),
        ({"dimension": 0}, "dimension"),
        ({"dimension": 65_537}, "dimension"),
        ({"dimension": "2"}, "dimension"),
        ({"dimension": None}, "dimension"),
        ({"metric": "hamming"}, "haversine"),
        ({"metric": "minkowski", "p": 0.5}, "p: "),
        ({"metric": "dot", "algorithm": "kd_tree"}, "brute"),
        ({"algorithm": "hnsw", "recall": 1}, "recall"),
        ({"metric": "haversine", "dimension": 3}, "haversine"),
        ({"scale": "standard"}, "empty"),
        ({"scale": [1]}, "scale"),
        ({"scale": [1, 0]}, "scale[1]"),
        ({"metrc": "cosine"}, "did you mean metric"),
    ],
)
def test_a_failed_create_names_the_cause_and_leaves_the_name_free(http, new_name, index_defaults, settings, cause):
    good = {"name": new_name(), "dimension": 2, **index_defaults}
    refused(http.post("/indexes", json=good | settings), 422, cause)
    ok(http.post("/indexes", json=good), 201)


@pytest.mark.parametrize("field", ["name", "dimension", "metric", "p", "dtype", "shards"])
def test_fixed_settings_cannot_change(http, create_index, field):
    refused(http.patch(create_index(), json={field: 3}), 422, field)


def test_queries_work_while_the_algorithm_changes(http, server, fill):
    index = fill(np.random.default_rng(0).random((3_000, 2)), algorithm="kd_tree")
    before = ok(http.post(f"{index}/query", json={"vector": [0.5, 0.5]}))
    assert ok(http.patch(index, json={"algorithm": "ball_tree", "k": 3}))["k"] == 3
    assert ok(http.post(f"{index}/query", json={"vector": [0.5, 0.5]})) == before
    server.wait_until_built(index.removeprefix("/indexes/"))
    assert ok(http.get(index))["plan"]["algorithm"] == "ball_tree"
    assert ok(http.post(f"{index}/query", json={"vector": [0.5, 0.5]})) == before


def test_a_fitted_scale_takes_effect_at_once_and_stays_frozen(http, fill):
    index = fill([[0, 0, 0.1], [100, 0, 0.1], [30, 1, 0.1]])
    assert ok(http.patch(index, json={"scale": "standard"}))["divisors"][2] == 1
    assert ok(http.patch(index, json={"scale": "minmax"}))["divisors"] == [100, 1, 1]
    answer = ok(http.post(f"{index}/query", json={"vector": [30, 0, 0.1], "include": ["vector"]}))
    assert ids_of(answer) == [0, 1, 2]
    assert distances_of(answer) == pytest.approx([0.3, 0.7, 1])
    assert answer["neighbors"][1]["vector"] == [100, 0, 0.1]
    ok(http.post(f"{index}/vectors", json={"vectors": [[500, 9, 3]]}))
    assert ok(http.get(index))["divisors"] == [100, 1, 1]


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 1e-19), ("float64", 1e-150)])
def test_tiny_values_can_be_scaled(http, fill, dtype, unit):
    vectors = [[0], [4 * unit], [unit]]
    fitted, given = fill(vectors, dtype=dtype), fill(vectors, dtype=dtype, scale=[4 * unit])
    ok(http.patch(fitted, json={"scale": "minmax"}))
    for index in (fitted, given):
        assert distances_of(ok(http.post(f"{index}/query", json={"vector": [0]}))) == pytest.approx([0, 0.25, 1])


def test_a_delete_with_a_body_or_a_stray_slash_drops_nothing(http, six):
    refused(http.request("DELETE", six, json={"ids": [1]}), 422, "ids")
    refused(http.delete(f"{six}?id=1"), 422, "id")
    refused(http.delete(f"{six}/"), 404)
    refused(http.delete(f"{six}/vectors/"), 404)
    assert ok(http.get(six))["count"] == 6


def test_a_snapshot_restores_points_settings_and_tie_order(http, fill, new_name, contents):
    index = fill([[1, 1]] * 3, ids=["c", "a", "b"], labels=["x", 2, None], k=2)
    ok(http.post(f"{index}/snapshot"))
    file = http.get(f"{index}/snapshot").raise_for_status().content
    copy = f"/indexes/{new_name()}"
    restored = ok(http.put(f"{copy}/snapshot", content=file), 201)
    assert (restored["name"], restored["k"], restored["count"]) == (copy.removeprefix("/indexes/"), 2, 3)
    assert contents(copy) == contents(index)
    assert ids_of(ok(http.post(f"{copy}/query", json={"vector": [0, 0]}))) == ["c", "a", "b"]

    ok(http.delete(f"{copy}/vectors/a"), 204)
    refused(http.put(f"{copy}/snapshot", content=file), 409)
    for bad in (file[:-9], b"not a snapshot", b""):
        refused(http.put(f"{copy}/snapshot?replace=true", content=bad))
    assert contents(copy)["ids"] == ["b", "c"]
    ok(http.put(f"{copy}/snapshot?replace=true", content=file), 201)
    assert contents(copy) == contents(index)
    refused(http.put("/indexes/.hidden/snapshot", content=file), 422, "name")


def test_a_snapshot_of_many_megabytes_survives_the_round_trip(http, fill, new_name, contents):
    index, copy = fill(np.random.default_rng(0).random((8_000, 40))), f"/indexes/{new_name()}"
    ok(http.put(f"{copy}/snapshot", content=http.get(f"{index}/snapshot").content), 201)
    assert contents(copy) == contents(index)


@pytest.mark.parametrize(("algorithm", "keys"), [("kd_tree", {"axis", "value"}), ("ball_tree", {"centre", "radius"})])
def test_the_tree_is_shown_to_a_depth(http, server, fill, algorithm, keys):
    index = fill(np.random.default_rng(0).random((3_000, 2)), algorithm=algorithm)
    server.wait_until_built(index.removeprefix("/indexes/"))
    root = ok(http.get(f"{index}/tree?depth=1"))["root"]
    assert root.keys() == {"size", "children", *keys}
    assert sum(child["size"] for child in root["children"]) == root["size"] > 0
    assert [child["children"] for child in root["children"]] == [[], []]
    for query in ("depth=-1", "depth=deep", "depth=1&depth=2", "dept=1"):
        refused(http.get(f"{index}/tree?{query}"), 422, "depth")
