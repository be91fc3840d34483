"""What conditions, merging, `ttl` and idempotency keys add to a write, and what a mass expiry does to queries."""

import itertools
import statistics
import time
from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.harness import Options, Table, ratio
from knnd import Client
from tests.servers import temporary_server

STORED = 20_000
SHAPES = {"1 x 2": (1, 2, 300), "100 x 384": (100, 384, 60), "1,000 x 2": (1_000, 2, 60)}  # Points, dimension, rounds.
VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "ttl": {"ttl": 3_600},
    "merge": {"merge": True},
    "only": {"only": "existing"},
    "if": {"if_": {"state": "free"}},
    "if_newer": {"if_newer": "seen"},
    "own key": {},
}
# Lasting points, dimension.
EXPIRIES = {"100,000 of 200,000 x 2": (100_000, 2), "100,000 of 110,000 x 64": (10_000, 64)}
EXPIRING, TTL_SECONDS, WATCHED_SECONDS = 100_000, 6, 1.5


def run(options: Options) -> None:
    writes = Table("A write through the client, median", "points", "plain, ms", *list(VARIANTS)[1:])
    expiry = Table(
        "Single queries around an expiry, ms", "expiring", "p99 before", "p99 during", "longest", "gone after"
    )
    with temporary_server() as server, Client(server.url, chunk_bytes=32 << 20) as client:
        for case, shape in SHAPES.items():
            if options.wants(case):
                plain, *others = write_seconds(client, *shape)
                writes.add(case, 1000 * plain, *(ratio(seconds / plain) for seconds in others))
        for case, (lasting, dimension) in EXPIRIES.items():
            if options.wants(case):
                expiry.add(case, *(1000 * seconds for seconds in around_expiry(client, lasting, dimension)))


def write_seconds(client: Client, points: int, dimension: int, rounds: int) -> list[float]:
    """The variants take turns in a random order. Those with `ttl` have their own index, so no other pays for it."""
    rng, times, seconds = np.random.default_rng(0), itertools.count(), defaultdict(list)

    def columns(ids: Any) -> dict[str, Any]:
        seen = next(times)
        metadata = [{"state": "free", "seen": seen, "car": f"car-{each}", "seats": 4} for each in ids.tolist()]
        return {"vectors": rng.random((len(ids), dimension), np.float32), "ids": ids, "metadata": metadata}

    for name in ("lasting", "expiring"):
        client.create(name, dimension, dtype="float32")
        client.write(name, **columns(np.arange(STORED)))
        client.wait_until_built(name)
    for _ in range(rounds):
        for variant in rng.permutation(list(VARIANTS)).tolist():
            fields = columns(rng.choice(STORED, points, replace=False)) | VARIANTS[variant]
            key = rng.bytes(16).hex() if variant == "own key" else None
            began = time.perf_counter()
            written = client.write("expiring" if variant == "ttl" else "lasting", **fields, idempotency_key=key)
            seconds[variant].append(time.perf_counter() - began)
            assert (len(written["ids"]), written["count"]) == (points, STORED)
    for name in ("lasting", "expiring"):
        client.drop(name)
    return [statistics.median(seconds[variant]) for variant in VARIANTS]


def around_expiry(client: Client, lasting: int, dimension: int) -> tuple[float, ...]:
    """Query without pause, from before the time of expiry until after the rebuild that follows it."""
    rng = np.random.default_rng(0)
    client.create("fleet", dimension, dtype="float32")
    client.write("fleet", rng.random((lasting, dimension), np.float32))
    packed = rng.random((EXPIRING, dimension), np.float32)
    due = time.time() + TTL_SECONDS  # No later than the server's own time, so the delay is not understated.
    for part in np.array_split(packed, 1 + packed.nbytes // (20 << 20)):
        client.write("fleet", part, ttl=due - time.time())
    client.wait_until_built("fleet")
    time.sleep(due - WATCHED_SECONDS - time.time())
    before, during, last_seen = [], [], 0.0
    while (began := time.time()) < due + WATCHED_SECONDS:
        neighbors = client.query("fleet", rng.random(dimension))["neighbors"]
        (before if began < due else during).append(time.time() - began)
        last_seen = began if any(each["id"] >= lasting for each in neighbors) else last_seen
    assert client.describe("fleet")["count"] == lasting
    client.drop("fleet")
    return float(np.percentile(before, 99)), float(np.percentile(during, 99)), max(during), last_seen - due
