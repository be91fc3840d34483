"""Local outlier factors from neighbour lists, against scikit-learn."""

import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from knnd.learning.outliers import LocalDensities


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore:Duplicate values")
@pytest.mark.parametrize("copies", [0, 3, 12])
def test_factors_equal_scikit_learns(copies):
    points, new = np.split(np.random.default_rng(copies).normal(size=(240, 3)), [200])
    points[:copies] = new[0] = points[-1]
    theirs = LocalOutlierFactor(7, novelty=True).fit(points)
    ours = LocalDensities.fit(*theirs.kneighbors())
    np.testing.assert_allclose(ours.factors, -theirs.negative_outlier_factor_, rtol=1e-13)
    np.testing.assert_allclose(ours.factors_of(*theirs.kneighbors(new)), -theirs.score_samples(new), rtol=1e-13)
