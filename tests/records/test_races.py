"""A write is read under the index's features, which may change before it commits."""

import numpy as np
import pytest

import knnd
from knnd.engine.index import Index
from knnd.errors import ConflictError


@pytest.mark.parametrize(
    "point", [{"records": [{"a": 1, "b": 2}]}, {"vectors": [[1, 2]], "features": ["a", "b"]}], ids=["records", "named"]
)
def test_a_write_that_an_import_overtakes_does_not_land_in_other_features(tmp_path, monkeypatch, point):
    (tmp_path / "other.csv").write_text("x,y\n5,6\n")
    with knnd.open() as db:
        db.create("table", 2, features=["a", "b"])

        def overtaken(*arguments, **options):
            monkeypatch.undo()
            db.import_file("table", tmp_path / "other.csv", mode="replace", features=["x", "y"])
            return Index.write(*arguments, **options)

        monkeypatch.setattr(Index, "write", overtaken)
        with pytest.raises(ConflictError, match="features have just changed"):
            db.write("table", **point)
        assert db.describe("table")["features"] == ["x", "y"]
        assert np.array_equal(db.list_points("table")["vectors"], [[5, 6]])
