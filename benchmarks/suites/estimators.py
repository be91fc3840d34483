"""`knnd.sklearn` beside scikit-learn's own estimators, with whichever of its algorithms is fastest."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import datasets, neighbors

import knnd.sklearn
from benchmarks.data import high_dimensional, low_dimensional
from benchmarks.harness import Options, Table, check_distances, geometric_mean, race, ratio, timed, using_threads
from knnd.model.arrays import Array, Floats

ALGORITHMS = ("kd_tree", "ball_tree", "brute")
_SINGLE_QUERIES = 20
_SAMPLE_QUERIES = 200
_HOPELESS = 4  # An algorithm that takes this many times as long as another on a sample is not run in full.
_SHORTEST_RUN = 0.004  # Seconds. Shorter work is repeated in a loop, as often for the peer as for knnd.


class Case(NamedTuple):
    name: str
    known: Floats
    labels: Array
    asked: Floats


_SETS: dict[str, tuple[Callable[[], tuple[Floats, Array]], int, int]] = {  # With the most rows for each table.
    "iris": (partial(datasets.load_iris, return_X_y=True), 150, 150),
    "wine": (partial(datasets.load_wine, return_X_y=True), 178, 178),
    "breast cancer": (partial(datasets.load_breast_cancer, return_X_y=True), 569, 569),
    "digits": (partial(datasets.load_digits, return_X_y=True), 1_797, 1_797),
    "satellite": (low_dimensional.satellite, 6_435, 6_435),
    "letters": (low_dimensional.letters, 20_000, 20_000),
    "shuttle": (low_dimensional.shuttle, 58_000, 58_000),
    "cities": (low_dimensional.cities, 250_000, 250_000),
    "Fashion-MNIST": (high_dimensional.labelled_fashion_mnist, 20_000, 8_000),
}


def run(options: Options) -> None:
    for threads in options.threads:
        with using_threads(threads), warnings.catch_warnings(action="ignore", category=UserWarning):
            _compare("fit and predict", _fit_and_predict, threads, options)
            _compare("outlier factors", _outlier_factors, threads, options)
            _compare("single predict", _single_predictions, threads, options)


def _cases(task: str, options: Options) -> Iterator[Case]:
    """Each set shuffled, with a quarter held out. Outlier factors hold none out."""
    for name, (load, most, most_for_outliers) in _SETS.items():
        if options.wants(f"{task}, {name}"):
            rows, labels = load()
            order = np.random.default_rng(0).permutation(len(rows))
            known = order[: most_for_outliers if task == "outlier factors" else most]
            asked, known = np.split(known, [0 if task == "outlier factors" else len(known) // 4])
            yield Case(name, rows[known], labels[known], rows[asked])


def _fit_and_predict(library: Any, case: Case, **parameters: Any) -> Callable[[], Any]:
    return lambda: library.KNeighborsClassifier(**parameters).fit(case.known, case.labels).predict(case.asked)


def _outlier_factors(library: Any, case: Case, **parameters: Any) -> Callable[[], Any]:
    return lambda: library.LocalOutlierFactor(**parameters).fit(case.known).negative_outlier_factor_


def _single_predictions(library: Any, case: Case, **parameters: Any) -> Callable[[], Any]:
    model = library.KNeighborsClassifier(**parameters).fit(case.known, case.labels)
    return lambda: np.concatenate([model.predict(row[None]) for row in case.asked[:_SINGLE_QUERIES]])


def _compare(task: str, prepare: Callable[..., Callable[[], Any]], threads: int, options: Options) -> None:
    columns = "Set", "Fitted", "knnd, ms", "scikit-learn, ms", "Its best", "Lead"
    table, leads = Table(f"{task.capitalize()}, {threads} threads", *columns), []
    for case in _cases(task, options):
        contenders = {"knnd": prepare(knnd.sklearn, case, n_jobs=threads)}
        for algorithm, jobs in _promising(case, threads):
            contenders[f"{algorithm}, n_jobs={jobs}"] = prepare(neighbors, case, algorithm=algorithm, n_jobs=jobs)
        contenders["knnd"]()
        loops = max(1, int(_SHORTEST_RUN / timed(contenders["knnd"]).seconds))
        times = race({name: partial(_looped, work, loops) for name, work in contenders.items()}, options.repeats)
        own = times.pop("knnd")
        best = min(times, key=lambda name: times[name].seconds)
        _check(case, own.result, times[best].result)
        leads.append(times[best].seconds / own.seconds)
        unit = 1e3 / loops / (_SINGLE_QUERIES if task == "single predict" else 1)
        shape = "{:,} x {}".format(*case.known.shape)
        table.add(case.name, shape, own.seconds * unit, times[best].seconds * unit, best, ratio(leads[-1]))
    if leads:
        table.add("geometric mean", "", "", "", "", ratio(geometric_mean(leads)))


def _looped(work: Callable[[], Any], loops: int) -> Any:
    return [work() for _ in range(loops)][-1]


def _promising(case: Case, threads: int) -> list[tuple[str, int]]:
    """The peer's settings that might be its best. On a large set, a sample of queries rules out the hopeless."""
    algorithms = list(ALGORITHMS)
    if len(case.known) > 5_000:
        sample, part = case.known[-_SAMPLE_QUERIES:], case.known[: 1_000 if case.known.shape[1] > 100 else None]
        fitted = {name: neighbors.NearestNeighbors(algorithm=name).fit(part) for name in ALGORITHMS}
        times = race({name: partial(model.kneighbors, sample) for name, model in fitted.items()}, 2)
        least = min(each.seconds for each in times.values())
        algorithms = [name for name in ALGORITHMS if times[name].seconds < _HOPELESS * least]
    return [(name, jobs) for name in algorithms for jobs in ({threads} if name == "brute" else {1, threads})]


def _check(case: Case, ours: Array, theirs: Array) -> None:
    """Real data has ties between distances, which the two libraries break differently. All else has to be equal."""
    model = knnd.sklearn.NearestNeighbors().fit(case.known)
    sample = (case.asked if len(case.asked) else case.known)[:_SINGLE_QUERIES].astype(np.float64)
    check_distances(case.name, model.kneighbors(sample, 21)[0], np.sort(cdist(sample, case.known))[:, :21])
    if len(case.asked):
        distances = model.kneighbors(case.asked[: len(ours)], 6)[0]
        untied = distances[:, 5] > distances[:, 4] * (1 + 1e-9)
        np.testing.assert_array_equal(ours[untied], theirs[untied], case.name)
    else:
        peer = neighbors.LocalOutlierFactor(metric="precomputed").fit(
            model.kneighbors_graph(case.known, 21, "distance")
        )
        np.testing.assert_allclose(ours, peer.negative_outlier_factor_, rtol=1e-6, err_msg=case.name)
