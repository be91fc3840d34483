import numpy as np
import pytest

from knnd.search import build
from knnd.search.batch import search
from knnd.search.protocol import BuildCancelledError, SearchParams, Tuning
from knnd.search.selector import exact
from knnd.search.space import Space
from tests.search.reference import assert_exact, table_of
from tests.search.samples import KINDS, METRICS, random_points

GAUSSIAN = np.random.default_rng(0).standard_normal((20_000, 64))
RANK_3 = GAUSSIAN[:, :3] @ np.linalg.qr(GAUSSIAN[:64, :3])[0].T


def choose(vectors, metric="euclidean", tuning=None, cancelled=lambda: False):
    space = Space(vectors.shape[1], metric)
    return build.best(space, tuning or Tuning(), space.checked(vectors), np.arange(len(vectors)), None, cancelled)


def costs(monkeypatch, **seconds):
    """Trials report these figures, so that no test depends on the clock."""
    monkeypatch.setattr(
        exact._SpeedTrial, "_seconds", lambda self, structure, k: seconds[f"{structure.plan.algorithm}_{k}"]
    )


def test_many_real_dimensions_get_a_scan_without_a_trial():
    plan = choose(GAUSSIAN).plan
    assert plan.algorithm == "brute"
    assert "20,000 points of 64 dimensions" in plan.reason
    assert "too many for a tree" in plan.reason


def test_few_real_dimensions_among_many_are_noticed_and_tried(monkeypatch):
    costs(monkeypatch, brute_1=5e-6, kd_tree_1=1e-6, kd_tree_11=9e-6)
    plan = choose(RANK_3).plan
    assert plan.algorithm == "kd_tree"
    assert "behave like points of 3," in plan.reason
    assert "40 µs for a scan and 8.0 µs for a kd-tree" in plan.reason


def test_a_tree_that_disappoints_is_replaced(monkeypatch):
    costs(monkeypatch, brute_1=5e-6, kd_tree_1=4e-6, kd_tree_11=90e-6)
    plan = choose(RANK_3).plan
    assert plan.algorithm == "brute"
    assert "the full tree took 90 µs" in plan.reason


def test_few_dimensions_get_a_kd_tree_except_under_dot():
    assert choose(GAUSSIAN[:, :3]).plan.algorithm == "kd_tree"
    assert choose(GAUSSIAN[:, :3], "dot").plan.algorithm == "brute"


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "ball_tree"])
def test_a_set_algorithm_is_kept(algorithm):
    assert choose(GAUSSIAN[:3_000], tuning=Tuning(algorithm)).plan.algorithm == algorithm


def test_a_cancelled_choice_stops():
    with pytest.raises(BuildCancelledError):
        choose(RANK_3, cancelled=lambda: True)


@pytest.mark.parametrize("metric", METRICS[:-1])
@pytest.mark.parametrize("kind", KINDS)
def test_whatever_is_chosen_is_exact(metric, kind):
    space = Space(40, metric, p=3 if metric == "minkowski" else None)
    vectors = random_points(np.random.default_rng(0), space, kind, 5_000)
    is_even = np.arange(5_000) % 2 == 0
    structure = build.best(space, Tuning(), vectors, np.flatnonzero(is_even), None, lambda: False)
    found = search(space, table_of(vectors), [structure], vectors[:3], SearchParams(5))
    assert_exact(space, vectors, vectors[:3], SearchParams(5), found, is_even)
