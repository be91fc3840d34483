import numpy as np
import pytest

from knnd.kernels.compiler.jit import kernel
from knnd.kernels.topk.pairs import Pairs, sort_pairs
from knnd.kernels.topk.ranking import key_of_rank

pytestmark = pytest.mark.kernels


@kernel
def select(keys, count, rank, spare):
    return key_of_rank(keys, count, rank, spare)


@pytest.mark.parametrize("count", [1, 15, 16, 17, 33, 47, 48, 49, 1_000])
@pytest.mark.parametrize("distinct", [1, 3, 1_000_000])
def test_the_key_of_a_rank_is_the_one_that_sorting_puts_there(count, distinct):
    random = np.random.default_rng(count)
    keys = random.integers(distinct, size=count + 16).astype(np.float32) - 2
    ordered = np.sort(keys[:count])
    for rank in {0, count - 1, *random.integers(count, size=20).tolist()}:
        assert select(keys, count, rank, np.empty_like(keys)) == (ordered[rank], (ordered < ordered[rank]).sum())


@kernel
def sort(source, count, target):
    sort_pairs(source, count, target)


@pytest.mark.parametrize("count", [1, 16, 17, 18, 32, 33, 49, 127, 128, 129, 1_400, 8_192, 8_193])
@pytest.mark.parametrize(("offset", "step"), [(-3, 1), (0, 0), (1, 1e-15), (0, 1e-200), (-1e201, 1e200)])
def test_pairs_are_sorted_by_distance_and_then_row(count, offset, step):
    """Most of these distances are all alike in float32."""
    random = np.random.default_rng(count)
    source = Pairs(
        offset + step * random.integers(count, size=count + 16).astype(float), random.permutation(count + 16)
    )
    order = np.lexsort((source.rows[:count], source.distances[:count]))
    for size in (count + 16, max(count + 16, 2 * count), 3 * count + 32):
        sort(source, count, target := Pairs(np.empty(size), np.empty(size, np.int64)))
        assert target.rows[:count].tolist() == source.rows[order].tolist()
        assert target.distances[:count].tolist() == source.distances[order].tolist()
