import numpy as np
import pytest

from knnd.engine.writes import Write
from knnd.errors import InvalidInputError, NotFoundError
from knnd.model.settings import Changes
from knnd.store.filters.parser import parse_filter
from knnd.store.texts import Texts
from tests.index.catalogs import everything_after_a_kill, everything_in, new, points_in, some_ids, writing

LARGEST_ID = 2**63 - 1


@pytest.fixture
def index(catalog, data_path):
    """Whatever a test does to it must also be what a restart finds."""
    yield catalog.create(new(), writing([[1, 2], [3, 4]], ["a", "b"], [{"label": "red", "year": 1}, {}]))
    assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


@pytest.mark.parametrize(
    ("given", "vector", "metadata"),
    [
        ({"vectors": [[9, 9]]}, [9, 9], {"label": "red", "year": 1}),
        ({"labels": ["blue"]}, [1, 2], {"label": "blue", "year": 1}),
        ({"labels": [None]}, [1, 2], {"label": None, "year": 1}),
        ({"metadata": [{}]}, [1, 2], {}),
        ({"metadata": [{"x": 1}], "labels": [True]}, [1, 2], {"x": 1, "label": True}),
    ],
)
def test_what_is_left_out_stays_and_the_point_becomes_the_newest(index, given, vector, metadata):
    assert index.write(writing(ids=["a"], **given)).count == 2
    assert points_in(index.view) == [("b", [3, 4], {}), ("a", vector, metadata)]


def test_known_and_new_ids_mix(index):
    index.write(writing([[5, 5], [6, 6], [7, 7]], ["c", "a", "d"]))
    assert [metadata for _, _, metadata in points_in(index.view)] == [{}, {}, {"label": "red", "year": 1}, {}]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (writing([[0, 0]] * 3, ["x", "y", "x"]), r"ids\[0\] and ids\[2\] are both 'x'"),
        (writing([[0, 0]], [7]), "this index holds string ids"),
        (writing([[0, 0]]), "has to give ids"),
        (writing([[0, 0]], ["x", "y"]), "ids has 2 entries, but vectors has 1"),
        (writing([[0, 0]], ["x"], labels=[]), "labels has 0 entries"),
        (writing(ids=["a", "x"], labels=[1, 2]), r"ids\[1\] is a new point"),
        (writing(ids=["a"]), "ids alone change nothing"),
        (writing(labels=[1]), "labels needs vectors"),
        (writing([[0, 0, 0]], ["x"]), "has 3 values; this index has 2 dimensions"),
        (writing([[0, 0], [0, np.nan]], ["x", "y"]), r"vectors\[1\]"),
        (writing(ids=["a"], labels=["x" * 70_000]), r"metadata\[0\] takes"),
        (Write(Texts.of([b"x", b""]), np.zeros((2, 2))), r"ids\[1\] has 0 bytes"),
        (writing(ids=["a"], labels=[1], replace_all=True), "is a new point"),
        (writing([[0, 0]], ["x"], changes=Changes(features=["one"])), "features has 1 values"),
        (writing(changes=Changes(scale=[1e-100, 1.0])), "a stored vector is beyond"),
        (writing([[1e99, 0]], ["x"], changes=Changes(scale=[0.01, 1.0])), r"vectors\[0\] is beyond"),
        (writing(replace_all=True, changes=Changes(scale="minmax")), "empty"),
    ],
)
def test_a_refused_write_stores_nothing(catalog, index, write, message):
    before = everything_in(catalog)
    with pytest.raises(InvalidInputError, match=message):
        index.write(write)
    assert everything_in(catalog) == before


def test_an_integer_id_twice_is_refused(empty_index):
    with pytest.raises(InvalidInputError, match="both 4"):
        empty_index.write(writing([[0, 0]] * 3, [3, 4, 4]))


def test_an_empty_write_does_not_fix_the_kind_of_id(empty_index):
    assert empty_index.write(Write(Texts.blank(0), np.empty((0, 0)))).count == 0
    assert empty_index.write(writing([[0, 0]])).ids.tolist() == [0]


def test_generated_ids_follow_the_largest_ever_held(empty_index):
    empty_index.write(writing([[0, 0]] * 2, [41, -3]))
    empty_index.delete(some_ids(41), None)
    assert empty_index.write(writing([[0, 0]] * 2)).ids.tolist() == [42, 43]
    assert empty_index.write(writing([[0, 0]], replace_all=True)).ids.tolist() == [44]


def test_generated_ids_never_wrap_around(catalog, data_path, empty_index):
    empty_index.write(writing([[0, 0]], [LARGEST_ID - 1]))
    with pytest.raises(InvalidInputError, match="do not fit 64 bits"):
        empty_index.write(writing([[0, 0]] * 2))
    assert empty_index.write(writing([[0, 0]])).ids.tolist() == [LARGEST_ID]
    with pytest.raises(InvalidInputError, match="do not fit 64 bits"):
        empty_index.write(writing([[0, 0]]))
    assert everything_after_a_kill(catalog, data_path) == everything_in(catalog)


def test_awkward_ids_read_back_and_can_be_deleted(index):
    awkward = ["007", "a/b", "x ", "list", "é?#", "\0", "é" * 256]
    index.write(writing([[0, 0]] * len(awkward), awkward, replace_all=True))
    assert [point[0] for point in points_in(index.view)] == awkward
    assert [index.delete(some_ids(each), None) for each in awkward] == [1] * len(awkward)


def test_a_patch_merges_and_keeps_the_vector(index):
    assert index.patch_metadata(some_ids("a"), {"year": None, "x": {"y": 1}})[0].vectors.tolist() == [[1, 2]]
    assert points_in(index.view)[-1] == ("a", [1, 2], {"label": "red", "x": {"y": 1}})
    with pytest.raises(NotFoundError):
        index.patch_metadata(some_ids("nobody"), {})


@pytest.mark.parametrize(
    ("ids", "where", "left"),
    [
        ([], None, "ab"),
        ([], {"label": "red"}, "ab"),
        (["a", "a", "nobody"], None, "b"),
        (None, {"label": "red"}, "b"),
        (["b"], {"label": "red"}, "ab"),
        (None, {"label": "green"}, "ab"),
        (["a", "b"], {"year": {"$exists": False}}, "a"),
    ],
)
def test_deletes_count_what_they_remove(index, ids, where, left):
    assert index.delete(None if ids is None else some_ids(*ids), parse_filter(where)) == 2 - len(left)
    assert [point[0] for point in points_in(index.view)] == list(left)


@pytest.mark.parametrize("ids", [None, ["a"]])
@pytest.mark.parametrize(
    "where",
    [
        {"id": {"$nin": ["a"]}},
        {"lable": {"$ne": "red"}},
        {"lable": {"$not": {"$gt": 1}}},
        {"$not": {"lable": "red"}},
        {"lable": {"$exists": False}},
        {"lable": None},
        {"lable": {"$in": ["red", None]}},
        {"label.name": {"$ne": "red"}},
        {"label": "red", "$or": [{"year": 0}, {"lable": {"$ne": 1}}]},
    ],
)
def test_a_delete_never_matches_by_the_lack_of_an_unknown_field(index, ids, where):
    with pytest.raises(InvalidInputError, match="no point has the metadata field"):
        index.delete(ids and some_ids(*ids), parse_filter(where))
    assert index.view.count() == 2


@pytest.mark.parametrize("where", [{"x": 1}, {"x": {"$ne": None}}, {"$not": {"x": {"$ne": 1}}}, {"$or": [{"x": 1}]}])
def test_a_delete_that_needs_an_unknown_field_matches_nothing(index, where):
    assert index.delete(None, parse_filter(where)) == 0


def test_a_field_of_deleted_points_is_unknown(index):
    others = parse_filter({"year": {"$ne": 0}})
    index.delete(None, parse_filter({"year": {"$exists": True}}))
    with pytest.raises(InvalidInputError, match="'year'"):
        index.delete(None, others)
    index.delete(some_ids("b"), None)
    assert index.delete(None, others) == 0


def test_an_empty_selector_is_refused(index):
    with pytest.raises(InvalidInputError, match="needs ids"):
        index.delete(None, parse_filter({}))


def test_a_scale_is_fitted_to_the_points_after_the_write_and_stays_frozen(index):
    index.write(writing([[13, 4], [5, 4]], ["a", "c"], changes=Changes(scale="minmax")))
    assert index.describe()["divisors"] == [10, 1]
    index.write(writing([[103, 8]], ["d"]))
    index.configure(Changes(k=3))
    assert index.describe()["divisors"] == [10, 1]
    index.configure(Changes(scale="minmax"))
    assert index.describe()["divisors"] == [100, 4]
    index.configure(Changes(scale="none"))
    assert index.describe()["divisors"] is None


def test_a_point_that_is_replaced_does_not_stand_in_the_way_of_a_scale(index):
    index.write(writing([[1e99, 0]], ["a"]))
    index.write(writing([[1, 0]], ["a"], changes=Changes(scale=[0.01, 1.0])))
    with pytest.raises(InvalidInputError, match="once scaled"):
        index.write(writing([[1e99, 0]], ["a"]))


def test_a_new_index_is_fitted_to_its_first_write(catalog):
    with pytest.raises(InvalidInputError, match="empty"):
        catalog.create(new(scale="standard"))
    index = catalog.create(new(scale="standard"), writing([[0, 0.1], [4, 0.1]], column_types={"x": "text"}))
    assert index.describe()["divisors"] == [2, 1]
    assert index.view.state.column_types == {"x": "text"}


def test_a_write_that_is_stored_on_two_threads(empty_index):
    count = 100_000
    ids = [f"p{row}" for row in range(count)]
    empty_index.write(writing([[9, 9]], ["p7"]))
    assert empty_index.write(writing([[row, 0] for row in range(count)], ids, labels=ids)).count == count
    points = empty_index.view.get(Texts.of([b"p7", b"p99999"]))[1]
    assert points.vectors.tolist() == [[7, 0], [99_999, 0]]
    assert points.metadata.parsed() == [{"label": "p7"}, {"label": "p99999"}]
