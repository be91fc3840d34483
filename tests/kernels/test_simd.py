import numba
import numpy as np
import pytest

from knnd.kernels import simd
from knnd.kernels.compiler.jit import inline, kernel

pytestmark = pytest.mark.kernels


@inline
def doubled(values, at):
    return simd.load(values, at) * 2


@kernel
def keep_doubles_above(values, at, least, out):
    doubles = doubled(values, at)
    chosen = simd.bits(doubles > least)
    simd.store_chosen(out, 0, doubles, chosen)
    return simd.count_bits(chosen)


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_chosen_lanes_are_stored_in_order(dtype):
    values, out = np.random.default_rng(0).integers(100, size=20).astype(dtype), np.empty(16, dtype)
    for least in (-1, 60, 140, 200):
        count = keep_doubles_above(values, 4, least, out)
        assert out[:count].tolist() == [2 * value for value in values[4:] if 2 * value > least]


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="runs in test_compilation.py")
def test_bounds_checks_reach_into_steps_and_vector_loads():
    with pytest.raises(IndexError):
        keep_doubles_above(np.zeros(20), 5, 0, np.empty(16))
