"""The fitted encoding, and the raw values under it, survive whatever happens to an index."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnd.embedded import LocalClient
from knnd.engine.writes import Write
from knnd.errors import InvalidInputError, OutOfSpaceError
from knnd.model import limits
from tests.cluster.hosts import Hosts, sharded
from tests.index.catalogs import copy_as_if_killed, exported, opened
from tests.index.test_uploads import forge
from tests.waiting import eventually

TABLE = {"features": ["kind", "x", "size", "y"], "categorical": ["kind", "size"], "missing": "impute"}
QUERIES = [{"kind": f"k{row}", "x": None, "size": row % 4, "y": row % 3} for row in range(12)]


def some_records(rng, count, kinds):
    def value(options):
        return None if rng.random() < 0.2 else rng.choice(options)

    kind = [f"k{number}" for number in range(kinds)]
    return [
        {"kind": value(kind), "x": value(range(9)), "size": value([1, 2, 3]), "y": value([0.5, 2])}
        for _ in range(count)
    ]


def observed(client, name="table"):
    """All that a caller can see of the encoding. The neighbours include ties, so they show the points' ages."""
    described, page = client.describe(name), client.list_points(name, limit=1_000)
    found = client.query_batch(name, records=QUERIES, k=7, filter={"kind": {"$ne": "k1"}})
    fitted = [described[field] for field in ("dimension", "categories", "medians", "divisors", "label_column")]
    return fitted, page["records"], page["vectors"].tolist(), found["ids"].tolist(), found["distances"].tolist()


def live(client, seed):
    """Write, delete and refit at random. Returns the records that the index must then hold."""
    rng, held = random.Random(seed), {}
    for step in range(25):
        ids = rng.sample(range(60), 6)
        records = some_records(rng, len(ids), kinds=2 + step)
        client.write("table", records=records, ids=ids)
        held.update(zip(ids, records, strict=True))
        client.delete("table", gone := [rng.randrange(60)])
        held.pop(gone[0], None)
        client.patch("table", rng.choice(list(held)), {"step": step})
        changes = [{"scale": "minmax"}, {"missing": "impute"}, {"categorical": ["kind"]}, {"k": 3}]
        client.configure("table", **rng.choice([*changes, {"categorical": TABLE["categorical"]}]))
        if step == 12:
            client.snapshot("table")
        assert client.list_points("table")["records"] == [held[point] for point in sorted(held)]
    return observed(client)


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_a_restart_and_a_backup_change_nothing(tmp_path, seed):
    with opened(tmp_path / "data") as database:
        (client := LocalClient(database)).create("table", 4, **TABLE)
        expected = live(client, seed)
        killed = copy_as_if_killed(database, tmp_path / "data", tmp_path / "killed")
        database.restore("copy", exported(database.get("table"), tmp_path / "table.knnd"), replace=False)
        assert observed(client, "copy") == expected
    for path in (killed, tmp_path / "data"):
        with opened(path) as database:
            client = LocalClient(database)
            assert observed(client) == expected
            client.configure("table", missing="impute")
            assert observed(client)[1] == expected[1]


def test_shards_answer_as_one_process_does(tmp_path):
    with opened(tmp_path / "plain") as plain, sharded(tmp_path / "data", hosts := Hosts()) as database:
        (twin := LocalClient(plain)).create("table", 4, **TABLE)
        (client := LocalClient(database)).create("table", 4, shards=3, **TABLE)
        expected = live(twin, 0)
        assert live(client, 0) == expected
        hosts[-1].replace()
        assert eventually(lambda: observed(client)) == expected
        with sharded(copy_as_if_killed(database, tmp_path / "data", tmp_path / "killed"), Hosts()) as restarted:
            assert observed(LocalClient(restarted)) == expected
        for shards in (2, 1):
            client.configure("table", shards=shards)
            assert observed(client) == expected


@pytest.fixture
def database(tmp_path):
    with opened(tmp_path / "data") as database:
        yield database


@pytest.fixture
def client(database):
    (client := LocalClient(database)).create("kinds", 2, features=["x", "kind"], categorical=["kind"])
    return client


def test_writers_that_race_each_get_their_own_category(client, database, tmp_path):
    records = [{"x": row, "kind": f"k{row // 3}"} for row in range(150)]

    def write_and_find(row):
        client.write("kinds", records=[records[row]], ids=[row])
        return client.query("kinds", record=records[row], k=1)["neighbors"]

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(write_and_find, range(150)))
    assert found == [[{"id": row, "distance": 0, "label": None}] for row in range(150)]
    with opened(copy_as_if_killed(database, tmp_path / "data", tmp_path / "killed")) as killed:
        assert LocalClient(killed).list_points("kinds", limit=150)["records"] == records


def test_new_categories_rarely_copy_the_points_and_never_log_them(client, database):
    client.write("kinds", records=[{"x": row, "kind": "first"} for row in range(20_000)])
    index, tables = database.get("kinds"), []
    logged = index.log_bytes
    for number in range(100):
        client.write("kinds", records=[{"x": 0, "kind": number}])
        tables += [] if tables and tables[-1] is index.view.table else [index.view.table]
    assert sum(table.vectors.nbytes for table in tables) < 6 * tables[-1].vectors.nbytes
    assert index.log_bytes - logged < tables[-1].vectors.nbytes / 10


def test_a_view_keeps_its_own_width(client, database):
    client.write("kinds", records=[{"x": 1, "kind": "a"}])
    view = database.get("kinds").view
    client.write("kinds", records=[{"x": 2, "kind": "b"}])
    assert [chunk.vectors.tolist() for chunk in view.chunks()] == [[[1, 1]]]


def test_too_many_or_too_long_categories_are_refused(client):
    client.write("kinds", records=[{"x": 0, "kind": number} for number in range(limits.CATEGORIES)])
    with pytest.raises(InvalidInputError, match="'kind' has more than 1,000 values"):
        client.write("kinds", records=[{"x": 0, "kind": "one more"}])
    client.delete("kinds", list(range(2, limits.CATEGORIES)))
    assert client.configure("kinds", categorical=["kind"])["dimension"] == 3
    with pytest.raises(InvalidInputError, match="a value of 257 characters"):
        client.write("kinds", records=[{"x": 0, "kind": "x" * 257}])


def test_a_wider_index_must_fit_the_memory_limit(tmp_path):
    with opened(tmp_path / "data", memory_limit=20 << 20) as database:
        (client := LocalClient(database)).create("kinds", 1, features=["kind"], categorical=["kind"])
        client.write("kinds", records=[{"kind": 0}] * 10_000)
        with pytest.raises(OutOfSpaceError):
            client.write("kinds", records=[{"kind": number} for number in range(500)])
        assert client.describe("kinds").items() >= {"count": 10_000, "dimension": 1}.items()


def test_a_written_vector_must_stand_for_a_record(client):
    client.write("kinds", records=[{"x": 1, "kind": "a"}, {"x": 2, "kind": "b"}])
    assert client.get("kinds", client.write("kinds", [[5, 0, 1]])["ids"][0])["record"] == {"x": 5, "kind": "b"}
    for vector in ([5, 0, 0], [5, 1, 1], [5, 0.5, 0]):
        with pytest.raises(InvalidInputError, match=r"vectors\[0\] does not have a single 1"):
            client.write("kinds", [vector])
    with pytest.raises(InvalidInputError, match="'kind' holds 'a', which is no number"):
        client.configure("kinds", categorical=[])


def test_the_label_and_the_id_go_by_their_columns_names(client, database):
    database.get("kinds").write(Write(label_column="weight", id_column="ring"))
    records = [{"x": row, "kind": "a", "weight": 10 * row, "ring": f"r{row}"} for row in range(3)]
    assert client.write("kinds", records=records)["ids"].tolist() == ["r0", "r1", "r2"]
    assert client.get("kinds", "r1")["metadata"] == {"label": 10}
    assert client.regress("kinds", records[0], k=1, target="weight", filter={"weight": {"$gt": 10}})["value"] == 20
    assert client.evaluate("kinds", records=records, target="weight", task="regress", k=[1])["best"]["score"] == 1
    assert client.patch("kinds", "r2", {"weight": 25})["metadata"] == {"label": 25}
    assert client.count("kinds", records[:1], radius=9, filter={"weight": 25})["counts"].tolist() == [1]
    assert client.delete("kinds", filter={"$or": [{"weight": 0}, {"label": 10}]}) == 2


@pytest.mark.parametrize(
    ("forgery", "message"),
    [
        ({"settings": {"categories": [{"feature": "x", "value": 1}]}}, "categories and features disagree"),
        ({"settings": {"categories": [{"feature": "kind", "value": 1}] * 2}}, "repeat"),
        ({"settings": {"categories": None}}, "absent"),
        ({"settings": {"dimension": 2}}, "dimension and features disagree"),
        ({"settings": {"medians": [1.0]}}, "medians"),
        ({"settings": {"medians": None}}, "gaps do not fit"),
        ({"arrays": {"vectors": np.ones((2, 3))}}, "single 1"),
        ({"arrays": {"gaps": np.ones(2, np.uint8), "gaps.offsets": np.array([0, 2, 2])}}, "gaps do not fit"),
        ({"arrays": {"gaps.offsets": np.array([0, 1])}}, "differ in length"),
    ],
)
def test_a_snapshot_with_an_impossible_encoding_is_refused(client, database, tmp_path, forgery, message):
    client.configure("kinds", missing="impute")
    client.write("kinds", records=[{"x": None, "kind": "a"}, {"x": 2, "kind": "b"}])
    with pytest.raises(InvalidInputError, match=message):
        database.restore("copy", forge(exported(database.get("kinds"), tmp_path / "file"), **forgery), replace=False)
