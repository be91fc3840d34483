"""The types that an index's fields have already. An import keeps to them, so that a class never splits in two."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from knnd.importing.step5_metadata.json_values import ColumnType
from knnd.store.points import Columns
from knnd.store.protocol import View

_SAMPLED_POINTS = 1_000
_SAMPLED_BYTES = 1 << 20
_TYPE_OF: dict[type, ColumnType] = {str: "text", int: "number", float: "number", bool: "boolean"}
_BOOLEAN_SPELLINGS = ("true", "false"), ("True", "False"), ("TRUE", "FALSE")


class StoredType(NamedTuple):
    """The type of a field, and its values in the oldest points."""

    type: ColumnType
    sample: Sequence[Any] = ()

    @property
    def booleans(self) -> tuple[str, str]:
        """How a field of text spells true and false."""
        used = (pair for pair in _BOOLEAN_SPELLINGS if pair[0] in self.sample or pair[1] in self.sample)
        return next(used, _BOOLEAN_SPELLINGS[0])


def of_index(view: View, replacing: bool) -> Mapping[str, StoredType]:
    """What earlier imports recorded, or else what the oldest points hold, since a write records nothing."""
    seen: dict[str, list[Any]] = {}
    if not replacing and (points := next(view.chunks(Columns(metadata=True)), None)):
        texts = points.metadata
        count = min(len(texts), _SAMPLED_POINTS, int(texts.offsets.searchsorted(_SAMPLED_BYTES)))
        for metadata in texts.slice(0, count).parsed():
            for name, value in metadata.items():
                seen.setdefault(name, []).extend([] if value is None else [value])
    recorded = {
        name: kind for kind in get_args(ColumnType) for name, own in view.state.column_types.items() if own == kind
    }
    types = {}
    for name in {*seen, *recorded}:
        values = seen.get(name, [])
        kinds = {_TYPE_OF.get(type(value)) for value in values}
        if kind := recorded.get(name) or (kinds.pop() if len(kinds) == 1 else None):
            types[name] = StoredType(kind, values)
    return types
