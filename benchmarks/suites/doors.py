"""What each door adds to a search: single queries in process, through the client and under load."""

import statistics
import tempfile
from functools import partial

import httpx
import orjson
from scipy.spatial import KDTree

import knnd
from benchmarks.data import low_dimensional
from benchmarks.exact_engines import fill
from benchmarks.harness import Options, Table, check_distances, race, ratio, using_threads
from benchmarks.serving import wrk
from knnd.model.arrays import Floats
from tests.servers import Server

K, SINGLES, ROUNDS = 10, 1_000, 7
PATH, OWN_KEY = "/indexes/points/query", "benchmark"


def run(options: Options) -> None:
    points, queries = low_dimensional.cities().held_out(30_000)
    table = Table("Microseconds a query", "Call", "knnd", "Beside", "Its time", "knnd over it")
    with knnd.open() as db, using_threads(1):
        fill(db, points)
        tree = KDTree(points)
        check_distances("batch", db.query_batch("points", queries, k=K)["distances"], tree.query(queries, K)[0])
        for k in (1, K):
            pair = {"knnd": partial(db.query, "points", k=k), "scipy": partial(tree.query, k=k)}
            _singly(table, f"`knnd.open`, one query, k = {k}", pair, queries)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, env={"KNND_API_KEY": OWN_KEY}) as server,
        knnd.Client(server.url, api_key=OWN_KEY) as client,
    ):
        fill(client, points)
        pair = {"knnd": partial(client.query, "points"), "plain httpx": partial(_post, server.http)}
        _singly(table, "`Client`, one query", pair, queries)
        _under_load(server, client.create_key(["poi*"], "read")["key"], queries)


def _post(http: httpx.Client, query: Floats) -> object:
    return http.post(PATH, json={"vector": query.tolist()}).raise_for_status().json()


def _singly(table: Table, call: str, pair: dict, queries: Floats) -> None:
    loops = {name: lambda ask=ask: [ask(query) for query in queries[:SINGLES]] for name, ask in pair.items()}
    ours, other = (run.seconds / SINGLES * 1e6 for run in race(loops, ROUNDS).values())
    table.add(call, ours, list(pair)[1], other, ratio(ours / other))


def _under_load(server: Server, scoped_key: str, queries: Floats) -> None:
    """The two keys take turns, so that a noisy moment does not fall on one alone."""
    bodies = [orjson.dumps({"vector": query}) for query in queries[:SINGLES].tolist()]
    rates = [
        [wrk.post_in_turn(server.port, PATH, bodies, 1, key=key).rate for key in (OWN_KEY, scoped_key)]
        for _ in range(ROUNDS)
    ]
    table = Table("Single queries a second", "The server's own key", "A scoped key", "Scoped over own")
    medians = map(statistics.median, zip(*rates, strict=True))
    table.add(*medians, ratio(statistics.median(scoped / own for own, scoped in rates)))
