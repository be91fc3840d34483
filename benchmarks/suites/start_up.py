"""The main job from a first-ever start to a restart after SIGKILL: which city is nearest, and in which country."""

import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import haversine_distances

from benchmarks.data.low_dimensional import cities
from benchmarks.harness import Options, Table, check_distances, timed
from knnd.model.arrays import Array, Floats
from knnd.model.packed import pack
from tests.servers import Server

EARTH_RADIUS = 6_371_008.8
QUERIES = 300
INDEX = "/indexes/cities"


def run(options: Options) -> None:
    places, countries = cities()
    random = np.random.default_rng(0)
    near = (places[random.integers(len(places), size=QUERIES)] + random.normal(0, 0.1, (QUERIES, 2))).clip(-180, 180)
    queries = np.concatenate([near, random.uniform([-90, -180], [90, 180], (QUERIES // 3, 2))])
    truth = brute_force(places, queries)
    table = Table(
        f"{len(places):,} cities", "start", "/health, s", "first answer, s", "right answers", "kernels compiled"
    )
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder) / "kernels"
        server = Server(folder, env={"KNND_CACHE_DIR": str(kernels)})
        try:
            for start in ("first ever, with the write of all cities", "after SIGKILL", "after SIGTERM"):
                compiled, began = len(list(kernels.glob("*"))), time.perf_counter()
                alive = timed(lambda: server.start(until="/health")).seconds
                if start.startswith("first"):
                    fill(server, places, countries)
                server.wait_until(lambda: server.http.post(f"{INDEX}/query", json={"vector": [0, 0]}).is_success)
                first_answer = time.perf_counter() - began
                check(server, queries, truth, countries)
                server.wait_until_built("cities")
                check(server, queries, truth, countries)
                table.add(start, alive, first_answer, f"all {len(queries)}", len(list(kernels.glob("*"))) - compiled)
                server.kill() if start.startswith("first") else server.stop()
        finally:
            server.close()


def brute_force(places: Floats, queries: Floats) -> tuple[Array, Floats]:
    """The first of the nearest places to each query, and its distance."""
    rows, metres, radians = [], [], np.radians(places)
    for query in np.radians(queries):
        angles = haversine_distances(query[np.newaxis], radians)[0]
        rows.append(angles.argmin())
        metres.append(EARTH_RADIUS * angles.min())
    return np.array(rows), np.array(metres)


def fill(server: Server, places: Floats, countries: Array) -> None:
    server.http.post("/indexes", json={"name": "cities", "dimension": 2, "metric": "haversine"}).raise_for_status()
    server.http.post(
        f"{INDEX}/vectors", json={"vectors": pack(places), "labels": countries.tolist()}
    ).raise_for_status()


def check(server: Server, queries: Floats, truth: tuple[Array, Floats], countries: Array) -> None:
    rows, metres = truth
    body = {"vectors": queries.tolist(), "k": 1}
    found = server.http.post(f"{INDEX}/query/batch", json=body).raise_for_status().json()
    labels = server.http.post(f"{INDEX}/classify/batch", json=body).raise_for_status().json()["labels"]
    check_distances("cities", np.array(found["distances"]), metres)
    if np.ravel(found["ids"]).tolist() != rows.tolist() or labels != countries[rows].tolist():
        raise AssertionError("cities: another city or country than brute force gives")
