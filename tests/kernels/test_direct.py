import numba
import numpy as np
import pytest

from knnd.kernels.compiler.direct import Direct


@pytest.mark.parametrize("other", [np.ones(2, np.float32), np.ones(4)[::2], np.ones((1, 1))])
def test_bounds_checks_catch_other_types_under_one_key(monkeypatch, other):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    size = Direct(numba.njit(lambda values: values.size))
    assert size["key"](np.ones(2)) == 2
    assert size["key"](np.ones(3)) == 3
    with pytest.raises(AssertionError, match="was compiled for"):
        size["key"](other)
    assert size["other key"](other) == other.size
