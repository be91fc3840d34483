"""The commands against a real server."""

import csv
import io
import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

from knnd.cli import run as run_command
from tests.servers import SOURCE

TABLE = "height,weight,kind\n-1,-2,cat\n-1.5,-2,cat\n-1,-3,cat\n5,6,dog\n5.5,6,dog\n5,7,dog\n"


@pytest.fixture
def knnd(server, monkeypatch, capsys, tmp_path):
    """Runs a command line and returns what it printed: its output, or with `fails`, its one line of error."""
    monkeypatch.setenv("KNND_URL", server.url)
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        status = run_command(shlex.split(line))
        printed = capsys.readouterr()
        assert bool(status) == fails, printed.err
        assert printed.err.count("\n") == int(fails)
        return printed.err if fails else printed.out

    return run


@pytest.fixture
def pets(knnd, new_name, tmp_path):
    (tmp_path / "pets.csv").write_text(TABLE)
    name = new_name()
    assert "Imported 6 rows" in knnd(f"import {name} pets.csv --label -1 -k 3")
    return name


def records(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_from_a_file_to_a_prediction(knnd, pets):
    assert "accuracy 1.0000 on 6 points" in knnd(f"evaluate {pets} --k 1-2,3 --apply")
    assert knnd(f"classify {pets} -1e0 -2.5").startswith("cat\n")
    assert json.loads(knnd(f"classify {pets} -k 1 '[5, 6]' --json"))["label"] == "dog"
    assert knnd(f"query {pets} --id 0 -k 1").splitlines()[1].split()[::2] == ["1", "cat"]


def test_managing_indexes(knnd, new_name, server):
    name = new_name()
    assert "manhattan" in knnd(f"create {name} --dimension 2 --metric manhattan --scale 1,10")
    assert json.loads(knnd(f"configure {name} -k 7 --json"))["k"] == 7
    assert json.loads(knnd(f"--url {server.url} info {name} --json"))["divisors"] == [1, 10]
    assert name in knnd(f"list --url {server.url}")
    knnd(f"drop {name}")
    assert name in knnd(f"info {name}", fails=True)


def test_a_whole_file_is_predicted_by_column_name(knnd, pets, tmp_path):
    (tmp_path / "new.csv").write_text("name;Weight;height\n=rex;6,5;5\ntom;-2;-1\n")
    predicted = records(knnd(f"classify {pets} new.csv --id name"))
    assert predicted == [
        ["name", "label", "confidence", "Weight", "height"],
        ["'=rex", "dog", "1.0", "6,5", "5"],
        ["tom", "cat", "1.0", "-2", "-1"],
    ]
    with_probabilities = records(knnd(f"classify {pets} new.csv --probabilities --drop name"))
    assert with_probabilities[1] == ["0", "dog", "1.0", "0.0", "1.0", "6,5", "5"]
    assert records(knnd(f"query {pets} new.csv --radius 0.1"))[1:] == [["1", "0", "0.0", "cat"]]
    assert records(knnd(f"query {pets} new.csv -k 1 --include vector"))[2] == ["1", "0", "0.0", "cat", "[-1.0,-2.0]"]
    knnd(f"classify {pets} new.csv --json -o out.json")
    assert json.loads((tmp_path / "out.json").read_text())["labels"] == ["dog", "cat"]


def test_as_a_program_in_a_pipe(pets, server):
    command = [sys.executable, "-m", "knnd", "classify", pets, "-", "--url", server.url]
    done = subprocess.run(command, cwd=SOURCE, input=TABLE, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [row[1] for row in records(done.stdout)] == ["label", *["cat"] * 3, *["dog"] * 3]
    done = subprocess.run(command, cwd=SOURCE, input=TABLE + "1,x,cat\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith('knnd: line 8, column "weight": "x" is not a finite number; --na names')


def test_regression(knnd, client, new_name, tmp_path):
    name = client.create(new_name(), 1)["name"]
    client.write(name, [[0], [1], [9]], labels=[1.5, 2.5, 7], metadata=[{"a": 1}, {"a": 2}, {"a": 3}])
    np.save(tmp_path / "queries.npy", [[0.0], [9.0]])
    assert knnd(f"regress {name} -3 -k 2") == "2\n"
    assert knnd(f"regress {name} -3 -k 2 --target a") == "1.5\n"
    predicted = records(knnd(f"regress {name} queries.npy -k 1 --target a --target label"))
    assert predicted == [["row", "a", "label"], ["0", "1.0", "1.5"], ["1", "3.0", "7.0"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("classify {} 1 x", "'x' is not a number"),
        ("classify {} 1 2 3", "2 dimensions"),
        ("classify {} 1 2 --radios 3", "unknown option --radios"),
        ("classify {} absent.csv", "absent.csv: No such file"),
        ("classify {}", "give a vector"),
        ("query {} 1 2 --filter year", "not JSON"),
        ("evaluate {} --k 1-999999999", "within 1-10000"),
        ("import {} pets.csv --label kind", "--mode append"),
        ("export {} pets.csv", "--force"),
        ("restore {}-2 pets.csv", "snapshot"),
        ("serve --port x", "port"),
    ],
)
def test_a_failure_is_one_line(knnd, pets, line, cause, tmp_path):
    assert cause in knnd(line.format(pets), fails=True)
    assert (tmp_path / "pets.csv").read_text() == TABLE


def test_backup_and_restore(knnd, pets, new_name):
    knnd(f"backup {pets} pets.knnd")
    copy = new_name()
    assert json.loads(knnd(f"restore {copy} pets.knnd --json"))["k"] == 3
    assert knnd(f"export {copy}") == knnd(f"export {pets}")


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("settings", [{"features": ["=x", "y"]}, {"metric": "cosine"}])
def test_an_export_imports_back_and_holds_no_formula(knnd, client, new_name, tmp_path, suffix, settings):
    texts = ["=1+1", "@ann", "-x", "'=quoted", 'a "b", c', "two\nlines", "007", "é;"]
    name, copy = client.create(new_name(), 2, **settings)["name"], new_name()
    metadata = [{"+note": text, "year": -2000 - row, "id": f"n{row}"} for row, text in enumerate(texts)]
    client.write(name, np.random.default_rng(0).normal(size=(8, 2)), ids=texts, labels=texts, metadata=metadata)
    command = json.loads(knnd(f"export {name} points.{suffix} --json"))["import"]
    knnd(command.removeprefix("knnd ").replace(name, copy))
    np.testing.assert_equal(client.list_points(copy), client.list_points(name))
    if suffix == "csv":
        cells = [cell for row in records((tmp_path / "points.csv").read_text()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "@", "-x"))]


def test_a_field_first_seen_on_a_later_page_gets_its_column(knnd, client, new_name):
    name = client.create(new_name(), 1)["name"]
    client.write(name, np.zeros((10_001, 1)), metadata=[*[{}] * 10_000, {"late": [1, "a"]}])
    table = records(knnd(f"export {name}"))
    assert (table[0], table[1], table[-1]) == (
        ["id", "vector", "late"],
        ["0", "[0.0]", ""],
        ["10000", "[0.0]", '[1,"a"]'],
    )


def test_stored_text_cannot_steer_the_terminal(knnd, client, new_name):
    name = client.create(new_name(), 1)["name"]
    client.write(name, [[0]], labels=["\x1b[2J\n"])
    assert knnd(f"classify {name} 0").startswith("\\x1b[2J\\n\n")


def test_an_index_with_a_dot_in_its_name(knnd, new_name):
    name = f"{new_name()}.v1.2"
    knnd(f"create {name} -d 2")
    assert name in knnd(f"info {name}")
    assert knnd(f"drop {name} --yes") == f"Dropped {name}.\n"


def test_evaluating_an_index_with_divisors(knnd, pets):
    knnd(f"configure {pets} --scale 1,10")
    assert "scale 1, 10; accuracy 1.0000" in knnd(f"evaluate {pets} -k 1 --apply")
