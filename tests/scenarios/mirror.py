"""Holding one door to another: the same calls must give the same results and the same errors."""

from collections.abc import Iterator

import numpy as np
import pytest

from knnd.errors import KnndError

# These follow background work or the layout, and so only their types must agree.
VARYING = {"memory_bytes", "building", "algorithm", "reason", "measured_recall", "checked_queries", "shards"}


class Mirrored:
    """Makes each call on `tested` and on `reference`. Call `tested` itself for what cannot be done twice."""

    def __init__(self, tested, reference):
        self.tested, self.reference = tested, reference

    def __getattr__(self, name):
        def call(*args, **options):
            expected, found = (_outcome(getattr(door, name), args, options) for door in (self.reference, self.tested))
            assert_same(found, expected, bool(getattr(type(self.tested), "has_dtypes", True)), name)
            if isinstance(found, KnndError):
                raise found
            return found

        return call


def _outcome(method, args, options):
    try:
        result = method(*args, **options)
        return list(result) if isinstance(result, Iterator) else result
    except KnndError as error:
        return error


def assert_same(found, expected, has_dtypes=True, at="result"):
    """Equal in value and in type, all the way down. Without `has_dtypes`, arrays need only have equal values."""
    assert type(found) is type(expected), f"{at}: {found!r} in place of {expected!r}"
    if isinstance(expected, KnndError):
        for part in ("status", "code", "field", "row", "detail"):
            assert getattr(found, part) == getattr(expected, part), f"{at}: {found!r} in place of {expected!r}"
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys(), at
        for key in expected:
            if key in VARYING:
                assert None in (found[key], expected[key]) or type(found[key]) is type(expected[key]), f"{at}.{key}"
            else:
                assert_same(found[key], expected[key], has_dtypes, f"{at}.{key}")
    elif isinstance(expected, np.ndarray):
        if has_dtypes:
            traits = [(each.dtype, each.shape, each.flags.writeable) for each in (found, expected)]
            assert traits[0] == traits[1], f"{at}: {traits[0]} in place of {traits[1]}"
        elif expected.dtype == np.float32:
            found = found.astype(np.float32)
        assert_same(found.tolist(), expected.tolist(), has_dtypes, at)
    elif isinstance(expected, list):
        assert len(found) == len(expected), at
        for position, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, has_dtypes, f"{at}[{position}]")
    elif isinstance(expected, float):
        assert found == expected or found == pytest.approx(expected, rel=1e-12, nan_ok=True), at
    else:
        assert found == expected, at
