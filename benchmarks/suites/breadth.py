"""`knnd.open` on every metric and kind of query, beside the fastest peer for each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import faiss
import numpy as np
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks.data import generated
from benchmarks.data.sphere import unit_vectors
from benchmarks.exact_engines import Peer, kd_trees, opened, race_nearest
from benchmarks.harness import Options, Table, check_distances, race, ratio, timed, using_threads
from knnd.client.methods import BlockingMethods
from knnd.kernels.distance.metrics import EARTH_RADIUS
from knnd.model.arrays import Floats
from knnd.search.space import Space

POINTS, QUERIES = 50_000, 5_000
SECONDS = 0.15  # A peer gets as many of the queries as it answers in this time,
BLAS_QUERIES = 1_000  # but faiss needs this many to be at its best.

Result = tuple[str, float, float]  # The fastest peer, and the microseconds a query of knnd and of that peer.


class Case(NamedTuple):
    space: Space
    k: int = 10
    mode: str = "batch"  # Or "single" or "radius".

    def __str__(self) -> str:
        space = self.space
        metric = space.metric if space.p is None else f"p = {space.p:g}"
        return f"{metric}, {space.dimension}-d, k = {self.k:,}, {self.mode}"


def cases() -> Iterator[Case]:
    yield Case(Space(20))
    for dimension in (5, 50):
        yield from (Case(Space(dimension, metric)) for metric in ("euclidean", "manhattan", "chebyshev"))
        yield from (Case(Space(dimension, "minkowski", p=p)) for p in (3, 1.5))
        yield from (Case(Space(dimension, metric, "float32")) for metric in ("cosine", "dot"))
    yield Case(Space(2, "haversine"))
    for space in (Space(2, "haversine"), Space(5), Space(50)):
        yield from (Case(space, 1_000), Case(space, mode="single"), Case(space, mode="radius"))


def run(options: Options) -> None:
    table = Table("Gaussian points on one thread, microseconds a query", "Case", "knnd", "Fastest peer", "Lead")
    for case in cases():
        if options.wants(str(case)):
            with using_threads(1):
                table.add(case, *measure(case, options.repeats))


def measure(case: Case, repeats: int) -> tuple[float, str, str]:
    space, spread = case.space, 15 if case.space.metric == "haversine" else 1
    points, queries = np.split(
        space.checked(generated.gaussian(POINTS + QUERIES, space.dimension).vectors * spread), [POINTS]
    )
    with opened(points, metric=space.metric, p=space.p) as db:
        if case.mode == "radius":
            name, mine, theirs = race_radius(db, space, points, queries, repeats)
        else:
            racer = race_single if case.mode == "single" else race_batch
            name, mine, theirs = racer(db, case, list(peers_for(space, points)), queries, repeats)
    return mine, f"{theirs:,.{1 if theirs < 100 else 0}f} ({name})", ratio(theirs / mine)


def peers_for(space: Space, points: Floats) -> Iterator[Peer]:
    p = space.p or {"manhattan": 1, "chebyshev": np.inf}.get(space.metric, 2)
    embed, report = to_euclidean(space), from_euclidean(space)
    found = []
    if space.metric != "dot" and space.dimension <= 20:
        found += kd_trees(embed(points), p)
    if space.dimension >= 20 or space.metric == "dot":
        found.append(faiss_flat(space, embed(points), p))
    if space.dimension >= 20 and space.metric != "dot":
        found.append(Peer("scikit-learn", NearestNeighbors(algorithm="brute", p=p).fit(embed(points)).kneighbors))
    for name, nearest, distances in found:
        yield Peer(
            name,
            lambda queries, k, nearest=nearest: nearest(embed(queries), k),
            lambda result, distances=distances: report(distances(result)),
        )


def faiss_flat(space: Space, points: Floats, p: float) -> Peer:
    """faiss works in float32 whatever it is given."""
    known = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}
    metric = faiss.METRIC_INNER_PRODUCT if space.metric == "dot" else known.get(p, faiss.METRIC_Lp)
    index = faiss.IndexFlat(space.dimension, metric)
    index.metric_arg = p
    index.add(points)
    if space.metric == "dot":
        return Peer("faiss", index.search, lambda result: -result[0])
    return Peer("faiss", index.search, lambda result: result[0] ** (1 if p == np.inf else 1 / p))


def to_euclidean(space: Space) -> Callable[[Floats], Floats]:
    """The fastest way to use these peers on a sphere is on unit vectors."""
    if space.metric == "cosine":
        return lambda vectors: vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit_vectors if space.metric == "haversine" else lambda vectors: vectors


def from_euclidean(space: Space) -> Callable[[Floats], Floats]:
    if space.metric == "haversine":
        return lambda chords: 2 * EARTH_RADIUS * np.arcsin(chords / 2)
    return lambda chords: chords**2 / 2 if space.metric == "cosine" else chords


def race_batch(db: BlockingMethods, case: Case, peers: list[Peer], queries: Floats, repeats: int) -> Result:
    k, uses_blas = case.k, case.space.metric in ("euclidean", "cosine", "dot")

    def affordable(peer: Peer) -> Floats:
        if uses_blas and peer.name in ("faiss", "scikit-learn"):
            return queries[:BLAS_QUERIES]
        return queries[: max(2, int(SECONDS / timed(partial(peer.nearest, queries[:2], k)).seconds * 2))]

    shares = [affordable(peer) for peer in peers]
    speeds = [
        timed(partial(peer.nearest, some, k)).seconds / len(some) for peer, some in zip(peers, shares, strict=True)
    ]
    peer, some = peers[np.argmin(speeds)], shares[np.argmin(speeds)]
    mine, theirs = race_nearest(db, {peer.name: peer}, some, k, repeats, tolerance=1e-4).values()
    return peer.name, mine, theirs


def race_single(db: BlockingMethods, case: Case, peers: list[Peer], queries: Floats, repeats: int) -> Result:
    k, singles = case.k, list(queries[: 300 if case.space.dimension < 20 else 20, None])
    contenders = {str(i): lambda peer=peer: [peer.nearest(one, k) for one in singles] for i, peer in enumerate(peers)}
    runs = race({"knnd": lambda: [db.query("points", one[0], k=k) for one in singles], **contenders}, repeats)
    mine, fastest = runs.pop("knnd"), min(runs, key=lambda i: runs[i].seconds)
    for found, expected in zip(mine.result, runs[fastest].result, strict=True):
        distances = np.array([neighbor["distance"] for neighbor in found["neighbors"]])
        check_distances(fastest, distances, peers[int(fastest)].distances(expected), 1e-4)
    return peers[int(fastest)].name, *(run.seconds / len(singles) * 1e6 for run in (mine, runs[fastest]))


def race_radius(db: BlockingMethods, space: Space, points: Floats, queries: Floats, repeats: int) -> Result:
    """The radius is the median distance to the 10th neighbour."""
    embed, queries = to_euclidean(space), queries[:BLAS_QUERIES]
    radius = float(np.median(db.query_batch("points", queries, k=10)["distances"][:, -1]))
    if space.dimension >= 20:
        index = faiss.IndexFlatL2(space.dimension)
        index.add(points)
        name, work, count = "faiss", partial(index.range_search, queries, radius**2), lambda found: found[0][-1]
    else:
        tree = KDTree(embed(points))
        chord = 2 * np.sin(radius / EARTH_RADIUS / 2) if space.metric == "haversine" else radius
        name, count = "scipy", lambda found: sum(map(len, found))
        work = lambda: tree.query_ball_point(embed(queries), chord, return_sorted=False)  # noqa: E731
    mine, theirs = race(
        {"knnd": partial(db.query_batch, "points", queries, radius=radius), name: work}, repeats
    ).values()
    check_distances(
        name, np.array([sum(map(len, mine.result["ids"]))]), np.array([count(theirs.result)], np.int64), 1e-3
    )
    return name, *(run.seconds / len(queries) * 1e6 for run in (mine, theirs))
