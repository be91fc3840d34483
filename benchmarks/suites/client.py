"""Batches through the Python client, over loopback, beside libraries that run in process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.data import low_dimensional
from benchmarks.data.store import Dataset
from benchmarks.exact_engines import at_their_best, fill, kd_trees, race_nearest
from benchmarks.harness import Options, Table, race, ratio, using_threads
from knnd import Client
from tests.servers import temporary_server

VOTERS = 5


def run(options: Options) -> None:
    table = Table("Batches through the client (µs a query)", "Job", "Data", "Cores", "knnd", "Peer", "Lead")
    jobs = [
        ("query", _queries, low_dimensional.building),
        ("query", _queries, low_dimensional.cities),
        ("query", _queries, low_dimensional.depth_scan),
        ("query", _queries, low_dimensional.latitudes),
        ("query, k = 500", partial(_queries, k=500, count=2_000), low_dimensional.building),
        ("query, p = 2.5", partial(_queries, p=2.5), low_dimensional.building),
        ("classify", _classification, low_dimensional.shuttle),
        ("classify", _classification, low_dimensional.cities),
    ]
    for cores in options.threads:
        with _held_to(cores), using_threads(cores), temporary_server("--threads", cores) as server:
            for job, measure, load in jobs:
                if options.wants(f"{job} {load.__name__}"):
                    with Client(server.url) as client:
                        own, peer = measure(client, load(), cores, options.repeats + 1)
                        client.drop("points")
                    table.add(job, load.__name__, cores, own, peer, ratio(peer / own))


@contextmanager
def _held_to(cores: int) -> Iterator[None]:
    """Client and server share the cores that the peer has to itself. A new process inherits the limit."""
    process = psutil.Process()
    usable = process.cpu_affinity()
    process.cpu_affinity(usable[:cores])
    try:
        yield
    finally:
        process.cpu_affinity(usable)


def _queries(
    client: Client, data: Dataset, cores: int, repeats: int, k: int = 10, p: float = 2, count: int = 30_000
) -> list[float]:
    points, queries = data.held_out(30_000)
    fill(client, points, **({} if p == 2 else {"metric": "minkowski", "p": p}))
    peers = at_their_best(list(kd_trees(points, p)), queries[:count], k)
    times = race_nearest(client, peers, queries[:count], k, repeats)
    return [times.pop("knnd"), min(times.values())]


def _classification(client: Client, data: Dataset, cores: int, repeats: int) -> list[float]:
    """A seventh of the data is held out."""
    rows, held = Dataset(np.arange(len(data.vectors))).held_out(len(data.vectors) // 7)
    stored, queries = Dataset(data.vectors[rows], data.labels[rows]), data.vectors[held]
    client.create("points", stored.vectors.shape[1])
    client.write("points", stored.vectors, labels=stored.labels)
    client.wait_until_built("points")
    model = KNeighborsClassifier(VOTERS, n_jobs=cores).fit(stored.vectors, stored.labels)
    contenders = {
        "knnd": partial(client.classify_batch, "points", queries, k=VOTERS),
        "scikit-learn": partial(model.predict, queries),
    }
    own, peer = race(contenders, repeats).values()
    clear = own.result["confidence"] > 0.7  # One tied neighbour cannot overturn these votes.
    if np.mean(own.result["labels"][clear] == peer.result[clear]) < 0.999:
        raise AssertionError("classify: the labels differ")
    return [1e6 * timing.seconds / len(queries) for timing in (own, peer)]
