"""A write that names its features: as records, whose other keys are metadata, or as the columns of its vectors."""

from dataclasses import replace
from typing import Any, NamedTuple

from knnd.engine import inputs, records
from knnd.engine.writes import Write
from knnd.errors import InvalidInputError, Place
from knnd.model.names import are_same, rename
from knnd.model.settings import Changes, Settings
from knnd.store import metadata
from knnd.store.features.columns import FeatureColumns
from knnd.store.protocol import State
from knnd.store.texts import Texts

_SLICE = 4_096


class _Part(NamedTuple):
    features: FeatureColumns
    metadata: Texts
    ids: list[Any]  # None for a record without one.


def with_records(write: Write, value: Any, state: State) -> Write:
    """`write`, with what its records hold. Their other keys join its metadata, or give the label and the id."""
    if write.vectors is not None:
        raise InvalidInputError("give either vectors or records")
    settings = state.settings
    id_key = settings.id_column if write.ids is None else None

    def convert(some: list[Any]) -> _Part:
        features, spelled = records.read(some, settings)
        others = _other_keys(spelled, settings)
        rename(others, id_key, id_key)
        ids = [item.pop(id_key, None) for item in others] if id_key else []
        rename(others, settings.label_column, "label")
        return _Part(features, metadata.encode(others), ids)

    try:
        parts = list(inputs.by_slice("records", value, convert))
        ids = [point_id for part in parts for point_id in part.ids]
        if any(point_id is not None for point_id in ids):
            if None in ids:
                raise InvalidInputError((Place("records", ids.index(None)), f" lacks {id_key!r}, which others have"))
            write = replace(write, ids=inputs.ids(ids, state))
    except InvalidInputError as error:
        error.relocate(lambda place: Place("records", place.row))
        raise
    features, own = FeatureColumns.concatenate([part.features for part in parts]), [part.metadata for part in parts]
    texts = _combined(Texts.concatenate(own), write.metadata)
    return replace(write, vectors=features, metadata=texts, blank_keeps=write.metadata is None)


def with_features(write: Write, names: list[str], state: State) -> Write:
    """`write`, whose columns have these names. An index without names takes them."""
    if not state.settings.features:
        return replace(write, changes=Changes(features=names))
    if not are_same(names, state.settings.features):
        problem = " differs from the index's features; send the columns in its order, or send records"
        raise InvalidInputError((Place("features"), problem), "unknown_column")
    return write


def _other_keys(spelled: list[records.Record], settings: Settings) -> list[dict[str, Any]]:
    names = set(settings.features or ())
    return [
        {key: value for key, value in record.items() if key not in names} if len(record) > len(names) else {}
        for record in spelled
    ]


def _combined(own: Texts, given: Texts | None) -> Texts | None:
    """The records' own metadata under what the write gives beside them. None if there is neither."""
    if given is None:
        return own if len(own.data) else None
    if not len(own.data) or len(own) != len(given):  # The write refuses columns of different lengths.
        return given
    parts = []
    for start in range(0, len(own), _SLICE):
        pairs = zip(own.slice(start, start + _SLICE).parsed(), given.slice(start, start + _SLICE).parsed(), strict=True)
        parts.append(metadata.encode([first | second for first, second in pairs], start))
    return Texts.concatenate(parts)
