"""What filters cost an approximate search through `knnd.open`, and whether it keeps its recall under them."""

from functools import partial

import numpy as np

from benchmarks.embedding_cases import graph_cases, recall_of, settle
from benchmarks.harness import Options, Table, race, ratio, using_threads

_K, _TARGET, _SHARES = 10, 0.95, (0.001, 0.01, 0.1, 0.5, 0.99)
_BATCH, _SINGLES = 2_000, 200


def run(options: Options) -> None:
    columns = ("data", "queries", "least recall", *(f"{share:.1%}" for share in _SHARES))
    table = Table("Time under a random filter over the time without, one thread", *columns)
    filters = [None, *({"rank": {"$lt": share}} for share in _SHARES)]
    for case in graph_cases(options):
        ranks = [{"rank": rank} for rank in np.random.default_rng(0).random(len(case.points)).tolist()]
        with case.opened(ranks, recall=_TARGET) as db, using_threads(1):
            for chosen in filters:
                settle(db, case.queries[-_BATCH:], k=_K, filter=chosen)
            trues = [_in_a_batch(db, case.queries[:_BATCH], chosen, exact=True) for chosen in filters]
            for form, count, answer in (("batch", _BATCH, _in_a_batch), ("one at a time", _SINGLES, _one_at_a_time)):
                searches = {str(chosen): partial(answer, db, case.queries[:count], chosen) for chosen in filters}
                runs = list(race(searches, options.repeats).values())
                least = min(recall_of(run.result, true[:count]) for run, true in zip(runs, trues, strict=True))
                table.add(case.name, form, f"{least:.3f}", *(ratio(run.seconds / runs[0].seconds) for run in runs[1:]))


def _in_a_batch(db, queries: np.ndarray, chosen: dict | None, exact: bool = False) -> np.ndarray:
    return db.query_batch("points", queries, k=_K, filter=chosen, exact=exact)["distances"]


def _one_at_a_time(db, queries: np.ndarray, chosen: dict | None) -> np.ndarray:
    answers = (db.query("points", query, k=_K, filter=chosen)["neighbors"] for query in queries)
    return np.array([[found["distance"] for found in answer] for answer in answers])
