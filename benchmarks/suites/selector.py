"""How close `auto` comes to the fastest exact algorithm, and what choosing costs, over many shapes of data."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.data import generated, high_dimensional, low_dimensional
from benchmarks.data.store import Dataset
from benchmarks.exact_engines import Knnd
from benchmarks.harness import Options, Table, check_distances, race, ratio, using_threads
from knnd.search import build
from knnd.search.protocol import SearchParams, Tuning
from knnd.search.space import Space

QUERIES = 128
ALGORITHMS = ("kd_tree", "ball_tree", "brute")
GENERATED = {
    generated.uniform: [
        (100, 2),
        (100, 100),
        (1_000, 20),
        (10_000, 8),
        (10_000, 12),
        (100_000, 16),
        (1_000_000, 2),
        (1_000_000, 10),
    ],
    generated.gaussian: [(5_000, 10), (20_000, 64), (200_000, 12), (100_000, 24)],
    generated.clustered: [(1_000, 5), (10_000, 32), (100_000, 20), (100_000, 128), (1_000_000, 16)],
    generated.low_rank: [(3_000, 784), (20_000, 64), (200_000, 32), (50_000, 256)],
}


def shapes() -> Iterator[tuple[str, str, Callable[[], Dataset]]]:
    for make, sizes in GENERATED.items():
        for count, dimension in sizes:
            yield make.__name__.replace("_", " "), "euclidean", partial(make, count + QUERIES, dimension)
    yield "rank 8", "euclidean", partial(generated.low_rank, 100_000 + QUERIES, 48, 8)
    yield "cities", "haversine", low_dimensional.cities
    yield "depth scan", "euclidean", low_dimensional.depth_scan
    yield "shuttle", "manhattan", low_dimensional.shuttle
    yield "glosses", "cosine", lambda: Dataset(high_dimensional.glosses())
    yield "Fashion-MNIST", "euclidean", lambda: Dataset(high_dimensional.fashion_mnist())


def run(options: Options) -> None:
    title = "`auto` on one thread, microseconds a query at k = 10"
    table = Table(title, "Data", "Shape", *ALGORITHMS, "Chosen", "Against the best", "Choosing, in builds")
    losses, costs = [], []
    for name, metric, load in shapes():
        if options.wants(name):
            with using_threads(1):
                loss, cost, cells = measure(metric, load(), options.repeats)
            table.add(name, *cells, ratio(loss), f"{cost:.2f}")
            losses.append(loss)
            costs.append(cost)
    if losses:
        table.add("mean", *[""] * 5, ratio(sum(losses) / len(losses)), f"{sum(costs) / len(costs):.2f}")
        table.add("worst", *[""] * 5, ratio(max(losses)), f"{max(costs):.2f}")


def measure(metric: str, dataset: Dataset, repeats: int) -> tuple[float, float, list[object]]:
    points, queries = dataset.held_out(QUERIES)
    space = Space(points.shape[1], metric, points.dtype.name)
    build.warm(space)
    builds = race({name: partial(Knnd.build, space, Tuning(name), points) for name in (*ALGORITHMS, "auto")}, 1)
    chosen = builds["auto"].result.structure.plan.algorithm
    again = race({name: partial(Knnd.build, space, Tuning(name), points) for name in (chosen, "auto")}, repeats - 1)
    plain, auto = (min(builds[name].seconds, again[name].seconds) for name in (chosen, "auto"))
    runs = race({name: partial(builds[name].result.search, queries, SearchParams(10)) for name in ALGORITHMS}, repeats)
    for name in ALGORITHMS:
        check_distances(name, runs[name].result.distances, runs[chosen].result.distances, 0)
    times = {name: run.seconds / QUERIES * 1e6 for name, run in runs.items()}
    shape = f"{len(points):,} x {space.dimension}"
    return times[chosen] / min(times.values()), max(0, auto / plain - 1), [shape, *times.values(), chosen]
