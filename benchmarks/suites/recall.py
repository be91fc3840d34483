"""Whether the recall that was asked for is reached on held-out queries, and what filters cost."""

from functools import partial

import numpy as np

from benchmarks.data import low_dimensional
from benchmarks.data.high_dimensional import glosses
from benchmarks.embedding_cases import Case, real_cases, recall_of
from benchmarks.harness import Options, Table, race, ratio, using_threads
from knnd.search.protocol import SearchParams, Structure, Tuning

_TARGETS, _KS, _SHARES = (0.9, 0.95, 0.99), (1, 10, 100), (0.001, 0.01, 0.1, 0.5, 0.99)
_QUERIES, _SINGLES = 2_000, 200


def run(options: Options) -> None:
    table = Table("Recall on held-out queries", "data", "situation", *(f"target {target}" for target in _TARGETS))
    graphs = []
    for case in real_cases(options):
        graphs.append((case, (by_target := _graphs(case))[1]))
        _add_situations(table, case, by_target)
        replaced = _after_replacing_half(case)
        _add(table, case, "half replaced", [case.build(Tuning("hnsw", t), *replaced) for t in _TARGETS], 10)
    if options.wants("traps"):
        for case in _traps():
            by_target = _graphs(case)
            _add(table, case, f"by {by_target[1].plan.algorithm}", by_target, 10)
    _filter_costs(graphs, options)


def _graphs(case: Case) -> list[Structure]:
    first = case.build(Tuning("hnsw", _TARGETS[0]))
    return [first, *(case.build(Tuning("hnsw", target), previous=first) for target in _TARGETS[1:])]


def _add(table: Table, case: Case, situation: str, structures: list[Structure], k: int) -> None:
    queries = case.queries[:_QUERIES]
    true = case.search(structures[0], queries, SearchParams(k, exact=True)).distances.reshape(-1, k)
    answers = [case.search(case.settled(structure, k), queries, SearchParams(k)) for structure in structures]
    cells = ("exact" if found.exact else f"{recall_of(found.distances.reshape(-1, k), true):.3f}" for found in answers)
    table.add(case.name, situation, *cells)


def _add_situations(table: Table, case: Case, graphs: list[Structure]) -> None:
    for k in _KS:
        _add(table, case, f"k = {k}", graphs, k)
    order = {"random": np.random.default_rng(0).random(len(case.points)), "regional": case.points @ case.points[0]}
    for (kind, values), share in ((entry, share) for entry in order.items() for share in _SHARES):
        mask = values <= np.quantile(values, share)
        _add(table, case, f"{share:.1%} {kind} filter", [_in_steady_use(case, part, mask) for part in graphs], 10)


def _in_steady_use(case: Case, graph: Structure, mask: np.ndarray) -> Structure:
    return case.settled(graph.restricted(mask), 10)


def _after_replacing_half(case: Case) -> tuple[np.ndarray, Structure]:
    """Two thirds of the points start, and the last third replaces half of them in four steps."""
    third, graph = len(case.points) // 3, None
    for step in range(5):
        rows = np.arange(2 * third) + step * third // 4
        graph = case.build(Tuning("hnsw", 0.95), rows, graph)
    return rows, graph


def _traps() -> list[Case]:
    wide, random = glosses()[:52_000] * np.r_[100, np.ones(255)], np.random.default_rng(0)
    lengths = glosses()[:52_000] * random.lognormal(0, 0.3, (52_000, 1))
    splits = {
        ("shuttle", "euclidean"): low_dimensional.shuttle().held_out(_QUERIES),
        ("cities", "euclidean"): low_dimensional.cities().held_out(_QUERIES),
        ("glosses, one dimension 100x wider", "euclidean"): np.split(wide, [50_000]),
        ("glosses of mixed lengths, dot", "dot"): np.split(lengths, [50_000]),
    }
    return [Case(*key, *(part.astype(np.float32) for part in parts)) for key, parts in splits.items()]


def _filter_costs(graphs: list[tuple[Case, Structure]], options: Options) -> None:
    columns = ("data", "recall", "queries", "unfiltered, microseconds", *(f"{share:.1%}" for share in _SHARES))
    table = Table("What a random filter costs, one thread", *columns)
    for case, graph in graphs:
        values = np.random.default_rng(0).random(len(case.points))
        parts = [case.settled(graph, 10), *(_in_steady_use(case, graph, values < share) for share in _SHARES)]
        forms = ("batch", 512, case.search), ("single", _SINGLES, case.one_by_one)
        for exact, (form, count, answer) in ((exact, form) for exact in (True, False) for form in forms):
            queries, request = case.queries[: count // (4 if exact else 1)], SearchParams(10, exact=exact)
            with using_threads(1):
                whole, *runs = race(
                    {str(i): partial(answer, p, queries, request) for i, p in enumerate(parts)}, options.repeats
                ).values()
            costs = (ratio(run.seconds / whole.seconds) for run in runs)
            table.add(case.name, 1 if exact else 0.95, form, whole.seconds / len(queries) * 1e6, *costs)
