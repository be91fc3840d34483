"""Records in long bodies, in shared searches and on the command line."""

import json
import shlex

import numpy as np
import orjson
import pytest

import knnd
from knnd.cli import run
from knnd.embedded import LocalClient
from knnd.engine import planner
from knnd.engine.database import Database
from knnd.engine.plans import Target
from knnd.errors import InvalidInputError
from knnd.model import operations
from knnd.server.json.json_parse import LongList
from knnd.server.json.requests import read_request

RECORDS = [{"x": None if row % 7 == 0 else row, "kind": f"k{row // 5_000}", "row": row} for row in range(20_000)]


@pytest.fixture
def database():
    with Database(None) as database:
        LocalClient(database).create("table", 2, features=["x", "kind"], categorical=["kind"], missing="impute")
        yield database


def planned(database, operation, **fields):
    request = read_request(operation, b"", orjson.dumps(fields))
    return request, planner.plan(operation, Target(database, "table"), request)


def test_a_long_body_is_read_in_slices(database):
    request, plan = planned(database, operations.WRITE_VECTORS, records=RECORDS)
    assert isinstance(request.records, LongList)
    plan.run()
    client = LocalClient(database)
    pages = list(client.pages("table"))
    stored = [a | b for page in pages for a, b in zip(page["records"], page["metadata"], strict=True)]
    assert stored == RECORDS
    _, plan = planned(database, operations.QUERY_BATCH, records=RECORDS, k=1)
    np.testing.assert_array_equal(plan.vectors, np.concatenate([page["vectors"] for page in pages]))
    with pytest.raises(InvalidInputError, match=r"records\[20000\] lacks the feature 'kind'"):
        planned(database, operations.QUERY_BATCH, records=[*RECORDS, {"x": 1}])


@pytest.mark.parametrize("odd", [b'{"x":1,"kind":"a","x":2}', b'{"x":1,"kind":"a","more":{"y":1,"y":2}}'])
def test_a_repeated_key_in_a_long_body_is_refused(database, odd):
    body = orjson.dumps({"records": RECORDS})[:-2] + b"," + odd + b"]}"
    with pytest.raises(InvalidInputError, match="twice"):
        planner.plan(operations.QUERY_BATCH, Target(database, "table"), read_request(operations.QUERY_BATCH, b"", body))


def test_single_records_share_a_search(database):
    LocalClient(database).write("table", records=RECORDS[:5])
    plans = [planned(database, operations.QUERY, record=RECORDS[row], k=1)[1] for row in (3, 1, 4)]
    assert len({plan.batch_key() for plan in plans} - {None}) == 1
    assert [answer["neighbors"][0]["id"] for answer in plans[-1].joined(plans[:-1]).run()] == [3, 1, 4]


def test_true_is_not_the_category_one(database):
    client = LocalClient(database)
    client.write("table", records=[{"x": 0, "kind": kind} for kind in (1, True, "1", 1.0, "true")])
    assert str([record["kind"] for record in client.list_points("table")["records"]]) == "[1, True, 1, 1, True]"
    with pytest.raises(InvalidInputError, match="infinity"):
        client.query("table", {"x": np.inf, "kind": 1})


@pytest.mark.parametrize(
    ("words", "nearest"),
    [
        ("x=-1 kind=1.10", 0),
        ("kind=1.1 x=-1", 1),
        ("x= 'kind=a=b c'", 2),
        ("x=-1 kind=True", 3),
        ("""'{"x": -1, "kind": "1.10"}'""", 0),
    ],
)
def test_a_command_takes_a_record(tmp_path, capsys, words, nearest):
    place = ["--data-dir", str(tmp_path), "--json"]
    assert run([*shlex.split("create table -d 2 --features x --features kind --categorical kind"), *place]) == 0
    with knnd.open(tmp_path) as client:
        client.configure("table", missing="impute")
        client.write("table", [{"x": -1, "kind": kind} for kind in ("1.10", "1.1", "a=b c", True)])
    capsys.readouterr()
    assert run(["query", "table", *shlex.split(words), "-k", "1", *place]) == 0
    assert json.loads(capsys.readouterr().out)["neighbors"] == [{"id": nearest, "distance": 0, "label": None}]
