"""Runs the neighbour tests of the installed scikit-learn against knnd's estimators, and counts the outcomes.

    python -m tests.sklearn.upstream [pytest's arguments]

It fails if a test fails for any reason but those in REASONS, which docs/sklearn.md explains.
"""

import os
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from sklearn import neighbors

import knnd.sklearn

FILES = ("test_neighbors.py", "test_lof.py", "test_graph.py", "test_neighbors_pipeline.py")
# Each is matched against the test's name and its error.
REASONS = {
    "sparse input": r"knnd.sklearn does not support sparse input",
    "precomputed distances": r"knnd.sklearn does not support metric='precomputed'",
    "another metric": r"knnd.sklearn does not support metric=",
    "p below 1": r"knnd.sklearn does not support minkowski with p|^test_neighbors_minkowski_semimetric_algo_warn",
    "a tree or an estimator as X": r"^test_unsupervised_inputs.*Expected 2D array",
    "a private attribute": r"^test_auto_algorithm.*no attribute '_fit_method'",
    "expects a kd-tree to refuse the metric": r"^test_neighbors_metrics.*DID NOT RAISE",
    "the order of unsorted results": r"^test_k_and_radius_neighbors_(train_is_not_query|duplicates).*not equal",
}


class Tally:
    """A pytest plugin that sorts the tests by outcome, leaving out those that never fit one of knnd's estimators."""

    def __init__(self):
        self.counts, self.unexplained, self.has_fitted = Counter(), [], False

    @pytest.fixture(autouse=True)
    def notice_fits(self, monkeypatch):
        check = knnd.sklearn.inputs.check_parameters
        self.has_fitted = False

        def noticed(estimator):
            self.has_fitted = True
            check(estimator)

        monkeypatch.setattr(knnd.sklearn.inputs, "check_parameters", noticed)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            failure = f"{report.head_line}: {report.longrepr.reprcrash.message}"
            reason = next((name for name, pattern in REASONS.items() if re.search(pattern, failure, re.DOTALL)), None)
            self.counts[f"failed: {reason or 'UNEXPLAINED'}"] += 1
            self.unexplained += [] if reason else [failure]
        elif report.skipped:
            self.counts["skipped by scikit-learn"] += 1
        elif report.when == "call":
            self.counts["passed" if self.has_fitted else "passed without using knnd"] += 1


def main(arguments):
    os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")
    for name in knnd.sklearn.__all__:
        setattr(neighbors, name, getattr(knnd.sklearn, name))
    folder, tally = Path(neighbors.__file__).parent / "tests", Tally()
    options = ["-c", os.devnull, "--rootdir", folder, "--confcutdir", folder.parents[1], "-p", "no:cacheprovider"]
    options += ["-p", "no:locust", "-qq", "--tb=no", "-rN", "--disable-warnings"]
    status = pytest.main([*map(str, options), *(str(folder / name) for name in FILES), *arguments], [tally])
    print(*tally.unexplained, sep="\n")
    for outcome, count in sorted(tally.counts.items()):
        print(f"{count:5} {outcome}")
    return 0 if status in (0, 1) and tally.counts["passed"] and not tally.unexplained else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
