"""Single queries and ingest over the network, beside Chroma, Redis and a plain FastAPI route.

`--only` takes words of "<data>: <server>", such as `cities` or `knnd`. The peers are slow to fill, so what they have
ingested is kept, with its time, until the folder `served` in the benchmark cache is deleted.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path

from benchmarks.data import low_dimensional
from benchmarks.data.high_dimensional import glosses
from benchmarks.data.sphere import unit_vectors
from benchmarks.data.store import FOLDER
from benchmarks.harness import Options, Table, ratio, timed
from benchmarks.serving import closed_loop
from benchmarks.serving.contenders import PROGRAMS, Chroma, Contender, Knnd, PlainFastApi
from benchmarks.serving.redis_sets import Redis
from benchmarks.serving.workload import Share, Workload

POINTS, QUERIES = 100_000, 1_000
TURNS = 20_000  # Far more filters than a server keeps the rows of.
WARM_SECONDS, CHECK_SECONDS, LOAD_SECONDS = 2, 1, 3

Start = Callable[[Workload, Path], Contender]
REDIS: dict[str, Start] = {"Redis": Redis, "Redis, NOTHREAD": partial(Redis, search=("NOTHREAD",))}


def cities() -> Workload:
    points, queries = low_dimensional.cities().held_out(QUERIES)
    return Workload("cities", "euclidean", points[:POINTS], queries)


def cities_on_the_sphere() -> Workload:
    """Redis has no metric but cosine."""
    flat = cities()
    return Workload("sphere", "cosine", unit_vectors(flat.points), unit_vectors(flat.queries))


def embeddings() -> Workload:
    vectors = glosses()
    return Workload("glosses", "cosine", vectors[:POINTS], vectors[-QUERIES:])


CASES: dict[str, tuple[Callable[[], Workload], tuple[int, ...], dict[str, Start]]] = {
    "cities": (cities, (100,), {"knnd": Knnd, "FastAPI and scipy": PlainFastApi, "Chroma": Chroma}),
    "sphere": (cities_on_the_sphere, (100, 50, 1), {"knnd": Knnd, **REDIS}),
    "glosses": (
        embeddings,
        (100, 50, 1),
        {"knnd, recall 0.98": partial(Knnd, recall=0.98), "knnd, exact": Knnd, "Chroma": Chroma, **REDIS},
    ),
}


def run(options: Options) -> None:
    queries = Table("Single queries", "data", "matching", "server", "a second", "p99, ms", "recall", "knnd's lead")
    ingests = []
    for data, (make_workload, percents, starts) in CASES.items():
        wanted = {name: start for name, start in starts.items() if options.wants(f"{data}: {name}")}
        for name in [name for name in wanted if not shutil.which(PROGRAMS.get(name.split(",")[0], sys.executable))]:
            print(f"{data}: {name} is left out, because a program that it needs is not installed", file=sys.stderr)
            del wanted[name]
        workload, first_rates = make_workload() if wanted else None, {}
        for name, start in wanted.items():
            with filled(name, start, workload) as (contender, seconds):
                if seconds[1] > 0.001 and "NOTHREAD" not in name:
                    ingests.append((data, name, *seconds))
                for share in map(Share, percents):
                    requests = [contender.request(*turn) for turn in workload.turns(share, TURNS)]
                    load = partial(closed_loop.for_seconds, contender.port, is_whole=contender.is_whole)
                    load(requests[::-1], seconds=WARM_SECONDS)  # From the other end, so that no filter is cached.
                    recall = workload.recall(checked_answers(contender, share), share)
                    rate, p99_ms = load(requests[QUERIES:], seconds=LOAD_SECONDS)
                    lead = ratio(first_rates.setdefault(share, rate) / rate)
                    queries.add(data, f"{share.percent}%", name, rate, p99_ms, f"{recall:.4f}", lead)
    table = Table(f"Ingest of {POINTS:,} points, s", "data", "server", "acknowledged and searchable", "built")
    for row in ingests:
        table.add(*row)


@contextmanager
def filled(name: str, start: Start, workload: Workload) -> Iterator[tuple[Contender, list[float]]]:
    """A running server with all points, and the seconds until they were searchable and until all was built."""
    with tempfile.TemporaryDirectory() as temporary:
        peer = name.split(",")[0]
        folder = FOLDER / "served" / f"{workload.name}-{peer}" if peer in PROGRAMS else Path(temporary)
        record = folder / "seconds.json"
        if not record.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        with start(workload, folder) as contender:
            if not record.exists():
                acknowledged = timed(contender.ingest).seconds
                built = acknowledged + timed(contender.wait_until_built).seconds
                if isinstance(contender, Redis):
                    contender.save()
                record.write_text(json.dumps([acknowledged, built]))
            yield contender, json.loads(record.read_text())


def checked_answers(contender: Contender, share: Share) -> list[list[int]]:
    """The answers to as many queries as fit the time."""
    answers = contender.answers(share)
    first, end = next(answers), time.monotonic() + CHECK_SECONDS
    return [first, *takewhile(lambda _: time.monotonic() < end, answers)]
