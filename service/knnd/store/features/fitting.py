"""Fits an index's categories and medians to its points. This happens before the log, so a replay only applies them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.fields import Label
from knnd.model.settings import Category, Settings
from knnd.store.features.columns import CategoryKey, FeatureColumns, category_key
from knnd.store.features.encoder import Encoder
from knnd.store.points import Points

# A wider index is a copy of all its points. Spare columns in proportion make that rare, and so linear in all.
_COLUMNS_PER_SPARE = 4

_Values = dict[int, dict[CategoryKey, Label]]  # Of each categorical feature.


def fitted(
    settings: Settings, old: Encoder, kept: Callable[[], Iterator[Points]], written: FeatureColumns | None
) -> Settings:
    """The settings after a write: a new category gets a column, and whatever `settings` lack is fitted afresh.

    `kept` gives the points that stay, as `old` stored them, and is only called for a fresh fit. `written` is aligned.
    """
    encoder = Encoder.of(settings)

    def columns(with_kept: bool) -> Iterator[FeatureColumns]:
        stored = (encoder.aligned(old.decoded(points)) for points in (kept() if with_kept else ()) if len(points))
        return chain(stored, [written] if written else [])

    is_new_layout = encoder.categorical != old.categorical
    if encoder.categorical:
        settings = _with_categories(settings, old, _values(encoder, columns(settings.categories is None)))
    if settings.medians is not None:
        return _with_medians(settings, encoder, columns(False))
    if settings.imputes or (is_new_layout and old.settings.medians):
        return _with_medians(settings, encoder, columns(True))
    if is_new_layout:
        for _ in columns(True):  # Refuses a category that cannot become a number.
            pass
    return settings


def _values(encoder: Encoder, parts: Iterable[FeatureColumns]) -> _Values:
    """The values that already have a column, and those of `parts`."""
    values: _Values = {position: {} for position in encoder.categorical}
    for position, value in encoder.slots:
        values[position][category_key(value)] = value
    for part in parts:
        for position, column in part.categories.items():
            seen = values[position]
            for value in column.used():
                if (key := category_key(value)) not in seen:
                    seen[key] = value
                    _check_limits(encoder.name(position), len(seen), key)
    return values


def _check_limits(name: str, count: int, key: CategoryKey) -> None:
    if count > limits.CATEGORIES:
        raise too_many_categories(name)
    if key and len(key) > limits.CATEGORY_CHARACTERS:
        problem = f"{name} has a value of {len(key):,} characters; a category may have {limits.CATEGORY_CHARACTERS}"
        raise InvalidInputError(problem, "invalid_category")


def too_many_categories(name: str) -> InvalidInputError:
    """`name` is the feature's, in quotes."""
    return InvalidInputError(
        f"{name} has more than {limits.CATEGORIES:,} values, the limit for a categorical feature, as each takes a "
        "column; group its rare values, or keep it as metadata",
        "too_many_categories",
    )


def _with_categories(settings: Settings, old: Encoder, values: _Values) -> Settings:
    """Columns keep their places while all are still needed, since the stored vectors then stay as they are."""
    is_growth = list(values) == old.categorical and all(old.column_of[at].keys() <= values[at].keys() for at in values)
    slots = old.slots if is_growth else []
    added = [
        (position, value)
        for position, seen in values.items()
        for value in sorted((seen[key] for key in seen if not slots or key not in old.column_of[position]), key=_order)
    ]
    if settings.categories is not None and not added:
        return settings
    columns, numbers = len(slots) + len(added), settings.feature_count - len(values)
    if numbers + columns > limits.DIMENSION:
        problem = f"the categories need {numbers + columns:,} dimensions; the limit is {limits.DIMENSION:,}"
        raise InvalidInputError(problem, "too_many_categories")
    if not slots:
        dimension = numbers + max(columns, len(values))
    elif numbers + columns <= old.settings.dimension:
        dimension = old.settings.dimension
    else:
        dimension = min(numbers + columns + columns // _COLUMNS_PER_SPARE, limits.DIMENSION)
    names = settings.features or []
    categories = [Category(feature=names[position], value=value) for position, value in (*slots, *added)]
    settings = settings.model_copy(update={"categories": categories, "dimension": dimension})
    return settings.model_copy(update={"divisors": settings.padded(settings.divisors)})


def _order(value: Label) -> tuple[int, float | str]:
    return (2, 0) if value is None else (isinstance(value, str), value)


def _with_medians(settings: Settings, encoder: Encoder, parts: Iterable[FeatureColumns]) -> Settings:
    """Fit the median of each number that has none. One that has only gaps so far waits for its first values."""
    medians = list(settings.medians or [None] * settings.feature_count)
    if wanted := [(column, at) for column, at in enumerate(encoder.numeric) if medians[at] is None]:
        matrices = [part.numbers for part in parts]
        for column, position in wanted:
            values = np.concatenate([np.empty(0), *(matrix[:, column] for matrix in matrices)])
            # A value that is out of range is refused later, by its row.
            if len(values := values[np.abs(values) <= limits.COORDINATE[settings.dtype]]):
                medians[position] = float(np.median(values, overwrite_input=True))
    return settings if medians == settings.medians else settings.model_copy(update={"medians": medians})
