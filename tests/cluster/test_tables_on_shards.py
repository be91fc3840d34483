"""Imported tables on a sharded index."""

from knnd.embedded import LocalClient
from tests.cluster.hosts import Hosts, sharded


def test_an_import_is_stored_once_and_filtered_by_its_features(tmp_path):
    (file := tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{row},{row % 4 or ''}\n" for row in range(9)))
    for _ in range(2):
        with sharded(tmp_path / "data", Hosts()) as database:
            db = LocalClient(database)
            for _ in range(2):
                answer = db.import_file("t", file, features=["x", "y"], missing="impute", shards=2, idempotency_key="k")
                assert answer["count"] == db.describe("t")["count"] == 9
            assert db.list_points("t", filter={"x": {"$gt": 0}, "y": None})["ids"].tolist() == [4, 8]
