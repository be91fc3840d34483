"""Every door refuses alike: with the same class, code, field, row and words."""

import numpy as np
import pytest

from knnd.errors import ConflictError, InvalidInputError, KnndError, NotFoundError

V, NAN = [1, 2, 3], float("nan")
ROWS = np.zeros((3, 3))

# A method and its arguments after the index's name; then the error's code, field and row.
BAD_INPUT = [
    ("query", {"vector": [1, 2]}, "wrong_dimension", "vector", None),
    ("query", {"vector": np.zeros(4)}, "wrong_dimension", "vector", None),
    ("query", {"vector": np.zeros(0)}, "wrong_dimension", "vector", None),
    ("query", {"vector": [1, "2", 3]}, "invalid_vector", "vector", 1),
    ("query", {"vector": np.zeros((1, 3))}, "invalid_vector", "vector", 0),
    ("query", {"vector": [1, NAN, 3]}, "invalid_input", "vector", None),
    ("query", {"vector": np.array([1, 1e200, 3])}, "invalid_vector", "vector", None),
    ("query", {}, "invalid_input", None, None),
    ("query", {"vector": V, "k": 0}, "invalid_input", "k", None),
    ("query", {"vector": V, "k": "3"}, "invalid_input", "k", None),
    ("query", {"vector": V, "k": True}, "invalid_input", "k", None),
    ("query", {"vector": V, "kk": 3}, "unknown_field", None, None),
    ("query", {"vector": V, "include": ["vector", "colour"]}, "invalid_input", "include", 1),
    ("query", {"vector": V, "filter": {"year": {"$near": 1}}}, "invalid_filter", None, None),
    ("query", {"vector": V, "filter": "year"}, "invalid_filter", "filter", None),
    ("query", {"id": "a"}, "wrong_id_kind", "id", None),
    ("query_batch", {"vectors": np.zeros((2, 4))}, "wrong_dimension", "vectors", 0),
    ("query_batch", {"vectors": [V, V, [1, NAN, 3]]}, "invalid_vector", "vectors", 2),
    ("query_batch", {"ids": [1, "a"]}, "wrong_id_kind", "ids", 1),
    ("classify", {"vector": V, "target": "absent"}, "no_target", None, None),
    ("classify_batch", {"vectors": [V], "weights": "heavy"}, "invalid_input", "weights", None),
    ("regress", {"vector": V}, "no_target", None, None),
    ("regress_batch", {"vectors": [V], "target": ["price", 3]}, "invalid_input", "target", 1),
    ("evaluate", {"k": [1, 0]}, "invalid_input", "k", 1),
    ("evaluate", {"vectors": [V, [1, NAN, 3]], "labels": ["a", "b"]}, "invalid_vector", "vectors", 1),
    ("write", {"vectors": [V, [1, 1e200, 3]]}, "invalid_vector", "vectors", 1),
    ("write", {"vectors": np.zeros((2, 2))}, "wrong_dimension", "vectors", 0),
    ("write", {"vectors": ROWS, "ids": [70, 71, 70]}, "duplicate_id", "ids", 0),
    ("write", {"vectors": ROWS, "ids": np.array([70, 71, 70])}, "duplicate_id", "ids", 0),
    ("write", {"vectors": ROWS, "ids": [70, 2**63, 72]}, "invalid_id", "ids", 1),
    ("write", {"vectors": ROWS, "labels": ["a", "b", []]}, "invalid_input", "labels", 2),
    ("write", {"vectors": ROWS, "metadata": [{}, 1, {}]}, "invalid_metadata", "metadata", 1),
    ("write", {"vectors": ROWS, "metadata": [{}, {"a": "x" * 70_000}, {}]}, "invalid_metadata", "metadata", 1),
    ("write", {"vectors": ROWS, "metadata": [{}, {"a": NAN}, {}]}, "invalid_input", "metadata", None),
    ("write", {"ids": [1, 70], "labels": ["a", "b"]}, "missing_vector", "ids", 1),
    ("get", {"id": "a"}, "wrong_id_kind", "id", None),
    ("get", {"id": ""}, "invalid_input", "id", None),
    ("get", {"id": "\ud800"}, "invalid_input", "id", None),
    ("patch", {"id": 1, "metadata": [1]}, "invalid_input", "metadata", None),
    ("list_points", {"cursor": "x"}, "invalid_cursor", "cursor", None),
    ("list_points", {"limit": 10_001}, "invalid_input", "limit", None),
    ("delete", {}, "empty_selector", None, None),
    ("delete", {"ids": [1], "filter": {}}, "empty_selector", "filter", None),
    ("configure", {"metric": "cosine"}, "unknown_field", None, None),
    ("configure", {"scale": [1, 0, 1]}, "invalid_input", "scale", 1),
    ("configure", {"algorithm": "hnsw", "recall": 1}, "invalid_settings", None, None),
    ("tree", {"depth": 13}, "invalid_input", "depth", None),
    ("create", {"dimension": 0}, "invalid_input", "dimension", None),
]


def refusal(door, method, *args, **options):
    with pytest.raises(KnndError) as caught:
        getattr(door, method)(*args, **options)
    return caught.value


def test_bad_input_is_refused_with_its_place_and_stores_nothing(door, shop, subtests):
    before = door.list_points(shop)
    for position, (method, options, *expected) in enumerate(BAD_INPUT):
        with subtests.test(f"{method} {position}"):
            error = refusal(door, method, shop, **options)
            assert isinstance(error, InvalidInputError) and isinstance(error, ValueError)
            assert [error.code, error.field, error.row] == expected, error
    np.testing.assert_equal(door.list_points(shop), before)


def test_values_that_json_lacks_are_refused_by_their_field(door, shop):
    cases = [("vector", np.array([1, NAN, 3])), ("k", 2**70), ("radius", NAN), ("target", "\ud800")]
    for field, value in cases:
        error = refusal(door.tested, "classify", shop, **{"vector": V, field: value})
        assert (type(error), error.field) == (InvalidInputError, field)


@pytest.mark.parametrize("name", ["absent", "Shop", "shop\n", "shop%", "..", "é", "shop/vectors/1", "", "\ud800"])
def test_a_name_that_no_index_has(door, shop, name):
    calls = {"describe": (), "drop": (), "query": (V,), "write": ([V],), "get": (1,), "snapshot": ()}
    for method, args in calls.items():
        assert isinstance(refusal(door, method, name, *args), NotFoundError | InvalidInputError)
    assert door.describe(shop)["count"] == 60


def test_unknown_ids_and_taken_names(door, shop):
    for method, options in [("get", {"id": 99}), ("query", {"id": 99}), ("query_batch", {"ids": [1, 99]})]:
        error = refusal(door, method, shop, **options)
        assert (type(error), error.code) == (NotFoundError, "unknown_id")
    assert isinstance(refusal(door, "create", shop, 3), ConflictError)
    assert refusal(door, "create", "a/b", 3).field == "name"


def test_an_empty_index_cannot_predict(door):
    door.create("empty", 3)
    for method, args in {"classify": (V,), "regress": (V,), "classify_batch": ([V],), "evaluate": ()}.items():
        assert isinstance(refusal(door, method, "empty", *args), InvalidInputError)


def test_bad_files_and_their_options(door, tmp_path, subtests):
    path = tmp_path / "file"
    cases = [
        ("import_file", "", {}, "empty_file"),
        ("import_file", "x,y\n1,2\n3,\n", {}, "missing_value"),
        ("import_file", "x,y\n1,2\n", {"label": "z"}, "unknown_column"),
        ("import_file", "x,y\n1,2\n", {"format": "parquet"}, "invalid_file"),
        ("import_file", "x,y\n1,2\n", {"skip_lines": -1}, "invalid_input"),
        ("restore", "x,y\n1,2\n", {}, "invalid_snapshot"),
    ]
    for method, content, options, code in cases:
        with subtests.test(f"{method} {options} {code}"):
            path.write_text(content)
            assert refusal(door, method, "t", path, **options).code == code
    assert refusal(door.tested, "import_file", "t", path, lable="y").code == "unknown_field"
    with pytest.raises(FileNotFoundError):
        door.tested.import_file("t", tmp_path / "absent.csv")
    assert door.indexes() == []
