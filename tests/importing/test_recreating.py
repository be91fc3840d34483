"""`mode=recreate`, and what a preview proposes."""

import pytest

import knnd
from knnd.errors import InvalidInputError

BIRDS = "mass,ring,island,kind\n1.5,7,Dream,a\n,9,Biscoe,b\n3.5,4,Dream,a\n"
OTHER = "x,y,z,sort\n1.5,2,3,p\n4,5.5,6,q\n"


@pytest.fixture
def db(tmp_path):
    with knnd.open(tmp_path / "data") as db:
        yield db


@pytest.fixture
def send(db, tmp_path):
    def send(text, **options):
        (tmp_path / "table.csv").write_text(text)
        return db.import_file("birds", tmp_path / "table.csv", **options)

    send(BIRDS, label="kind", categorical=["island"], exclude=["ring"], missing="impute", scale="minmax", k=2)
    return send


def test_other_columns_take_the_place_of_the_old_ones_and_last(db, send, tmp_path):
    before = db.describe("birds")
    with pytest.raises(InvalidInputError):
        send(OTHER, mode="replace")
    report = send(OTHER, mode="recreate", label="sort")
    assert (report["added"], report["count"]) == (2, 2) and "3 in all, were removed" in report["notes"][-1]
    db.close()
    with knnd.open(tmp_path / "data") as reopened:
        after = reopened.describe("birds")
    assert (after["features"], after["categorical"], after["label_column"]) == (["x", "y", "z"], [], "sort")
    assert (after["k"], after["scale"], after["count"]) == (2, "minmax", 2)
    assert after["sequence"] > before["sequence"]


def test_the_same_columns_keep_their_roles(db, send):
    before = db.describe("birds")
    send(BIRDS, mode="recreate")
    after = db.describe("birds")
    assert all(after[key] == before[key] for key in ("features", "categorical", "label_column", "medians", "divisors"))


def test_another_metric_drops_the_settings_that_need_the_old_one(db, send):
    send(OTHER, mode="recreate", metric="cosine")
    assert [db.describe("birds")[key] for key in ("metric", "scale", "k")] == ["cosine", "none", 2]


def test_a_bad_file_leaves_the_index(db, send):
    with pytest.raises(InvalidInputError, match="line 4"):
        send(OTHER + "1,2,oops,p\n", mode="recreate")
    assert (db.describe("birds")["count"], db.describe("birds")["features"]) == (3, ["mass", "island"])


def test_a_label_is_proposed_only_for_new_columns(send):
    assert send(OTHER, mode="recreate", preview=True)["likely_label"] == "sort"
    known = send(BIRDS.replace("kind", "remark"), mode="append", preview=True)
    assert (known.get("likely_label"), known["categorical"]) == (None, ["island"])
