"""Checking parameters and arrays.

scikit-learn's checks take longer than a small search. So input that plainly passes skips them, and all other input goes
through them, which keeps their conversions, warnings and errors.
"""

import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import validate_data

from knnd.model.arrays import Array, Floats
from knnd.sklearn import metrics

_PLAIN = frozenset({int, float, str, bool, type(None)})
_PLAIN_SERIES = frozenset({"bool", "int32", "int64", "float32", "float64", "object", "str"})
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
    if table := _plain_table(X):
        return _noted(estimator, table)
    return _as_floats(validate_data(estimator, _dense(X)))


def training_pairs(estimator: Any, X: Any, y: Any) -> tuple[Floats, Array]:
    """As `training_rows`, with a target or a row of targets for each row."""
    table = _plain_table(X)
    if table and (type(y) is np.ndarray or (_is_pandas(y, "Series") and y.dtype.name in _PLAIN_SERIES)):
        targets = np.asarray(y)
        if targets.shape == (len(table.rows),) and (is_discrete(targets) or _is_finite(targets)):
            return _noted(estimator, table), targets
    X, y = validate_data(estimator, _dense(X), _dense(y), multi_output=True)
    return _as_floats(X), y


def query_rows(estimator: Any, X: Any) -> Floats | None:
    """Check X against the fitted features. None stands for the fitted rows."""
    if X is None:
        return None
    table = _plain_table(X)
    names = estimator.feature_names_in_.tolist() if hasattr(estimator, "feature_names_in_") else None
    if table and table.rows.shape[1] == estimator.n_features_in_ and table.names == names:
        return table.rows
    return _as_floats(validate_data(estimator, _dense(X), reset=False))


def is_discrete(labels: Array) -> bool:
    """Whether these are plainly one column of class labels."""
    kind = labels.dtype.kind
    return labels.ndim == 1 and (kind in "iubU" or (kind == "O" and set(map(type, labels.tolist())) == {str}))


class _Table(NamedTuple):
    rows: Floats
    names: list[str] | None


def _plain_table(X: Any) -> _Table | None:
    """X, if it is an array of numbers or a pandas frame of named ones. The search checks that they are finite."""
    names = None
    if type(X) is not np.ndarray:
        if not _is_pandas(X, "DataFrame"):
            return None
        names = X.columns.tolist()
        if set(map(type, names)) != {str} or not X.columns.is_unique:
            return None
        X = X.to_numpy()
    return _Table(_as_floats(X), names) if X.ndim == 2 and X.size and X.dtype.kind in "fiub" else None


def _noted(estimator: Any, table: _Table) -> Floats:
    estimator.n_features_in_ = table.rows.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    if table.names:
        estimator.feature_names_in_ = np.array(table.names, object)
    return table.rows


def _is_pandas(value: object, kind: str) -> bool:
    return type(value) is getattr(sys.modules.get("pandas"), kind, None)


def _is_finite(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isfinite(values).all())


def _as_floats(X: Array) -> Floats:
    return X if X.dtype in _FLOATS else X.astype(np.float64, order="C")


def _dense(values: Any) -> Any:
    if issparse(values):
        raise TypeError("knnd.sklearn does not support sparse input. Pass .toarray(), or use sklearn.neighbors.")
    return values
