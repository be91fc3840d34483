"""What it costs to send records in place of the same rows as JSON vectors."""

from functools import partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import orjson

import knnd
from benchmarks.harness import Options, Table, race, ratio
from tests.servers import temporary_server

BATCH = 10_000
SINGLE_QUERIES = 1_000
# Stored rows, the features that are numbers, and how many values each categorical one has.
CASES = {
    "like penguins": (344, 4, (3, 2)),
    "like cars": (10_000, 6, (3, 5, 12)),
    "numbers only": (10_000, 8, ()),
}


def run(options: Options) -> None:
    for threads in options.threads:
        table = Table(f"Classifying at k = 5, {threads} threads", "Case", "Vectors, us", "Records, us", "Ratio")
        with temporary_server("--threads", threads) as server, knnd.Client(server.url) as client:
            for case in filter(options.wants, CASES):
                name = case.replace(" ", "-")
                records, vectors = _filled(client, name, *CASES[case])
                server.wait_until_built(name)
                path, few = f"/indexes/{name}/classify", slice(SINGLE_QUERIES)
                batches = [{"vectors": vectors}], [{"records": records}]
                singles = [{"vector": each} for each in vectors[few]], [{"record": each} for each in records[few]]
                table.add(f"{case}, batch", *_compared(server.port, f"{path}/batch", batches, BATCH, options))
                table.add(f"{case}, single", *_compared(server.port, path, singles, SINGLE_QUERIES, options))


def _filled(client: knnd.Client, name: str, rows: int, numbers: int, values: tuple[int, ...]) -> tuple[Any, Any]:
    """Make an index. Returns queries as records, in which 2% of the numbers are gaps, and as their vectors."""
    rng, count = np.random.default_rng(0), rows + BATCH
    cells = np.where(rng.random((numbers, count)) < 0.02, np.array(None), rng.normal(50, 10, (numbers, count)).round(1))
    columns = {f"measurement_{at}": column.tolist() for at, column in enumerate(cells)}
    kinds = {f"kind_{at}": [f"value {n}" for n in rng.integers(size, size=count)] for at, size in enumerate(values)}
    columns |= kinds
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    client.create(name, len(columns), features=list(columns), categorical=list(kinds), missing="impute")
    client.write(name, records=records[:rows], labels=rng.integers(3, size=rows))
    client.configure(name, scale="standard")
    ids = client.write(name, records=records[rows:])["ids"]  # To have the index encode them.
    vectors = client.list_points(name, ids=ids, limit=BATCH)["vectors"].tolist()
    client.delete(name, ids)
    return records[rows:], [[*vector[:numbers], *map(int, vector[numbers:])] for vector in vectors]


def _compared(port: int, path: str, requests: tuple[Any, Any], queries: int, options: Options) -> tuple[Any, ...]:
    """The bodies are made beforehand, and the answers must be the same bytes."""
    connection = HTTPConnection("127.0.0.1", port)

    def post(bodies: list[bytes]) -> list[bytes]:
        answers = []
        for body in bodies:
            connection.request("POST", path, body)
            response = connection.getresponse()
            answers.append(response.read())
            assert response.status == 200, answers[-1]
        return answers

    ways = {way: partial(post, [*map(orjson.dumps, each)]) for way, each in zip("vr", requests, strict=True)}
    vectors, records = race(ways, max(options.repeats, 9)).values()
    connection.close()
    assert vectors.result == records.result
    return vectors.seconds / queries * 1e6, records.seconds / queries * 1e6, ratio(records.seconds / vectors.seconds)
