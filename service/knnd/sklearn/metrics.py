"""scikit-learn's names and units for knnd's metrics."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model.arrays import Floats
from knnd.model.settings import Metric

_NAMES: dict[str, Metric] = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "seuclidean": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "chebyshev": "chebyshev",
    "infinity": "chebyshev",
    "minkowski": "minkowski",
    "p": "minkowski",
    "cosine": "cosine",
    "haversine": "haversine",
    "dot": "dot",
}
_BY_EXPONENT: dict[float, Metric] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_LARGEST_DEGREES = np.array([90.0, 360.0])
_ROUNDING = 1 + 1e-6  # In float32, a pole lies a little beyond 90 degrees.


class Measure(NamedTuple):
    """A metric in the engine's terms, and as `effective_metric_` and `effective_metric_params_` report it."""

    metric: Metric
    p: float | None
    divisors: tuple[float, ...] | None
    effective_name: str
    effective_params: dict[str, Any]


def check_name(name: object) -> None:
    if not isinstance(name, str) or name not in _NAMES:
        raise unsupported(f"metric={name!r}", f"Its metrics are {', '.join(sorted(_NAMES))}")


def measure_of(name: str, p: float | None, params: Mapping[str, Any], dimension: int) -> Measure:
    """What the parameters `metric`, `p` and `metric_params` ask for."""
    metric = _NAMES[name]
    known = ("p", "w") if metric == "minkowski" else ("p", "V") if name == "seuclidean" else ("p",)
    if unknown := [key for key in params if key not in known]:
        raise unsupported(f"{unknown[0]!r} in metric_params of {name}", "It takes w for minkowski and V for seuclidean")
    if metric == "minkowski":
        return _minkowski(params.get("p", p), params.get("w"), dimension)
    if metric == "haversine" and dimension != 2:
        raise InvalidInputError(f"Haversine distance only valid in 2 dimensions, [lat, lon]; X has {dimension}.")
    divisors = tuple(np.sqrt(_positive("V", params.get("V"), dimension)).tolist()) if name == "seuclidean" else None
    return Measure(metric, None, divisors, name, dict(params))


def _minkowski(p: float | None, weights: object, dimension: int) -> Measure:
    if p is None or not p >= 1:
        raise unsupported(f"minkowski with p={p}", "p must be at least 1")
    metric = _BY_EXPONENT.get(p, "minkowski")
    exponent = float(p) if metric == "minkowski" else None
    if weights is None and exponent is None:
        return Measure(metric, None, None, metric, {})
    divisors = None if weights is None else tuple((_positive("w", weights, dimension) ** (-1 / p)).tolist())
    return Measure(metric, exponent, divisors, "minkowski", {"p": p, "w": weights})


def _positive(key: str, given: object, dimension: int) -> Floats:
    values = np.asarray(given, np.float64)
    if values.shape != (dimension,) or not (np.isfinite(values) & (values > 0)).all():
        raise InvalidInputError(f"metric_params[{key!r}] must hold a positive number for each of {dimension} features.")
    return values


def in_degrees(radians: Floats) -> Floats:
    """Places as the engine takes them."""
    degrees = np.degrees(radians, dtype=np.float64)
    if len(beyond := np.flatnonzero(np.abs(degrees) > _LARGEST_DEGREES * _ROUNDING)):
        row = beyond[0] // 2
        raise InvalidInputError(f"haversine takes [lat, lon] in radians, and X[{row}] is {radians[row].tolist()}.")
    return degrees.clip(-_LARGEST_DEGREES, _LARGEST_DEGREES)


def unsupported(what: str, hint: str) -> InvalidInputError:
    return InvalidInputError(f"knnd.sklearn does not support {what}. {hint}; otherwise use sklearn.neighbors.")
