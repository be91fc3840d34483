"""Evidence is put aside when the kind of query changes, also while it is still being gathered."""

import numpy as np
import pytest

from knnd.kernels.graph.search import TRAITS
from knnd.search.graph.beams import SLACKS, Samples
from knnd.search.graph.evidence import Evidence


def checks(traits):
    ones = np.ones((len(traits), len(SLACKS)), np.float32)
    return Samples(traits, ones, ones)


def queries_until_alarm(seed, shift, most):
    """After 400 checks the traits move. From then on one query in four is checked, as it is while a beam is new."""
    random, evidence = np.random.default_rng(seed), Evidence(0.95, 2_048, [], None)
    evidence.add(checks(random.standard_normal((400, TRAITS))))
    for sent in range(0, most, 16):
        traits = random.standard_normal((16, TRAITS))
        traits[:, 0] += shift
        evidence.change(traits[:12])
        evidence.add(checks(traits[12:]))
        if evidence.beam is None:
            return sent
    return None


@pytest.mark.parametrize("seed", range(5))
def test_a_small_move_adds_up_across_refits(seed):
    assert queries_until_alarm(seed, 0.6, 300) is not None


@pytest.mark.parametrize("seed", range(5))
def test_refits_raise_no_alarm_of_their_own(seed):
    assert queries_until_alarm(seed, 0, 8_000) is None
