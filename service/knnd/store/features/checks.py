"""Checks an encoding, and points under it, that came from outside. They must be such as knnd itself makes."""

import numpy as np

from knnd.errors import InvalidInputError
from knnd.model import limits
from knnd.model.settings import Settings
from knnd.store.features.encoder import Encoder
from knnd.store.points import Points


def check_encoding(settings: Settings, unfitted: Settings) -> None:
    """Refuse categories, medians and divisors that do not fit `unfitted`, a new index with the same options."""
    categories, medians = settings.categories or [], settings.medians
    if settings.categorical != unfitted.categorical or {each.feature for each in categories} - {*settings.categorical}:
        raise InvalidInputError("categories and features disagree")
    if settings.categorical and settings.categories is None:
        raise InvalidInputError("the categories are absent")
    counts = [len(columns) for columns in Encoder(settings.model_copy(update={"medians": None})).column_of.values()]
    if sum(counts) != len(categories) or max(counts, default=0) > limits.CATEGORIES:
        raise InvalidInputError("categories repeat, or are too many")
    widest = limits.DIMENSION if settings.categorical else settings.feature_count
    if not max(settings.feature_count, settings.number_count + len(categories)) <= settings.dimension <= widest:
        raise InvalidInputError("dimension and features disagree")
    if settings.divisors is not None and len(settings.divisors) != settings.dimension:
        raise InvalidInputError("dimension and divisors disagree")
    if medians is not None and (
        len(medians) != settings.feature_count
        or any(abs(median or 0) > limits.COORDINATE[settings.dtype] for median in medians)
    ):
        raise InvalidInputError("medians and features disagree")


def check_encoded(points: Points, settings: Settings) -> None:
    """Refuse points that could not be decoded."""
    if len(points.gaps.data):
        sizes = np.diff(points.gaps.offsets)
        if settings.medians is None or not np.isin(sizes, (0, -(-settings.feature_count // 8))).all():
            raise InvalidInputError("its gaps do not fit the features")
    if settings.categorical:
        Encoder.of(settings).check_one_hot(points.vectors)
