"""A profile notices when queries move away from the kind that it was measured on, and says where."""

import numpy as np
import pytest

from knnd.kernels.graph.search import TRAITS
from knnd.search.graph.profile import Profile

RANDOM = np.random.default_rng(0)
MEASURED, LATER = RANDOM.normal(5, 2, (1_000, TRAITS)), RANDOM.normal(5, 2, (5_000, TRAITS))


def test_the_same_kind_raises_no_alarm_even_with_a_wild_query():
    records = np.column_stack([LATER, np.arange(len(LATER))])  # What follows the traits is not watched.
    records[100, :TRAITS] = 1e9
    assert Profile(MEASURED).change(records) is None


@pytest.mark.kernels
@pytest.mark.parametrize("shift", [-4, 4])
@pytest.mark.parametrize("trait", range(TRAITS))
def test_a_move_of_any_trait_is_dated_to_its_start(trait, shift):
    records = LATER.copy()
    records[3_000:, trait] += shift
    records[4_000:] -= 8
    assert 2_950 <= Profile(MEASURED).change(records) <= 3_002


def test_a_move_adds_up_over_single_queries():
    profile = Profile(MEASURED)
    first = next(at for at, record in enumerate(LATER + 4) if profile.change(record[None]) is not None)
    assert 8 <= first <= 25
