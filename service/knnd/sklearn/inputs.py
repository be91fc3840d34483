"""Checking parameters and arrays.

scikit-learn's checks take longer than a small search. So input that plainly passes skips them, and all other input goes
through them, which keeps their conversions, warnings and errors.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import validate_data

from knnd.model.arrays import Array, Floats
from knnd.sklearn import metrics

_PLAIN = frozenset({int, float, str, bool, type(None)})
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def check_parameters(estimator: Any) -> None:
    values = [getattr(estimator, name) for name in estimator._parameter_constraints]
    check = _check_values if _PLAIN.issuperset(map(type, values)) else _check_values.__wrapped__
    check(estimator.__class__, *values)


@lru_cache(1_024, typed=True)
def _check_values(kind: Any, *values: Any) -> None:
    constraints = kind._parameter_constraints
    parameters = dict(zip(constraints, values, strict=True))
    metrics.check_name(parameters.pop("metric"))
    validate_parameter_constraints(constraints, parameters, kind.__name__)


def training_rows(estimator: Any, X: Any) -> Floats:
    """Check X, and note its features in the estimator."""
    if _is_plain(estimator, X):
        estimator.n_features_in_ = X.shape[1]
        return _as_floats(X)
    return _as_floats(validate_data(estimator, _dense(X)))


def training_pairs(estimator: Any, X: Any, y: Any) -> tuple[Floats, Array]:
    """As `training_rows`, with a target or a row of targets for each row."""
    is_vector = type(y) is np.ndarray and y.ndim == 1
    if is_vector and _is_plain(estimator, X) and len(y) == len(X) and (y.dtype.kind in "iubU" or _is_finite(y)):
        return training_rows(estimator, X), y
    X, y = validate_data(estimator, _dense(X), _dense(y), multi_output=True)
    return _as_floats(X), y


def query_rows(estimator: Any, X: Any) -> Floats | None:
    """Check X against the fitted features. None stands for the fitted rows."""
    if X is None:
        return None
    if _is_plain(estimator, X) and X.shape[1] == estimator.n_features_in_:
        return _as_floats(X)
    return _as_floats(validate_data(estimator, _dense(X), reset=False))


def _is_plain(estimator: Any, X: Any) -> bool:
    """Whether X is a table of numbers, with no names to compare. The search checks that they are finite."""
    is_table = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "fiub"
    return is_table and not hasattr(estimator, "feature_names_in_")


def _is_finite(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isfinite(values).all())


def _as_floats(X: Array) -> Floats:
    return X if X.dtype in _FLOATS else X.astype(np.float64, order="C")


def _dense(values: Any) -> Any:
    if issparse(values):
        raise TypeError("knnd.sklearn does not support sparse input. Pass .toarray(), or use sklearn.neighbors.")
    return values
