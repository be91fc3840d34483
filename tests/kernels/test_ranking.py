import numpy as np
import pytest

from knnd.kernels.compiler.jit import kernel
from knnd.kernels.topk.ranking import key_of_rank

pytestmark = pytest.mark.kernels


@kernel
def select(keys, count, rank, spare):
    return key_of_rank(keys, count, rank, spare)


@pytest.mark.parametrize("count", [1, 15, 16, 17, 33, 1_000])
@pytest.mark.parametrize("distinct", [1, 3, 1_000_000])
def test_the_key_of_a_rank_is_the_one_that_sorting_puts_there(count, distinct):
    random = np.random.default_rng(count)
    keys = random.integers(distinct, size=count + 16).astype(np.float32) - 2
    ordered = np.sort(keys[:count])
    for rank in {0, count - 1, *random.integers(count, size=20).tolist()}:
        assert select(keys, count, rank, np.empty_like(keys)) == (ordered[rank], (ordered < ordered[rank]).sum())
