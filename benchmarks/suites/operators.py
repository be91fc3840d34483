"""Each filter operator's row mask, beside NumPy computing the same mask from a plain column."""

import numpy as np

from benchmarks.harness import Options, Table, race, ratio, timed
from knnd.search.space import Space
from knnd.store import metadata
from knnd.store.filters.parser import parse_filter
from knnd.store.memory import table
from knnd.store.points import Points

COUNT = 1_000_000


def cases(n: np.ndarray, kind: np.ndarray, key: np.ndarray) -> dict[str, tuple]:
    """`n` has 1,000 values, `kind` is one of 7 strings, and `key` is a string of each point's own."""
    some = list(range(0, 1000, 10))
    return {
        "$eq, number": ({"n": 5}, lambda: n == 5),
        "$eq, string": ({"kind": "c3"}, lambda: kind == "c3"),
        "$eq, unique string": ({"key": "k77"}, lambda: key == "k77"),
        "$ne": ({"n": {"$ne": 5}}, lambda: n != 5),
        "$gt and $lte": ({"n": {"$gt": 5, "$lte": 500}}, lambda: (n > 5) & (n <= 500)),
        "$gte and $lt, unique strings": ({"key": {"$gte": "k2", "$lt": "k5"}}, lambda: (key >= "k2") & (key < "k5")),
        "$in, 100 values": ({"n": {"$in": some}}, lambda: np.isin(n, some)),
        "$nin, 100 values": ({"n": {"$nin": some}}, lambda: np.isin(n, some, invert=True)),
        "$exists": ({"n": {"$exists": True}}, lambda: n >= 0),
        "$and": ({"$and": [{"n": 5}, {"kind": "c5"}]}, lambda: (n == 5) & (kind == "c5")),
        "$or": ({"$or": [{"n": 5}, {"kind": "c3"}]}, lambda: (n == 5) | (kind == "c3")),
        "$not": ({"$not": {"n": 5}}, lambda: n != 5),
    }


def run(options: Options) -> None:
    masks = Table(
        "A filter's mask over a million points, ms", "Filter", "knnd", "NumPy", "Gap", "First use of the field"
    )
    n = np.random.default_rng(0).integers(1000, size=COUNT)
    objects = [{"n": value, "kind": f"c{value % 7}", "key": f"k{row}"} for row, value in enumerate(n.tolist())]
    points = Points(np.arange(COUNT), np.zeros((COUNT, 1)), metadata.encode(objects))
    kind, key = (np.array([item[name] for item in objects]) for name in ("kind", "key"))
    for name, (document, floor) in cases(n, kind, key).items():
        if options.wants(name):
            rows, where = table.Table(Space(1)), parse_filter(document)
            rows.append(points)
            contenders = {"knnd": lambda rows=rows, where=where: where.mask(rows, 0, len(rows)), "NumPy": floor}
            first = timed(contenders["knnd"])
            ours, theirs = race(contenders, options.repeats).values()
            np.testing.assert_array_equal(ours.result, theirs.result)
            times = (1e3 * ours.seconds, 1e3 * theirs.seconds)
            masks.add(name, *times, ratio(ours.seconds / theirs.seconds), 1e3 * first.seconds)
