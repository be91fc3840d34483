"""The divisors of a scaled index: fitting them to its points, and refusing those that are too small."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model.arrays import Floats
from knnd.model.settings import ScaleName, Settings
from knnd.search.space import Space
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns
from knnd.store.protocol import View


def stored_vectors(view: View, where: Filter | None = None) -> Iterator[Floats]:
    return (points.vectors for points in view.chunks(Columns(vectors=True), where))


def divisors_for(view: View, scale: ScaleName | list[float]) -> list[float] | None:
    """The divisors that the index would have under `scale`. Its categories' columns are left alone."""
    settings = view.state.settings
    if not isinstance(scale, list):
        return None if scale == "none" else fit_to_numbers(stored_vectors(view), scale, settings)
    divisors = settings.given_divisors(scale)
    check_in_range(replace(view.space, divisors=tuple(divisors)), stored_vectors(view))
    return divisors


def check_in_range(space: Space, stored: Iterable[Floats]) -> None:
    """Refuse a scale under which a stored vector would be too large."""
    try:
        for vectors in stored:
            space.checked(vectors)
    except InvalidInputError as error:
        error.relocate(lambda _: "scale is too small: a stored vector")
        raise


def fit_to_numbers(chunks: Iterable[Floats], scale: Literal["standard", "minmax"], settings: Settings) -> list[float]:
    """A divisor for each column: fitted for the numbers, and 1 for the categories."""
    return settings.given_divisors(fit_divisors((chunk[:, : settings.number_count] for chunk in chunks), scale))


def fit_divisors(chunks: Iterable[Floats], scale: Literal["standard", "minmax"]) -> list[float]:
    """Each dimension's standard deviation or range, or 1 where it is constant."""
    low: Any = np.inf
    high: Any = -np.inf
    mean: Any = 0.0
    root: Any = 0.0  # Of the sum of squared deviations. The sum itself underflows for tiny values.
    count = 0
    for chunk in filter(len, chunks):
        columns = np.ascontiguousarray(chunk.T, np.float64)
        low, high = np.minimum(low, columns.min(axis=1)), np.maximum(high, columns.max(axis=1))
        if scale == "standard":  # Chan's pairwise update, which does not cancel under a large offset.
            shift, share = columns.mean(axis=1) - mean, len(chunk) / (count + len(chunk))
            unit = np.ldexp(1.0, np.frexp(high - low)[1])
            within = (columns / unit[:, None]).std(axis=1) * np.sqrt(len(chunk)) * unit
            root = np.hypot(np.hypot(root, within), shift * np.sqrt(count * share))
            mean = mean + shift * share
        count += len(chunk)
    if not count:
        raise InvalidInputError(
            f"scale {scale!r} is fitted to the stored points, and the index is empty", "empty_index"
        )
    spread = root / np.sqrt(count) if scale == "standard" else high - low
    return [float(value) for value in np.where((low < high) & (spread > 0), spread, 1)]
