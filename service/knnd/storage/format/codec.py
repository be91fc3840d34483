"""States, points and changes as the sections that snapshots and the log hold."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, BinaryIO

from knnd.model.arrays import Array
from knnd.model.settings import Settings
from knnd.storage.failures import FormatError
from knnd.storage.format import container, receipts
from knnd.storage.format.container import Buffer, Section
from knnd.store import lifetimes
from knnd.store.points import Ids, Points
from knnd.store.protocol import Change, State
from knnd.store.texts import Texts


def state_fields(state: State, before: State | None = None) -> dict[str, Any]:
    """A state as JSON fields. Given `before`, the bulky ones are left out unless they have changed."""
    fields: dict[str, Any] = {"sequence": state.sequence, "id_kind": state.id_kind, "next_id": state.next_id}
    if before is None or state.settings is not before.settings:
        fields["settings"] = state.settings.model_dump()
    if before is None or state.column_types is not before.column_types:
        fields["column_types"] = dict(state.column_types)
    if state.next_expiry < math.inf:
        fields["next_expiry"] = state.next_expiry
    return fields


def state_of(fields: Mapping[str, Any], before: State | None = None) -> State:
    if before is None or "settings" in fields:
        settings = Settings.model_validate(fields["settings"])
        before = State(settings) if before is None else replace(before, settings=settings)
    column_types = fields.get("column_types", before.column_types)
    numbers = fields["sequence"], fields["id_kind"], fields["next_id"]
    next_expiry = fields.get("next_expiry", math.inf)
    return State(before.settings, *numbers, column_types, next_expiry=next_expiry, receipts=before.receipts)


def points_arrays(points: Points) -> dict[str, Array]:
    arrays = {**_column_arrays("ids", points.ids), "vectors": points.vectors}
    if len(points.metadata.data):
        arrays |= _column_arrays("metadata", points.metadata)
    if len(points.gaps.data):
        arrays |= _column_arrays("gaps", points.gaps)
    if len(points.lifetimes):
        arrays["lifetimes"] = points.lifetimes
    return arrays


def points_of(arrays: Mapping[str, Array]) -> Points:
    vectors = arrays["vectors"]
    metadata = _texts(arrays, "metadata") if "metadata" in arrays else Texts.blank(len(vectors))
    gaps = _texts(arrays, "gaps") if "gaps" in arrays else Texts.blank(0)
    return Points(_ids(arrays, "ids"), vectors, metadata, lifetimes=arrays.get("lifetimes", lifetimes.NONE), gaps=gaps)


def change_section(change: Change, before: State) -> Section:
    arrays = {} if change.written is None else points_arrays(change.written)
    if change.deleted is not None:
        arrays |= _column_arrays("deleted", change.deleted)
    fields = {**state_fields(change.state, before), "clear": change.clear}
    if change.receipts:
        fields["receipts"] = receipts.as_rows(change.receipts)
    return Section(fields, arrays)


def changes_of(sections: Iterable[Section], state: State) -> Iterator[Change]:
    """Decode consecutive changes. `state` is the one before the first."""
    for fields, arrays in sections:
        state = state_of(fields, state)
        if added := receipts.from_rows(fields.get("receipts", ())):
            state = replace(state, receipts=state.receipts.adding(added))
        deleted = _ids(arrays, "deleted") if "deleted" in arrays else None
        yield Change(state, fields["clear"], deleted, points_of(arrays) if "ids" in arrays else None, added)


def encode_record(sequence: int, change: Section) -> Iterator[Buffer]:
    """The bytes that a log holds for a change."""
    return container.encode(b"chng", [Section({**change.fields, "sequence": sequence}, change.arrays)])


def decode_record(sequence: int, record: BinaryIO) -> Section:
    """Read a change back, and check that it is the one of that number."""
    found = list(container.decode(b"chng", record))
    if len(found) != 1 or found[0].fields.get("sequence") != sequence:
        raise FormatError(f"is damaged: change {sequence} is not where it belongs")
    return found[0]


def _column_arrays(name: str, column: Ids) -> dict[str, Array]:
    if isinstance(column, Texts):
        return {name: column.data, f"{name}.offsets": column.offsets}
    return {name: column}


def _texts(arrays: Mapping[str, Array], name: str) -> Texts:
    return Texts(arrays[name], arrays[f"{name}.offsets"])


def _ids(arrays: Mapping[str, Array], name: str) -> Ids:
    return _texts(arrays, name) if f"{name}.offsets" in arrays else arrays[name]
