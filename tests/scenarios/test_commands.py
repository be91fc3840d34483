"""The commands, against a server and on a data directory, checked against a brute force."""

import json
import shlex

import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from knnd.cli import run
from tests.api.answers import distances_of, ids_of
from tests.scenarios.brute_force import LABELS, PRICES, QUERIES, VECTORS, all_but, nearest, vote

# Each gives the flags that say where the indexes are.
PLACES = {
    "server": lambda fixture: ["--url", fixture("own_server").url],
    "directory": lambda fixture: ["--data-dir", str(fixture("tmp_path") / "data")],
}
VECTOR = " ".join(f"{value:.17f}" for value in QUERIES[0])


@pytest.fixture(params=PLACES)
def knnd(request, capsys, tmp_path, monkeypatch):
    """Runs a command line and returns its JSON or, with `fails`, its error. The index `shop` is imported already."""
    place = PLACES[request.param](request.getfixturevalue)

    def command(line, fails=False):
        status = run([*shlex.split(line), "--json", *place])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        return printed.err if fails else json.loads(printed.out)

    monkeypatch.chdir(tmp_path)
    np.savetxt("shop.csv", np.c_[VECTORS, PRICES, LABELS], "%s", ",", header="x,y,z,price,colour", comments="")
    np.savetxt("queries.csv", QUERIES[:, ::-1], "%s", ",", header="z,y,x", comments="")
    assert command("import shop shop.csv --label colour --exclude price")["imported"] == len(VECTORS)
    yield command
    for index in command("list")["indexes"]:
        command(f"drop {index['name']} --yes")


def test_indexes_are_created_changed_and_dropped(knnd):
    assert knnd("create other -d 2 --metric manhattan")["metric"] == "manhattan"
    knnd("configure other -k 7")
    assert knnd("info other")["k"] == 7
    assert [(index["name"], index["count"]) for index in knnd("list")["indexes"]] == [("other", 0), ("shop", 60)]
    knnd("drop other --yes")
    assert knnd("info other", fails=True) == "knnd: there is no index named other\n"


def test_one_vector_and_one_stored_point(knnd):
    rows, distances = nearest(QUERIES[0], 4)
    assert distances_of(knnd(f"query shop {VECTOR} -k 4")) == pytest.approx(distances)
    assert knnd(f"classify shop {VECTOR} -k 4")["label"] == vote(rows, distances)[0]
    assert knnd(f"regress shop {VECTOR} -k 4 --target price")["value"] == pytest.approx(PRICES[rows].mean())
    others = nearest(VECTORS[3], 10, among=all_but(3))[0]
    assert ids_of(knnd("query shop --id 3")) == others.tolist()
    assert knnd("query shop 1 2", fails=True) == "knnd: vector has 2 values; this index has 3 dimensions\n"


def test_a_file_of_queries(knnd):
    found = [nearest(query, 4) for query in QUERIES]
    assert knnd("query shop queries.csv -k 4")["ids"] == [rows.tolist() for rows, _ in found]
    assert knnd("classify shop queries.csv -k 4")["labels"] == [vote(*each)[0] for each in found]
    means = [PRICES[rows].mean() for rows, _ in found]
    assert knnd("regress shop queries.csv -k 4 --target price")["values"] == pytest.approx(means)


def test_evaluation_is_applied(knnd):
    right = [vote(*nearest(VECTORS[row], 3, among=all_but(row)))[0] == LABELS[row] for row in range(60)]
    best = knnd("evaluate shop -k 3 --weights uniform --scale none --apply")["best"]
    assert (best["score"], knnd("info shop")["k"]) == (pytest.approx(np.mean(right)), 3)


def test_exports_and_backups_come_back(knnd):
    knnd("backup shop shop.knnd")
    knnd("restore restored shop.knnd")
    knnd("export shop shop.jsonl")
    knnd("import imported shop.jsonl --id id")
    answers = [knnd(f"query {name} {VECTOR} -k 60") for name in ("shop", "restored", "imported")]
    assert answers[0] == answers[1] == answers[2]


def test_counts_pairs_and_outliers(knnd):
    counts = [len(nearest(query, radius=1)[0]) for query in QUERIES]
    assert knnd("count shop queries.csv --radius 1")["counts"] == counts
    assert knnd(f"count shop {VECTOR} --radius 1")["counts"] == counts[:1]
    assert knnd("count shop --id 3 --radius 99")["counts"] == [59]
    distance, first, second = min(
        (nearest(VECTORS[row], 2)[1][1], row, nearest(VECTORS[row], 2)[0][1]) for row in range(60)
    )
    expected = {"first": first, "second": second, "distance": pytest.approx(distance)}
    assert knnd(f"pairs shop --radius {distance * 1.0001}") == expected
    theirs = LocalOutlierFactor(5, novelty=True).fit(VECTORS)
    assert knnd("outliers shop -k 5 --limit 3")["ids"] == theirs.negative_outlier_factor_.argsort()[:3].tolist()
    assert knnd("outliers shop queries.csv -k 5")["scores"] == pytest.approx(-theirs.score_samples(QUERIES))
