"""Batches through the Python client, over loopback, beside libraries that run in process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.data import low_dimensional
from benchmarks.data.store import Dataset
from benchmarks.harness import Options, Table, check_distances, race, ratio
from knnd import Client
from tests.servers import temporary_server

K, VOTERS = 10, 5


def run(options: Options) -> None:
    table = Table("Batches through the client (µs a query)", "Job", "Data", "Cores", "knnd", "Peer", "Lead")
    jobs = [
        ("query", _queries, low_dimensional.cities),
        ("query", _queries, low_dimensional.depth_scan),
        ("classify", _classification, low_dimensional.shuttle),
        ("classify", _classification, low_dimensional.cities),
    ]
    for cores in options.threads:
        with _held_to(cores), temporary_server("--threads", cores) as server:
            for job, measure, load in jobs:
                if options.wants(f"{job} {load.__name__}"):
                    with Client(server.url) as client:
                        own, peer = measure(client, *_stored(client, load()), cores, options.repeats)
                        client.drop("data")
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


def _stored(client: Client, data: Dataset) -> tuple[Dataset, np.ndarray]:
    """Write six sevenths of the data, and hold the rest out as queries."""
    rows, held = Dataset(np.arange(len(data.vectors))).held_out(len(data.vectors) // 7)
    stored = Dataset(data.vectors[rows], data.labels[rows] if len(data.labels) else data.labels)
    client.create("data", stored.vectors.shape[1])
    client.write("data", stored.vectors, labels=stored.labels if len(stored.labels) else None)
    client.wait_until_built("data")
    return stored, data.vectors[held]


def _queries(client: Client, stored: Dataset, queries: np.ndarray, cores: int, repeats: int) -> list[float]:
    contenders = {
        "knnd": partial(client.query_batch, "data", queries, k=K),
        "scipy": partial(KDTree(stored.vectors).query, queries, K, workers=cores),
    }
    own, peer = race(contenders, repeats + 1).values()
    check_distances("query", own.result["distances"], peer.result[0])
    return [1e6 * timing.seconds / len(queries) for timing in (own, peer)]


def _classification(client: Client, stored: Dataset, queries: np.ndarray, cores: int, repeats: int) -> list[float]:
    model = KNeighborsClassifier(VOTERS, n_jobs=cores).fit(stored.vectors, stored.labels)
    contenders = {
        "knnd": partial(client.classify_batch, "data", queries, k=VOTERS),
        "scikit-learn": partial(model.predict, queries),
    }
    own, peer = race(contenders, repeats + 1).values()
    clear = own.result["confidence"] > 0.7  # One tied neighbour cannot overturn these votes.
    if np.mean(own.result["labels"][clear] == peer.result[clear]) < 0.999:
        raise AssertionError("classify: the labels differ")
    return [1e6 * timing.seconds / len(queries) for timing in (own, peer)]
