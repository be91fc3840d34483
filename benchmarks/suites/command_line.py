"""Whole commands and the client's other calls, each beside a floor: the least that the same job could cost."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from benchmarks.harness import Options, Table, race, ratio
from knnd import Client
from tests.servers import SOURCE, Server, temporary_server

POINTS = 1_000_000
# An installed package has its bytecode.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
Case = tuple[Callable[[], Any], str, Callable[[], Any]]


def run(options: Options) -> None:
    table = Table("Commands and calls (ms)", "Job", "knnd", "Floor", "Its time", "Gap")

    def measure(cases: dict[str, Case]) -> None:
        for job, (work, name, floor) in cases.items():
            if options.wants(job):
                own, least = (1e3 * best.seconds for best in race({job: work, name: floor}, options.repeats).values())
                table.add(job, own, name, least, ratio(own / least))

    with temporary_server() as server, Client(server.url) as client:
        _fill(client, "points", POINTS)
        measure(_small_cases(server, "points"))
        measure(_large_cases(server, client, "points", POINTS, server.folder))


def _fill(client: Client, name: str, size: int) -> None:
    random = np.random.default_rng(0)
    client.create(name, 3, features=["x", "y", "z"])
    metadata = [{"label": f"class {row % 20}", "year": 1990 + row % 35} for row in range(size)]
    client.write(name, random.random((size, 3)), metadata=metadata)
    client.wait_until_built(name)


def _python(*words: object) -> Callable[[], Any]:
    return partial(
        subprocess.run,
        [sys.executable, *map(str, words)],
        cwd=SOURCE,
        env=_ENVIRONMENT,
        check=True,
        capture_output=True,
    )


def _small_cases(server: Server, name: str) -> dict[str, Case]:
    knnd = partial(_python, "-m", "knnd", "--url", server.url)
    fetch = _python(
        "-c", f"import http.client as h; h.HTTPConnection('127.0.0.1', {server.port}).request('GET', '/ready')"
    )
    return {
        "`knnd --help`": (knnd("--help"), "Python importing argparse", _python("-c", "import argparse")),
        "`knnd list`": (knnd("list"), "Python sending one request", fetch),
        "`knnd classify` of one vector": (knnd("classify", name, 0.5, 0.5, 0.5), "the same", fetch),
    }


def _large_cases(server: Server, client: Client, name: str, size: int, folder: Path) -> dict[str, Case]:
    knnd = partial(_python, "-m", "knnd", "--url", server.url)
    table, out = folder / "table.csv", folder / "out"
    knnd("export", name, table, "--force")()
    metadata = orjson.dumps([each for page in client.pages(name) for each in page["metadata"]])

    def copy(columns: str, form: str) -> Callable[[], Any]:
        statement = f"COPY (SELECT {columns} FROM '{table}') TO '{out}' (FORMAT {form})"
        return _python("-c", f"import duckdb; duckdb.sql({statement!r})")

    return {
        f"`Client.pages`, {size:,} points": (
            lambda: [page["total"] for page in client.pages(name)],
            "orjson parsing their metadata",
            partial(orjson.loads, metadata),
        ),
        **{
            f"`knnd export` to {form}, {size:,} points": (
                knnd("export", name, out, "--format", form, "--force"),
                "DuckDB converting the table",
                copy("*", form.removesuffix("l")),
            )
            for form in ("csv", "jsonl")
        },
        f"`knnd classify` of a file, {size:,} rows": (
            knnd("classify", name, table, "-o", out, "--force"),
            "DuckDB reading it and writing three columns",
            copy("id, label, x + y + z", "csv"),
        ),
    }
