import numpy as np
import pytest

from knnd.errors import InvalidInputError
from knnd.search.space import Space


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("space", "vector", "problem"),
    [
        (Space(2), (np.nan, 1), "not finite"),
        (Space(2), (1, -np.inf), "not finite"),
        (Space(2), (1, 2e100), r"beyond 1e\+100"),
        (Space(2, dtype="float32"), (1, 1e300), r"beyond 1e\+15"),
        (Space(2, divisors=(1e6, 1e-99)), (1, 100), "once scaled"),
        (Space(2, divisors=(1e6, 1.0)), (2e100, 1), r"beyond 1e\+100"),
        (Space(2, "cosine", "float32"), (0, 1e-60), "zero vector"),
        (Space(2, "haversine"), (-122.3, 47.6), "latitude"),
        (Space(2, "haversine"), (47.6, 361), "longitude"),
    ],
)
def test_the_first_bad_row_is_named(space, vector, problem):
    vectors = np.ones((500, 2))
    vectors[[317, 400]] = vector
    with pytest.raises(InvalidInputError, match=rf"vectors\[317\] .*{problem}"):
        space.checked(vectors)


def test_a_wrong_dimension_is_named():
    with pytest.raises(InvalidInputError, match=r"vectors\[0\] has 3 values; this index has 2 dimensions"):
        Space(2).checked(np.ones((1, 3)))


def test_vectors_come_back_in_the_stored_dtype_and_layout():
    given = np.arange(12.0).reshape(2, 6).T
    given.flags.writeable = False
    stored = Space(2, dtype="float32").checked(given)
    assert stored.dtype == np.float32
    assert stored.flags.carray
    np.testing.assert_array_equal(stored, given)


def test_the_limits_themselves_are_accepted():
    assert len(Space(2, "haversine").checked(np.array([[90.0, -360.0]]))) == 1
    assert len(Space(1, dtype="float32").checked(np.array([[1e15]]))) == 1
