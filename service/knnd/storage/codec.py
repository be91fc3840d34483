"""States, points and changes as the frames that snapshots and the log hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from knnd.model.arrays import Array
from knnd.model.settings import Settings
from knnd.storage.container import Frame
from knnd.store.points import Ids, Points
from knnd.store.protocol import Change, State
from knnd.store.texts import Texts


def state_fields(state: State, before: State | None = None) -> dict[str, Any]:
    """Given `before`, the bulky parts are left out unless they have changed."""
    fields: dict[str, Any] = {"sequence": state.sequence, "id_kind": state.id_kind, "next_id": state.next_id}
    if before is None or state.settings is not before.settings:
        fields["settings"] = state.settings.model_dump()
    if before is None or state.column_types is not before.column_types:
        fields["column_types"] = dict(state.column_types)
    return fields


def state_of(fields: Mapping[str, Any], before: State | None = None) -> State:
    if before is None or "settings" in fields:
        settings = Settings.model_validate(fields["settings"])
        before = State(settings) if before is None else replace(before, settings=settings)
    column_types = fields.get("column_types", before.column_types)
    return State(before.settings, fields["sequence"], fields["id_kind"], fields["next_id"], column_types)


def points_arrays(points: Points) -> dict[str, Array]:
    arrays = {**_column_arrays("ids", points.ids), "vectors": points.vectors}
    if len(points.metadata.data):
        arrays |= _column_arrays("metadata", points.metadata)
    return arrays


def points_of(arrays: Mapping[str, Array]) -> Points:
    vectors = arrays["vectors"]
    metadata = _texts(arrays, "metadata") if "metadata" in arrays else Texts.blank(len(vectors))
    return Points(_ids(arrays, "ids"), vectors, metadata)


def change_frame(change: Change, before: State) -> Frame:
    arrays = {} if change.written is None else points_arrays(change.written)
    if change.deleted is not None:
        arrays |= _column_arrays("deleted", change.deleted)
    return Frame({**state_fields(change.state, before), "clear": change.clear}, arrays)


def change_of(frame: Frame, before: State) -> Change:
    fields, arrays = frame
    deleted = _ids(arrays, "deleted") if "deleted" in arrays else None
    return Change(state_of(fields, before), fields["clear"], deleted, points_of(arrays) if "ids" in arrays else None)


def _column_arrays(name: str, column: Ids) -> dict[str, Array]:
    if isinstance(column, Texts):
        return {name: column.data, f"{name}.offsets": column.offsets}
    return {name: column}


def _texts(arrays: Mapping[str, Array], name: str) -> Texts:
    return Texts(arrays[name], arrays[f"{name}.offsets"])


def _ids(arrays: Mapping[str, Array], name: str) -> Ids:
    return _texts(arrays, name) if f"{name}.offsets" in arrays else arrays[name]
