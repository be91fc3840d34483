import numpy as np
import pytest

from knnd.model.packed import pack, unpack
from tests.api.answers import distances_of, ids_of, nearest, ok, refused
from tests.api.wire import all_at_once

THIRTEEN = [
    *([6.27, 5.5], [1.24, -2.86], [17.05, -12.79], [-6.88, -5.4], [-2.96, -0.5], [7.75, -22.68], [10.8, -5.03]),
    *([-4.6, -10.55], [-4.96, 12.61], [1.75, 12.26], [15.31, -13.16], [7.83, 15.7], [14.63, -0.35]),
]


@pytest.fixture
def query(http):
    return lambda index, **body: ok(http.post(f"{index}/query", json=body))


@pytest.fixture
def batch(http):
    return lambda index, **body: ok(http.post(f"{index}/query/batch", json=body))


def test_the_shape_of_an_answer(query, six):
    nearest_two = [{"id": 0, "distance": 3.25**0.5, "label": 1}, {"id": 1, "distance": 4.25**0.5, "label": 1}]
    assert query(six, vector=[3, 4.5], k=2, radius=None, filter=None) == {"neighbors": nearest_two, "exact": True}
    assert query(six, vector=pack(np.array([3, 4.5])), k=2.0)["neighbors"] == nearest_two
    full = nearest_two[0] | {"vector": [2, 3], "metadata": {"year": 2020, "label": 1}}
    assert query(six, vector=[3, 4.5], k=1, include=["vector", "metadata"])["neighbors"] == [full]


@pytest.mark.parametrize(
    ("points", "vector", "ids", "distances"),
    [
        ([[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]], [3, 4.5], [0, 1, 3], [1.802776, 2.061553, 2.692582]),
        (THIRTEEN, [3, 4.5], [0], [3.419488]),
        (THIRTEEN, [-1, -5], [1, 4, 3], [3.097935, 4.908319, 5.893590]),
        ([[1, 4], [5, 8], [4, 2], [7, 9], [10, 11]], [10, 1], [2], [6.082763]),
    ],
)
def test_worked_examples(query, fill, points, vector, ids, distances):
    answer = query(fill(points), vector=vector, k=len(ids))
    assert ids_of(answer) == ids
    assert distances_of(answer) == pytest.approx(distances, abs=1e-6)


def test_answers_are_never_padded(query, batch, create_index, fill):
    empty, three = create_index(), fill([[0, 0], [1, 1], [2, 2]])
    assert query(empty, vector=[0, 0], include=["vector", "metadata"])["neighbors"] == []
    assert batch(empty, vectors=[[0, 0], [1, 1]], include=["label"])["labels"] == [[], []]
    assert ids_of(query(three, vector=[0, 0])) == [0, 1, 2]
    assert batch(three, vectors=[]) == {"ids": [], "distances": [], "exact": True}


def test_radius_is_inclusive_and_unlimited_without_k(query, fill):
    index = fill([[i, 0] for i in range(2_000)])
    for radius in (30, 62, 63, 64, 1_500):
        assert ids_of(query(index, vector=[0, 0], radius=radius)) == list(range(radius + 1))
    assert ids_of(query(index, vector=[0, 0], radius=30, k=2)) == [0, 1]
    assert ids_of(query(index, vector=[0, 1], radius=0.5)) == []


def test_a_stored_point_is_left_out_of_its_own_answer_but_its_twin_is_not(http, query, batch, fill):
    index = fill([[0, 0], [0, 0], [3, 4]], ids=["a", "b", "c"])
    assert ids_of(query(index, id="b", k=1)) == ["a"]
    assert batch(index, ids=["a", "c"]) == {
        "ids": [["b", "c"], ["a", "b"]],
        "distances": [[0, 5], [5, 5]],
        "exact": True,
    }
    refused(http.post(f"{index}/query/batch", json={"ids": ["a", "z"]}), 404, "'z'")
    refused(http.post(f"{index}/query", json={"id": 1}), 422, "string")


def test_only_matching_points_are_candidates(query, six):
    assert ids_of(query(six, vector=[3, 4.5], filter={"label": 0})) == [3, 2]
    assert ids_of(query(six, id=0, k=1, filter={"year": {"$gte": 2022}})) == [3]


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree"])
def test_ties_go_to_the_oldest(http, server, batch, fill, algorithm):
    grid = np.array([[x, y] for x in range(16) for y in range(16)], float)
    index, centre = fill(grid, algorithm=algorithm), np.array([[7.5, 7.5]])
    server.wait_until_built(index.removeprefix("/indexes/"))
    order = nearest(grid, centre, 20)[0][0].tolist()
    for k in range(1, 21):
        assert batch(index, vectors=centre.tolist(), k=k)["ids"] == [order[:k]]
    ok(http.post(f"{index}/vectors", json={"ids": order[:1], "labels": ["changed"]}))
    assert batch(index, vectors=centre.tolist(), k=4)["ids"] == [order[1:4] + order[:1]]


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1.7e9)])
@pytest.mark.parametrize("dimension", [1, 128])
def test_large_offsets_do_not_cancel(batch, fill, dtype, offset, dimension):
    padding = [0] * (dimension - 1)
    index = fill([[offset + x, *padding] for x in (0.75, 0.25, 0.5)], dtype=dtype)
    for copies in (1, 64):
        answer = batch(index, vectors=[[offset, *padding]] * copies)
        assert (answer["ids"], answer["distances"]) == ([[1, 2, 0]] * copies, [[0.25, 0.5, 0.75]] * copies)


def test_cosine(http, query, fill):
    index = fill([[0.1, 0.7], [-0.7, 0.1]], metric="cosine")
    assert distances_of(query(index, vector=[0.1, 0.7])) == [0, pytest.approx(1)]
    refused(http.post(f"{index}/query", json={"vector": [0, 0]}), 422, "vector is a zero vector")
    refused(http.post(f"{index}/vectors", json={"vectors": [[0, 0]]}), 422, "zero vector")


def test_haversine(http, query, fill):
    index = fill([[-8, -170], [0, 179.9], [0, 170]], metric="haversine")
    assert distances_of(query(index, vector=[8, 10]))[-1] == pytest.approx(20_015_114, abs=1)
    assert ids_of(query(index, vector=[0, -179.9], k=1)) == [1]
    refused(http.post(f"{index}/query", json={"vector": [-122.3, 47.6]}), 422, "latitude")


@pytest.fixture
def cloud(fill):
    points = np.random.default_rng(0).normal(size=(2_000, 3))
    ids = np.array([f'p{i},"[' for i in range(len(points))])
    metadata = [{"label": [i % 3, "],["], "n": i} for i in range(len(points))]
    return fill(points, ids=ids.tolist(), metadata=metadata), points, ids, np.array(metadata)


@pytest.mark.parametrize(("count", "search"), [(3, {"k": 4}), (900, {"k": 40}), (900, {"radius": 0.6})])
def test_batches_equal_a_brute_force_in_both_forms(batch, cloud, count, search):
    index, points, ids, metadata = cloud
    queries = 1.5 * np.random.default_rng(1).normal(size=(count, 3))
    queries[[0, -1]] = 50  # Nothing is within the radius of these.
    rows, distances = nearest(points, queries, search.get("k"))
    kept = distances <= search.get("radius", np.inf)
    request = search | {"include": ["vector", "metadata", "label"]}

    plain = batch(index, vectors=queries.tolist(), **request)
    for name, column in {"ids": ids, "vectors": points, "metadata": metadata}.items():
        assert plain[name] == [column[row[keep]].tolist() for row, keep in zip(rows, kept, strict=True)]
    assert plain["labels"] == [[item["label"] for item in row] for row in plain["metadata"]]
    assert np.allclose(np.concatenate(plain["distances"]), distances[kept], rtol=1e-14)

    flat = batch(index, vectors=pack(queries), packed=True, **request)
    assert np.array_equal(unpack(flat["counts"], dtypes=("int64",), axes=1), kept.sum(axis=1))
    assert np.array_equal(unpack(flat["distances"], axes=1), np.concatenate(plain["distances"]))
    assert np.array_equal(unpack(flat["vectors"]), points[rows[kept]])
    for name in ("ids", "metadata", "labels"):
        assert flat[name] == [entry for row in plain[name] for entry in row]


def test_integer_ids_come_back_packed(batch, six):
    answer = batch(six, ids=pack(np.array([0, 4])), k=2, packed=True)
    assert unpack(answer["ids"], dtypes=("int64",), axes=1).tolist() == [1, 3, 5, 1]


def test_string_ids_stay_a_list_once_every_point_is_gone(http, server, batch, fill):
    index = fill([[1, 2]], ids=["a"])
    ok(http.delete(f"{index}/vectors/a"), 204)
    server.wait_until_built(index.removeprefix("/indexes/"))
    assert batch(index, vectors=[[0, 0]], packed=True)["ids"] == []


def test_a_long_single_answer_is_complete(query, cloud):
    index, points, ids, metadata = cloud
    order = nearest(points, np.zeros((1, 3)), None)[0][0]
    neighbors = query(index, vector=[0, 0, 0], k=10_000, include=["vector", "metadata"])["neighbors"]
    for name, column in {"id": ids, "vector": points, "metadata": metadata}.items():
        assert [neighbor[name] for neighbor in neighbors] == column[order].tolist()


def test_exact_can_be_forced_on_an_approximate_index(server, batch, fill):
    points, queries = np.split(np.random.default_rng(0).normal(size=(3_020, 16)), [3_000])
    index = fill(points, algorithm="hnsw", recall=0.9)
    server.wait_until_built(index.removeprefix("/indexes/"))
    truth = nearest(points, queries, 10)[0]
    forced = batch(index, vectors=queries.tolist(), exact=True)
    assert (forced["ids"], forced["exact"]) == (truth.tolist(), True)
    assert np.mean(batch(index, vectors=queries.tolist(), ef=400)["ids"] == truth) > 0.9


BAD_QUERIES = {
    b'{"vector": [NaN, 1]}': "vector[0]",
    b'{"vector": [1, 1e999]}': "vector[1]",
    b'{"vector": ["NaN", 1]}': "vector[0]",
    b'{"vector": [true, 1]}': "vector[0]",
    b'{"vector": [null, 1]}': "vector[0]",
    b'{"vector": [1%b, 1]}' % (b"0" * 400): "vector[0]",
    b'{"vector": [1, 2, 3]}': "vector has 3 values; this index has 2 dimensions",
    b'{"vector": []}': "vector has 0 values",
    b'{"vector": [1, 2], "id": 0}': "either",
    b"{}": "either",
    b'{"vector": [1, 2], "k": 0}': "k: ",
    b'{"vector": [1, 2], "k": 2.5}': "k: ",
    b'{"vector": [1, 2], "k": true}': "k: ",
    b'{"vector": [1, 2], "k": 10001}': "k: ",
    b'{"vector": [1, 2], "radius": NaN}': "radius",
    b'{"vector": [1, 2], "include": ["vectors"]}': "include[0]",
    b'{"vector": [1, 2], "raduis": 1}': "did you mean radius",
    b'{"vector": [1, 2], "filter": {"a": "\xff"}}': "UTF-8",
    b'{"vector": [1, 2], "filter": {"a": "\\ud800"}}': "JSON",
    b'{"vector": [1, 2]': "JSON",
    b"[1, 2]": "object",
    b"[" * 5_000: "JSON",
}


def test_bad_queries_are_refused_by_their_cause(http, six, subtests):
    for body, cause in BAD_QUERIES.items():
        with subtests.test(repr(body[:50])):
            refused(http.post(f"{six}/query", content=body), 422, cause)
    refused(http.post(f"{six}/query?k=3", json={"vector": [1, 2]}), 422, "unknown query parameter 'k'")


def test_bodies_are_json_however_they_are_labelled_or_sent(http, six):
    body = b'{"vector": [3, 4.5], "k": 1}'
    form = {"content-type": "application/x-www-form-urlencoded"}
    for content in (body, b"\xef\xbb\xbf" + body + b"\r\n", iter([body[:9], body[9:]]), body + b" " * 200_000):
        assert ids_of(ok(http.post(f"{six}/query", content=content, headers=form))) == [0]


def test_concurrent_queries_get_their_own_answers_and_their_own_errors(server, http, cloud):
    path, random = f"{cloud[0]}/query", np.random.default_rng(2)
    forms = [{}, {"k": 3}, {"filter": {"n": {"$lt": 99}}}, {"include": ["vector"]}, {"k": 700}, {"radius": 0.5}]
    for spoilt in (False, True):
        bodies = [{"vector": random.normal(size=3).tolist(), **form} for form in forms * 8]
        bodies += [{"id": point_id} for point_id in cloud[2][:8].tolist()]
        bodies[12]["vector"][0] = 1e300 if spoilt else 0
        alone = [http.post(path, json=body).json() for body in bodies]
        assert [response.json() for response in all_at_once(server, path, bodies)] == alone
        assert sum("detail" in answer for answer in alone) == spoilt
