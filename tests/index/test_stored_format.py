"""Every release opens what earlier ones stored. Never regenerate `stored/`: for a new version, add a folder."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import knnd
from knnd.resources import clock
from knnd.storage.format import container
from tests.index.catalogs import opened, points_in, writing

STORED = Path(__file__).with_name("stored")
VERSIONS = range(1, container.VERSION + 1)

FRUIT = [
    ("pear", [3, 4], {}),
    ("é/#", [0.5, -1e9], {"tags": ["a", {"b": None}]}),
    ("apple", [1, 2], {"label": "green", "year": 2024}),
]
BIRDS = [
    {"mass": 3.5, "island": "Dream"},
    {"mass": None, "island": "Dream"},
    {"mass": 5.0, "island": "Biscoe"},
    {"mass": None, "island": None},
]
CENTURY = 100 * 365 * 86_400
FRUIT_SETTINGS = {"metric": "manhattan", "scale": "minmax", "divisors": [4, 4], "features": ["mass", "width"], "k": 3}


def assert_is_fruit(index):
    assert points_in(index.view) == FRUIT
    assert index.describe().items() >= FRUIT_SETTINGS.items()
    assert index.view.state.column_types == {"year": "number"}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_data_directory_opens(tmp_path, version):
    with opened(shutil.copytree(STORED / f"v{version}" / "data", tmp_path / "data")) as catalog:
        assert_is_fruit(catalog.get("fruit"))
        embeddings = catalog.get("Embeddings.2")
        assert embeddings.describe().items() >= {"metric": "cosine", "dtype": "float32"}.items()
        assert points_in(embeddings.view) == [(2, [0, 0, 1], {}), (3, [0, 0.25, 1], {})]
        assert embeddings.write(writing([[1, 1, 1]])).ids.tolist() == [5]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_snapshot_file_is_restored(catalog, version):
    assert_is_fruit(catalog.restore("copy", STORED / f"v{version}" / "fruit.knnd", replace=False))


def test_what_version_2_added_opens(tmp_path, monkeypatch):
    """Each kind is once in the snapshot and once in the log. They were written on 2 January 2027."""
    monkeypatch.setattr(clock, "now", lambda: datetime(2027, 1, 3, tzinfo=UTC).timestamp())
    with knnd.open(shutil.copytree(STORED / "v2" / "tables", tmp_path / "data")) as db:
        db.restore("copy", STORED / "v2" / "birds.knnd")
        for name in ("latest", "copy"):
            assert [db.get(name, id)["record"] for id in "abcd"] == BIRDS
            assert db.list_points(name, filter={"island": "Biscoe"})["ids"].tolist() == ["c"]
            assert db.describe(name)["class_weight"] == "balanced"
        [key] = db.keys()
        assert (key["indexes"], key["access"]) == (["bird*"], "read")
        sequence = db.describe("birds")["sequence"]
        for id, record in zip("bd", BIRDS[1::2], strict=True):  # Remembered, and so not carried out again.
            db.write("birds", records=[record], ids=[id], ttl=CENTURY, idempotency_key=id)
            assert db.describe("birds")["sequence"] == sequence
        monkeypatch.setattr(clock, "now", lambda: datetime(2128, 1, 1).timestamp())
        assert [db.list_points(name)["ids"].tolist() for name in ("birds", "copy")] == [["a", "c"]] * 2


def test_a_snapshot_that_ends_with_a_keyed_write_opens(tmp_path, monkeypatch):
    """Its field `receipts` holds that write's receipt, which the next change completes."""
    monkeypatch.setattr(clock, "now", lambda: datetime(2027, 1, 3, tzinfo=UTC).timestamp())
    [snapshot] = (STORED / "v2" / "receipts").glob("indexes/*/snapshot")
    with snapshot.open("rb") as file:
        assert len(next(container.decode(b"snap", file)).fields["receipts"]) == 1

    def repeated(db, name):
        writes = {"first": [[1, 2]], "last": [[3, 4], [5, 6]]}
        answers = [db.write(name, vectors, idempotency_key=key) for key, vectors in writes.items()]
        return [(answer["ids"].tolist(), answer["count"]) for answer in answers]

    with knnd.open(shutil.copytree(STORED / "v2" / "receipts", tmp_path / "data")) as db:
        assert len(db._database.get("keyed").view.state.receipts.unsized) == 1
        db.restore("copy", snapshot)
        for name in ("keyed", "copy"):
            assert repeated(db, name) == [([0], 1), ([1, 2], 3)]
            assert db.write(name, [[7, 8]])["count"] == 4
            assert repeated(db, name) == [([0], 1), ([1, 2], 3)]
            assert db.list_points(name)["vectors"].tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
