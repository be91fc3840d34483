"""Tables on the command line: what an import prints, predicting a file, and an export that imports back."""

import csv
import io
import json
import random
import shlex

import numpy as np
import pytest

from knnd import cli
from knnd import open as open_database

TABLE = "name,island,mass,species\nann,Dream,10,a\nbob,Biscoe,NA,b\ncy,Dream,12,a\ndi,Biscoe,30,b\n"
VALUES = ["NA", "", " padded ", "1.10", "007", "true", "null", "=1+1", "'-", "-5", "a,b", '"', "a\r\nb", "e\u0301", ";"]
VALUES += ["plain", "[1, 2]", None, True, 0, -7, 2.0, 1e-7, 2**63, [0.5, 1.5], [], {"deep": ["x"]}]
FIELDS = ["label", "Label", "note", "id", "x", "vector", "metadata", " gap ", "", "7", "=sum", "a\nb"]
SETTINGS = [
    {"metric": "cosine", "dtype": "float64"},
    {"features": ["shop_id", "x"], "scale": "standard", "k": 3, "weights": "distance"},
    {"features": ["0", "1"], "scale": [1, 2.5], "metric": "minkowski", "p": 3, "algorithm": "ball_tree"},
]


@pytest.fixture
def knnd(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert cli.run([*shlex.split(line.removeprefix("knnd ")), "--data-dir", "data"]) == status, capfd.readouterr()
        return capfd.readouterr()[status]

    return run


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def assert_round_trip(knnd, suffix):
    commands = json.loads(knnd(f"export old points.{suffix} --json --force"))
    for step in filter(commands.__contains__, ("import", "configure")):
        knnd(commands[step].replace(" old ", " new ", 1))
    with open_database("data") as database:
        old, new = (database.list_points(name) for name in ("old", "new"))
        assert (old["ids"].tolist(), old.get("records")) == (new["ids"].tolist(), new.get("records"))
        assert json.dumps(new["metadata"], sort_keys=True) == json.dumps(old["metadata"], sort_keys=True), commands
        np.testing.assert_array_equal(new["vectors"], old["vectors"])
        old, new = map(database.describe, ("old", "new"))
        for setting in (
            "metric",
            "p",
            "dtype",
            "algorithm",
            "scale",
            "features",
            "categorical",
            "missing",
            "k",
            "weights",
        ):
            assert new[setting] == old[setting]
        database.drop("old"), database.drop("new")


def test_an_import_shows_its_classes_and_notes(knnd, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    assert "--missing skip leaves such rows out" in knnd("import t t.csv --label species", status=1)
    printed = knnd("import t t.csv --label species --id name --missing skip")
    assert "a (2), b (1)" in printed
    assert 'Note: Left out of the features as text, and kept as metadata: "island"' in printed
    assert "To bring them in, use --categorical." in printed
    (tmp_path / "u.csv").write_text("x,`scale`\n1.5,a\n")
    assert '"`scale`". To bring' in knnd("import u u.csv")
    assert "4 rows (1 added, 3 replaced)" in knnd("import t t.csv --missing impute")


def test_every_row_of_a_file_is_answered(knnd, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    knnd("import plain t.csv --label species --missing skip -k 1")
    assert rows(knnd("classify plain t.csv"))[:3] == [
        ["row", "label", "confidence", "name", "island", "mass", "species"],
        ["0", "a", "1.0", "ann", "Dream", "10", "a"],
        ["1", "", "", "bob", "Biscoe", "NA", "b"],
    ]
    assert json.loads(knnd("classify plain t.csv --json --probabilities"))["labels"] == ["a", None, "a", "b"]
    assert [row[0] for row in rows(knnd("query plain t.csv -k 1 --id name"))] == ["name", "ann", "cy", "di"]
    knnd("import imputing t.csv --label species --missing impute --categorical island -k 1")
    assert [row[1] for row in rows(knnd("classify imputing t.csv"))[1:]] == ["a", "b", "a", "b"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_categories_and_gaps_are_exported_as_they_came(knnd, tmp_path, suffix):
    (tmp_path / "t.csv").write_text(TABLE + "ed,,5,a\n")
    knnd("import old t.csv --label species --id name --missing impute --categorical island --scale minmax")
    assert_round_trip(knnd, suffix)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("seed", range(9))
def test_any_index_is_exported_and_imported_back(knnd, suffix, seed):
    rng = random.Random(seed)
    pools = {field: rng.sample(VALUES, rng.choice([1, 2, 6])) for field in rng.sample(FIELDS, 8)}
    rare = rng.sample(list(pools), 2)
    metadata = [
        {field: rng.choice(pool) for field, pool in pools.items() if field not in rare or rng.random() < 0.5}
        for _ in range(6)
    ]
    ids = rng.choice([list(range(6)), list("123456"), ["NA", " a", "=b", "'-", "-", "1.0"]])
    with open_database("data") as database:
        settings = dict(SETTINGS[seed % 3])
        scale = settings.pop("scale", "none")
        database.create("old", 2, **settings)
        database.write("old", np.random.default_rng(seed).normal(size=(6, 2)).round(3), ids=ids, metadata=metadata)
        database.configure("old", scale=scale)
    assert_round_trip(knnd, suffix)


def test_digits_on_the_command_line_name_one_category(knnd, tmp_path):
    (tmp_path / "shops.csv").write_text(f"shop,x,label\n7,0.5,a\n{2**53},0.5,b\n{2**53 + 1},0.5,c\n")
    knnd("import shops shops.csv --categorical shop")

    def nearest(shop):
        return json.loads(knnd(f"query shops shop={shop} x=0.5 -k 1 --json"))["neighbors"][0]

    assert nearest(2**53 + 1)["id"] == 2
    assert nearest("7")["distance"] == nearest("7.0")["distance"] == 0 < nearest("007")["distance"]


def test_a_vector_may_be_pasted_as_numpy_prints_it(knnd, tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n0.5,2\n1.5,-2\n")
    knnd("import points points.csv")
    assert json.loads(knnd("query points '[ 1.5 -2. ]' -k 1 --json"))["neighbors"][0]["id"] == 1


def test_the_id_column_never_takes_the_name_of_an_answer(knnd, tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n0.5,a\n1.5,b\n")
    knnd("import t t.csv")
    assert rows(knnd("classify t t.csv --id label -k 1"))[0] == ["label_2", "label", "confidence", "x"]
