"""Values of NumPy, pandas and Arrow as JSON has them. A library is used only if the value came from it."""

import re
from datetime import datetime, timedelta
from typing import Any

from knnd.errors import InvalidInputError

_DATE_UNITS = ("Y", "M", "W", "D")
_SPARE_ZEROS = re.compile(r"\.0+$|(?<=\.\d{6})0+$|(?<=\.\d{9})0+$")


def plain(value: Any) -> Any:
    """What stands for a value that JSON lacks: text for a time, seconds for a duration, None for a missing one."""
    if isinstance(value, set | frozenset | range):
        return list(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__name__ == "Decimal":
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    if type(value).__name__ in ("Interval", "Period"):
        return str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _seconds(value.to_timedelta64()) if hasattr(value, "to_timedelta64") else value.total_seconds()
    if hasattr(value, "as_py"):
        return value.as_py()
    if (listed := with_gaps(value)) is not None:
        return listed
    refuse_masked(value)
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("M", "m", "V"):  # tolist() would make integers of some units.
        return list(value) if value.ndim or kind == "V" else (_time if kind == "M" else _seconds)(value[()])
    return value.tolist()


def with_gaps(column: Any) -> list[Any] | None:
    """A column of pandas, Arrow or Polars as a list, with None where it lacks a value. None for anything else.

    NumPy would put NaN in the gaps, make floats of the integers around them, and drop time zones.
    """
    kind = type(column)
    if hasattr(kind, "isna") and getattr(column, "ndim", 0) == 1:
        return [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]
    if hasattr(kind, "null_count") and (listing := getattr(kind, "to_pylist", getattr(kind, "to_list", None))):
        return list(listing(column))
    return None


def refuse_masked(values: Any) -> None:
    """Conversions drop the mask, and keep whatever lies under it."""
    if hasattr(type(values), "recordmask"):
        import numpy as np

        if np.ma.flatten_mask(values.mask).any() if values.dtype.names else values.mask.any():
            raise InvalidInputError("a masked array hides some of its values; fill them in or leave their rows out")


def _time(value: Any) -> str | None:
    """Spelled as `datetime.isoformat` does, so that one moment is one label or id in every unit."""
    import numpy as np

    if np.isnat(value):
        return None
    unit: Any = np.datetime_data(value.dtype)[0]
    unit = "D" if unit in _DATE_UNITS else "us" if unit in ("h", "m", "s", "ms") else unit
    return _SPARE_ZEROS.sub("", str(np.datetime_as_string(value, unit)))


def _seconds(value: Any) -> float | None:
    import numpy as np

    if np.isnat(value):
        return None
    if np.datetime_data(value.dtype)[0] in ("Y", "M", "generic"):
        raise InvalidInputError(f"{value!r} is no fixed number of seconds; give the duration in days or a finer unit")
    return float(value / np.timedelta64(1, "s"))
