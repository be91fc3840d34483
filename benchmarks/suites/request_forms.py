"""Each form of request over HTTP, beside a floor.

The floor is the same call in process, plus an empty round trip, plus orjson parsing the request's bytes and writing
the response's. The second table has what filters add to a single exact query.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson

from benchmarks.data.high_dimensional import glosses
from benchmarks.harness import Options, Table, check_distances, ratio
from benchmarks.serving.wire import Wire, encode
from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.writes import Write
from knnd.model.arrays import Floats
from knnd.model.packed import pack
from knnd.model.settings import NewIndex
from knnd.search.protocol import SearchParams
from knnd.store import id_rules, metadata
from knnd.store import reads as reading
from knnd.store.points import STORED, Columns
from tests.servers import Server, temporary_server

PATH = "/indexes/points"
SECONDS = 0.05  # To spend on the repeats of one timing.
IDS, LABELLED = Columns(ids=True), Columns(ids=True, fields=("label",))
SHAPES = {  # Points, dimension, dtype, type of id, and how many points make a large request.
    "200k x 3": (200_000, 3, "float64", int, 100_000),
    "200k x 3, string ids": (200_000, 3, "float64", str, 100_000),
    "5k x 1,536": (5_000, 1_536, "float32", int, 500),
}

Form = tuple[str, str, Any, Callable[[], object]]  # Name, path, body (None for a GET), and the call in process.


@dataclass
class Data:
    vectors: Floats
    ids: list[Any]
    metadata: list[dict[str, Any]]

    @staticmethod
    def around(vectors: Floats, id_type: type) -> "Data":
        """`label` follows the first coordinate; `rank` is independent of position."""
        count = len(vectors)
        fields = zip(vectors[:, 0].argsort().argsort() * 1000 // count, np.arange(count) % 1000, strict=True)
        objects = [{"label": int(label), "rank": int(rank), "kind": f"k{rank % 7}"} for label, rank in fields]
        return Data(vectors, [id_type(row) for row in range(count)], objects)

    def body(self, start: int, stop: int, form: Callable[[Floats], Any] = pack) -> dict[str, Any]:
        return {
            "vectors": form(self.vectors[start:stop]),
            "ids": self.ids[start:stop],
            "metadata": self.metadata[start:stop],
        }

    def write(self, stop: int) -> Write:
        return Write(
            id_rules.parse_ids(self.ids[:stop], None), self.vectors[:stop], metadata.encode(self.metadata[:stop])
        )


def run(options: Options) -> None:
    random = np.random.default_rng(0)
    with temporary_server() as server, closing(Wire(server.port)) as wire:
        for case, (count, dimension, dtype, id_type, many) in SHAPES.items():
            if options.wants(f"forms {case}"):
                data = Data.around(random.random((count, dimension), dtype), id_type)
                with closing(Database(server.folder / case)) as catalog:
                    twin = catalog.create(NewIndex(name="twin", dimension=dimension, dtype=dtype), data.write(count))
                    fill(server, wire, data)
                    time_forms(
                        Table(f"{case}, ms", "request", "HTTP", "floor", "ratio"), server, wire, data, twin, many
                    )
        table = Table("A filtered query over the unfiltered one", "points", "field", "none, µs", *SELECTIVITIES)
        for case, vectors in {
            "1M x 3": lambda: random.random((1_000_200, 3)),
            "100k x 256": lambda: glosses()[:100_200],
        }.items():
            if options.wants(f"filters {case}"):
                queries, points = np.split(vectors(), [200])
                data = Data.around(points, str)
                fill(server, wire, data)
                for field in ("rank", "label"):
                    table.add(case, field, *filter_costs(wire, data, queries, field))


def fill(server: Server, wire: Wire, data: Data) -> None:
    wire.send("DELETE", PATH)
    wire.post("/indexes", {"name": "points", "dimension": data.vectors.shape[1], "dtype": data.vectors.dtype.name})
    step = min(200_000, (16 << 20) // data.vectors[0].nbytes)
    for start in range(0, len(data.ids), step):
        wire.call("POST", f"{PATH}/vectors", data.body(start, start + step))
    server.wait_until_built("points")


def typical(work: Callable[[], object]) -> float:
    """The median of at least three runs."""
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def time_forms(table: Table, server: Server, wire: Wire, data: Data, twin: Index, many: int) -> None:
    round_trip = typical(partial(wire.call, "GET", "/health"))
    for name, path, body, in_process in (*reads(data, twin, many), *changes(data, twin, many)):
        request = b"" if body is None else encode(body)
        call = partial(wire.call, "GET" if body is None else "POST", PATH + path, request)
        twin.wait_until_built()
        floor = round_trip + typical(in_process)
        twin.wait_until_built()
        answer, seconds = orjson.loads(call()), typical(call)
        server.wait_until_built("points")
        floor += typical(partial(orjson.loads, request or b"0")) + typical(partial(orjson.dumps, answer))
        table.add(name, 1000 * seconds, 1000 * floor, ratio(seconds / floor))


def reads(data: Data, twin: Index, many: int) -> Iterator[Form]:
    def search(queries: Floats, columns: Columns, **request: Any) -> Callable[[], Any]:
        return lambda: reading.neighbors(twin.view, vectors=queries, request=SearchParams(**request), columns=columns)

    queries = np.random.default_rng(1).random(data.vectors[:many].shape, data.vectors.dtype)
    one, tenth, everything = queries[:1], queries[: many // 10], STORED._replace(fields=("label",))
    radius, first = float(search(one, IDS, k=10)().distances[-1]), id_rules.parse_ids(data.ids[:1], None)
    yield "query", "/query", {"vector": one[0]}, search(one, LABELLED, k=10)
    yield "query, packed", "/query", {"vector": pack(one[0])}, search(one, LABELLED, k=10)
    yield "query by id", "/query", {"id": data.ids[0]}, search(data.vectors[:1], LABELLED, k=10)
    yield "query by radius", "/query", {"vector": one[0], "radius": radius}, search(one, LABELLED, radius=radius)
    yield "query, k = 1,000", "/query", {"vector": one[0], "k": 1_000}, search(one, LABELLED, k=1_000)
    body = {"vector": one[0], "include": ["vector", "metadata"]}
    yield "query, include all", "/query", body, search(one, everything, k=10)
    yield "get", f"/vectors/{data.ids[0]}", None, lambda: twin.view.get(first)
    for suffix, form in (("", np.asarray), (", packed", pack)):
        batch = {"vectors": form(queries), "packed": form is pack}
        yield (
            f"batch of 10{suffix}",
            "/query/batch",
            batch | {"vectors": form(queries[:10])},
            search(queries[:10], IDS, k=10),
        )
        yield f"batch of {many:,}{suffix}", "/query/batch", batch, search(queries, IDS, k=10)
        full = batch | {"vectors": form(tenth), "include": ["vector", "metadata", "label"]}
        yield f"batch of {len(tenth):,}, include all{suffix}", "/query/batch", full, search(tenth, everything, k=10)
        page = {"limit": len(tenth), "packed": form is pack}
        yield f"list {len(tenth):,}{suffix}", "/vectors/list", page, lambda: twin.view.page(None, len(tenth))


def changes(data: Data, twin: Index, many: int) -> Iterator[Form]:
    yield "write 1", "/vectors", data.body(0, 1, np.asarray), partial(twin.write, data.write(1))
    for suffix, form in (("", np.asarray), (", packed", pack)):
        yield f"write {many:,}{suffix}", "/vectors", data.body(0, many, form), partial(twin.write, data.write(many))
    ids = data.write(many).ids
    yield f"delete {many:,} again", "/vectors/delete", {"ids": data.ids[:many]}, partial(twin.delete, ids, None)


SELECTIVITIES = {"0.1%": 1, "1%": 10, "10%": 100, "50%": 500, "99%": 990}


def filter_costs(wire: Wire, data: Data, queries: Floats, field: str) -> list[Any]:
    values, limits = np.array([item[field] for item in data.metadata]), [None, *SELECTIVITIES.values()]
    times: dict[int | None, list[float]] = {limit: [] for limit in limits}
    for position, query in enumerate(queries):
        for limit in limits:
            body = encode({"vector": query, "filter": limit and {field: {"$lt": limit}}})
            began = time.perf_counter()
            answer = wire.call("POST", f"{PATH}/query", body)
            times[limit].append(time.perf_counter() - began)
            if position == 0:
                truth = np.sort(np.linalg.norm(data.vectors[values < (limit or np.inf)] - query, axis=1))[:10]
                found = np.array([neighbor["distance"] for neighbor in orjson.loads(answer)["neighbors"]])
                check_distances(field, found, truth, 1e-5)
    unfiltered, *filtered = (statistics.mean(seconds[2:]) for seconds in times.values())
    return [1e6 * unfiltered, *(ratio(seconds / unfiltered) for seconds in filtered)]
