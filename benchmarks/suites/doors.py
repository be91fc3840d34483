"""What each door adds to a search: single queries in process, through the client and under load, and a batch."""

import statistics
import tempfile
from functools import partial

import httpx
import orjson
from scipy.spatial import KDTree

import knnd
from benchmarks.data import low_dimensional
from benchmarks.exact_engines import Knnd
from benchmarks.harness import Options, Table, check_distances, race, ratio, using_threads
from benchmarks.serving import wrk
from knnd.client.methods import BlockingMethods
from knnd.model.arrays import Floats
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.space import Space
from tests.servers import Server

K, SINGLES, ROUNDS = 10, 1_000, 7
PATH, OWN_KEY = "/indexes/cities/query", "benchmark"


def run(options: Options) -> None:
    points, queries = low_dimensional.cities().held_out(30_000)
    table = Table("Microseconds a query", "Call", "knnd", "Beside", "Its time", "knnd over it")
    with knnd.open() as db, using_threads(1):
        _fill(db, points)
        tree, kernels = KDTree(points), Knnd.build(Space(2), Tuning("kd_tree"), points)
        check_distances("batch", db.query_batch("cities", queries, k=K)["distances"], tree.query(queries, K)[0])
        for k in (1, K):
            pair = {"knnd": partial(db.query, "cities", k=k), "scipy": partial(tree.query, k=k)}
            _singly(table, f"`knnd.open`, one query, k = {k}", pair, queries)
        pair = {
            "knnd": partial(db.query_batch, "cities", queries, k=K),
            "the kernels": partial(kernels.search, queries, SearchParams(K)),
        }
        _add(table, "`knnd.open`, a batch", pair, len(queries))
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, env={"KNND_API_KEY": OWN_KEY}) as server,
        knnd.Client(server.url, api_key=OWN_KEY) as client,
    ):
        _fill(client, points)
        pair = {"knnd": partial(client.query, "cities"), "plain httpx": partial(_post, server.http)}
        _singly(table, "`Client`, one query", pair, queries)
        _under_load(server, client.create_key(["cit*"], "read")["key"], queries)


def _fill(door: BlockingMethods, points: Floats) -> None:
    door.create("cities", 2, algorithm="kd_tree")
    door.write("cities", points)
    door.wait_until_built("cities")


def _post(http: httpx.Client, query: Floats) -> object:
    return http.post(PATH, json={"vector": query.tolist()}).raise_for_status().json()


def _singly(table: Table, call: str, pair: dict, queries: Floats) -> None:
    loops = {name: lambda ask=ask: [ask(query) for query in queries[:SINGLES]] for name, ask in pair.items()}
    _add(table, call, loops, SINGLES)


def _add(table: Table, call: str, pair: dict, queries: int) -> None:
    ours, other = (run.seconds / queries * 1e6 for run in race(pair, ROUNDS).values())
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
