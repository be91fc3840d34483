"""`knnd.sklearn` beside scikit-learn's own estimators, with whichever of its algorithms is fastest."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets, neighbors

import knnd.sklearn
from benchmarks.data import high_dimensional, low_dimensional
from benchmarks.harness import Options, Table, check_distances, geometric_mean, race, ratio, timed, using_threads
from knnd.model.arrays import Array, Floats

ALGORITHMS = ("kd_tree", "ball_tree", "brute")
_SINGLE_QUERIES = 20
_SAMPLE_QUERIES = 200
_HOPELESS = 4  # An algorithm that takes this many times as long as another on a sample is not run in full.
_SHORT_RUN = 0.002  # Seconds. Runs this short are repeated more often.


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
    columns = "Set", "Fitted", "Queries", "knnd, ms", "scikit-learn, ms", "Its best", "Lead", "Equal"
    table, leads = Table(f"{task.capitalize()}, {threads} threads", *columns), []
    calls = _SINGLE_QUERIES if task == "single predict" else 1
    for case in _cases(task, options):
        ours = prepare(knnd.sklearn, case, n_jobs=threads)
        ours()
        peers = {
            f"{algorithm}, n_jobs={jobs}": prepare(neighbors, case, algorithm=algorithm, n_jobs=jobs)
            for algorithm, jobs in _promising(case, threads)
        }
        times = race({"knnd": ours, **peers}, options.repeats * (10 if timed(ours).seconds < _SHORT_RUN else 1))
        own = times.pop("knnd")
        best = min(times, key=lambda name: times[name].seconds)
        leads.append(times[best].seconds / own.seconds)
        queries = 1 if calls > 1 else len(case.asked) or len(case.known)
        milliseconds = own.seconds * 1e3 / calls, times[best].seconds * 1e3 / calls
        shape, equal = "{:,} x {}".format(*case.known.shape), _equal_share(case, own.result, times[best].result)
        table.add(case.name, shape, queries, *milliseconds, best, ratio(leads[-1]), f"{equal:.1%}")
    if leads:
        table.add("geometric mean", "", "", "", "", "", ratio(geometric_mean(leads)), "")


def _promising(case: Case, threads: int) -> list[tuple[str, int]]:
    """The peer's settings that might be its best. On a large set, a sample of queries rules out the hopeless."""
    algorithms = ALGORITHMS
    if len(case.known) > 5_000:
        sample, part = case.known[:_SAMPLE_QUERIES], case.known[:: 8 if case.known.shape[1] > 100 else 1]
        fitted = {name: neighbors.NearestNeighbors(algorithm=name).fit(part) for name in ALGORITHMS}
        times = race({name: partial(model.kneighbors, sample) for name, model in fitted.items()}, 1)
        least = min(each.seconds for each in times.values())
        algorithms = [name for name in ALGORITHMS if times[name].seconds < _HOPELESS * least]
    return [(name, jobs) for name in algorithms for jobs in ({threads} if name == "brute" else {1, threads})]


def _equal_share(case: Case, ours: Array, theirs: Array) -> float:
    """The share of equal answers. The others hang on ties between distances, so the distances have to be equal."""
    sample = (case.asked if len(case.asked) else case.known)[:_SINGLE_QUERIES].astype(np.float64)
    found = knnd.sklearn.NearestNeighbors().fit(case.known).kneighbors(sample)[0]
    expected = [np.sort(np.linalg.norm(case.known - row, axis=1))[:5] for row in sample]
    check_distances(case.name, found, np.array(expected))
    return float(np.mean(np.isclose(ours, theirs, rtol=1e-4) if ours.dtype.kind == "f" else ours == theirs))
