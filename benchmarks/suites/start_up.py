"""What a newcomer waits for: the README's first calls, and the first answers from kernels built as an image's are."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_iris

import knnd
from benchmarks.data.store import FOLDER
from benchmarks.harness import Options, Table, ratio, timed
from tests.servers import SOURCE, Server

PREBUILT = FOLDER / "prebuilt"
PROGRAMS = {
    "`knnd.open`": "import knnd; db = knnd.open(); db.create('places', 2); "
    "db.write('places', [[2, 3], [5, 4]], ids=['a', 'b']); "
    "assert db.query('places', [3, 3], k=1)['neighbors'][0]['id'] == 'a'",
    "`KNeighborsClassifier`": "from knnd.sklearn import KNeighborsClassifier as Model; "
    "assert Model(3).fit([[2, 3], [5, 4], [9, 6]], ['red', 'red', 'blue']).predict([[3, 4.5]]) == 'red'",
}
KINDS: dict[str, tuple[int, dict[str, Any]]] = {
    "tree, float64, haversine": (2, {"metric": "haversine"}),
    "tree, float32, manhattan": (6, {"metric": "manhattan", "dtype": "float32"}),
    "scan, float64, euclidean": (128, {}),
    "scan, float32, dot": (384, {"metric": "dot"}),
    "graph, float32, cosine": (384, {"metric": "cosine", "algorithm": "hnsw"}),
}


def run(options: Options) -> None:
    if options.wants("service"):
        time_the_service()
    if options.wants("library"):
        time_the_library()
    if options.wants("prebuilt") or options.wants("levels"):
        _python("-m", "knnd.precompile", PREBUILT)
    if options.wants("prebuilt"):
        time_prebuilt_starts()
    if options.wants("levels"):
        compare_with_native_kernels(options.repeats)


def _python(*words: object, **variables: str) -> str:
    command, environment = [sys.executable, *map(str, words)], os.environ | variables
    return subprocess.run(command, cwd=SOURCE, env=environment, check=True, capture_output=True, text=True).stdout


def time_the_service() -> None:
    table = Table("The README's six calls (s)", "Cache", "Until /ready", "Pause", "The calls")
    with tempfile.TemporaryDirectory() as name:
        iris, folder = load_iris(), Path(name)
        columns = np.column_stack([iris.data, iris.target_names[iris.target]])
        np.savetxt(folder / "iris.csv", columns, "%s", ",", header="a,b,c,d,species", comments="")
        for number, (cache, pause) in enumerate([("first", 0), ("second", 10), ("second", 0)]):
            state = "filled" if (folder / cache).exists() else "empty"
            server = Server(folder / str(number), env={"KNND_CACHE_DIR": str(folder / cache)})
            try:
                ready = timed(server.start).seconds
                time.sleep(pause)
                table.add(state, ready, pause, timed(partial(_first_calls, server, folder / "iris.csv")).seconds)
            finally:
                server.close()


def _first_calls(server: Server, iris: Path) -> None:
    points = {"vectors": [[2, 3], [5, 4], [9, 6]], "labels": ["red", "red", "blue"]}
    server.http.post("/indexes", json={"name": "demo", "dimension": 2}).raise_for_status()
    server.http.post("/indexes/demo/vectors", json=points).raise_for_status()
    colour = server.http.post("/indexes/demo/classify", json={"vector": [3, 4.5], "k": 3}).json()["label"]
    command = partial(_python, "-m", "knnd", "--url", server.url)
    command("import", "iris", iris, "--label", "species")
    command("evaluate", "iris", "--apply")
    if colour != "red" or "setosa" not in command("classify", "iris", 5.1, 3.5, 1.4, 0.2):
        raise AssertionError("a wrong label")


def time_the_library() -> None:
    table = Table("The README's programs, imports included (s)", "Program", "Empty cache", "Filled cache")
    for name, program in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as cache:
            table.add(name, *(timed(partial(_python, "-c", program, KNND_CACHE_DIR=cache)).seconds for _ in range(2)))


def _points(count: int, dimension: int) -> np.ndarray:
    """With at most 16 degrees of freedom, and small enough to be degrees."""
    random = np.random.default_rng(0)
    return random.standard_normal((count, 16)) @ random.standard_normal((16, dimension))


def time_prebuilt_starts() -> None:
    table = Table("From launch to a filtered answer, prebuilt (s)", "Index", "New", "Restarted", "Kernels compiled")
    for kind, (dimension, settings) in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            cache, points = Path(folder) / "cache", _points(5_000, dimension)
            server = Server(folder, env={"KNND_CACHE_DIR": str(cache), "KNND_PREBUILT_DIR": str(PREBUILT)})
            try:
                new = timed(partial(_start_and_ask, server, points, settings)).seconds
                server.wait_until_built("first")
                server.stop()
                restarted = timed(partial(_start_and_ask, server, points)).seconds
            finally:
                server.close()
            table.add(kind, new, restarted, len(list(cache.glob("*/*.lock"))))


def _start_and_ask(server: Server, points: np.ndarray, new_settings: dict[str, Any] | None = None) -> None:
    with knnd.Client(server.start().url) as client:
        if new_settings is not None:
            client.create("first", points.shape[1], **new_settings)
            client.write("first", points, metadata=[{"year": 2000 + row % 25} for row in range(len(points))])
        if client.query("first", points[0], filter={"year": {"$lt": 2010}})["neighbors"][0]["id"] % 25 >= 10:
            raise AssertionError("a point that the filter excludes")


def compare_with_native_kernels(repeats: int) -> None:
    def timings(prebuilt: str) -> list[float]:
        program = "from benchmarks.suites.start_up import print_batch_seconds; print_batch_seconds()"
        printed = _python("-c", program, KNND_PREBUILT_DIR=prebuilt, PYTHONPATH=str(SOURCE.parent))
        return list(map(float, printed.split()))

    native, prebuilt = np.min([[timings(""), timings(str(PREBUILT))] for _ in range(repeats)], axis=0)
    table = Table("Batches of 1,000 queries on one thread (ms)", "Index", "Native", "Prebuilt", "Ratio")
    for kind, own, general in zip(KINDS, native.tolist(), prebuilt.tolist(), strict=True):
        table.add(kind, 1e3 * own, 1e3 * general, ratio(general / own))


def print_batch_seconds() -> None:
    with knnd.open(threads=1) as db:
        for dimension, settings in KINDS.values():
            points = _points(11_000, dimension)
            db.create("timed", dimension, **{"algorithm": "kd_tree" if dimension < 10 else "brute"} | settings)
            db.write("timed", points[1_000:])
            db.wait_until_built("timed")
            beam = {"ef": 32} if settings.get("algorithm") == "hnsw" else {}
            print(min(timed(partial(db.query_batch, "timed", points[:1_000], **beam)).seconds for _ in range(15)))
            db.drop("timed")
