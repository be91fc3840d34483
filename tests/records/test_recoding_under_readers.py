"""A read sees one encoding throughout, although the categories' columns may move at any time."""

import pytest

import knnd
from knnd.engine.index import Index

RED = {"filter": {"colour": "red"}}
READS = {
    "count": lambda db: db.count("cars", ids=[0], radius=100, **RED)["counts"].tolist(),
    "pairs": lambda db: db.pairs("cars", 100, **RED)["second"].tolist(),
    "outliers": lambda db: sorted(db.outliers("cars", **RED)["ids"].tolist()),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_filter_on_a_category_fits_the_points_that_it_is_applied_to(read, monkeypatch):
    with knnd.open() as db:
        db.create("cars", 2, features=["doors", "colour"], categorical=["colour"])
        db.write("cars", [{"doors": doors, "colour": "red" if doors < 3 else "blue"} for doors in range(5)])
        expected, views = read(db), [db._database.get("cars").view]
        db.configure("cars", categorical=["doors", "colour"])
        current = Index.view.fget
        monkeypatch.setattr(Index, "view", property(lambda index: views.pop() if views else current(index)))
        assert read(db) == expected
