"""A file as one atomic write."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knnd.engine import repeated_imports
from knnd.engine.answers import Answer
from knnd.engine.database import Database
from knnd.engine.idempotency import Attempt
from knnd.engine.index import Index
from knnd.engine.outcomes import Tally
from knnd.engine.recreating import inherited_settings
from knnd.engine.writes import Write
from knnd.errors import ConflictError, InvalidInputError, NotFoundError, Option, Place
from knnd.importing import step4_vectors, step6_notes
from knnd.importing.allowance import Allowance
from knnd.importing.opening import opened
from knnd.importing.source import Source, SourceColumn
from knnd.importing.step1_decode import text
from knnd.importing.step3_roles.inference import likely_label
from knnd.importing.step3_roles.roles import Role, Roles
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.importing.step4_vectors import Dataset
from knnd.importing.step5_metadata import fields, labels, stored_types
from knnd.importing.step5_metadata.categories import feature_columns
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.importing.step5_metadata.ids import read_ids
from knnd.importing.step5_metadata.stored_types import StoredType
from knnd.learning.tasks import task_of_numbers
from knnd.model.imports import Import
from knnd.model.names import are_same
from knnd.model.settings import Changes, NewIndex, Settings, parse_new_index
from knnd.storage.failures import explained_failures
from knnd.store.protocol import View

_PREVIEW_ROWS = 10
_PREVIEW_CHARACTERS = 200
_CHANGEABLE = set(Changes.model_fields)
_PART_OF_POINT = {"vectors": "vector", "ids": "id", "metadata": "metadata"}


def preview(database: Database, name: str, request: Import, file: Path, scratch: Path) -> Answer:
    """What the start of the file shows. `scratch` is a folder for temporary files."""
    allowance = Allowance(database.budget)

    def read_file() -> Answer:
        index = _existing(database, name)
        with opened(file, request, _schema(index, request), allowance, scratch, preview=True) as (source, roles):
            samples = (column.sample[:_PREVIEW_ROWS] for column in source.columns)
            shown = [[cell and cell[:_PREVIEW_CHARACTERS] for cell in row] for row in zip(*samples, strict=True)]
            count = index.view.count() if index else 0
            notes = [*source.notes, *step6_notes.on_columns(roles, [])]
            counts = {"imported": 0, "added": 0, "replaced": 0, "skipped": 0, "count": count}
            categorical = [column.name for column in roles.projection.categorical]
            label = likely_label(source, roles) if not index or request.mode == "recreate" else None
            return (
                counts
                | {"dimension": roles.projection.dimension, "columns": _columns(roles.of(source.columns))}
                | {"notes": notes, "rows": shown, "categorical": categorical, "likely_label": label and label.name}
            )

    with explained_failures():
        return allowance.run(read_file)


def import_file(
    database: Database, name: str, request: Import, file: Path, scratch: Path, attempt: Attempt | None = None
) -> Answer:
    """Store the file's rows, unless `attempt` shows that they have been stored already."""
    attempt = attempt and repeated_imports.attempt_at(attempt, request, file)
    allowance = Allowance(database.budget)

    def read_file() -> Answer:
        index = _existing(database, name)
        with opened(file, request, _schema(index, request), allowance, scratch) as (source, roles):
            if index and request.mode != "recreate":
                _check_fits(name, request, index.view, has_ids=roles.id is not None)
            imputes = request.missing is None and index and index.view.state.settings.imputes
            reading = request.model_copy(update={"missing": "impute"}) if imputes else request
            found = step4_vectors.read(source, roles.projection, reading, allowance)
            try:
                return _store(database, index, name, request, roles, found, allowance, attempt)
            except InvalidInputError as error:
                error.relocate(partial(_line, found))
                raise

    if first := repeated_imports.first_answer(_existing(database, name), attempt):
        return first
    try:
        check(database, name, request)
        with explained_failures():
            try:
                return allowance.run(read_file)
            except ConflictError as error:
                if error.code != "index_exists":
                    raise
            return allowance.run(read_file)  # Another request has just created the index, with settings of its own.
    except ConflictError:  # Perhaps with what its twin has stored meanwhile.
        if first := repeated_imports.first_answer(_existing(database, name), attempt):
            return first
        raise


def check(database: Database, name: str, request: Import, attempt: Attempt | None = None) -> None:
    """Refuse what is wrong whatever the file holds. Only the file can tell whether a known key is a repeat."""
    if attempt and (known := _existing(database, name)) and attempt.is_known(known.view):
        return
    settings = {name: value for name, value in request.settings.items() if not isinstance(value, list)}  # No divisors.
    new = parse_new_index({"name": name, "dimension": 2, **settings})  # Every metric allows two dimensions.
    if request.encoding:
        text.check_encoding(request.encoding)
    if request.mode != "recreate" and (index := _existing(database, name)):
        _check_fits(name, request, index.view, bool(request.id or index.view.state.settings.id_column))
        index.view.state.settings.changed(_changes(new))
    else:
        database.check_shards(Settings.create(new).shards)


def _changes(new: NewIndex) -> Changes:
    return Changes(**new.model_dump(include=_CHANGEABLE))


def _check_fits(name: str, request: Import, view: View, has_ids: bool) -> None:
    settings = view.state.settings
    for setting, value in request.settings.items():
        if setting not in _CHANGEABLE and value != (own := getattr(settings, setting)):
            problem = f"index {name} has {setting} {own}, which an import cannot change to {value}"
            raise ConflictError(problem, "fixed_setting")
    if request.mode is None and not has_ids and (count := view.count()):
        add, keep = Option("mode", "append"), Option("mode", "replace")
        advice = "say ", add, " to add the file's rows, ", keep, " to keep only those, or name an id column"
        raise ConflictError((f"index {name} has {count:,} points already; ", *advice), "index_not_empty")


def _existing(database: Database, name: str) -> Index | None:
    try:
        return database.get_once_loaded(name)
    except NotFoundError:
        return None


def _schema(index: Index | None, request: Import) -> IndexSchema:
    if index is None:
        return IndexSchema(metric=request.metric)
    schema = IndexSchema.of(dict(index.view.state.settings))
    if request.mode == "recreate":
        return schema._replace(metric=request.metric or schema.metric, is_binding=False)
    return schema._replace(replaced=request.mode == "replace")


def _store(
    database: Database,
    index: Index | None,
    name: str,
    request: Import,
    roles: Roles,
    found: Dataset,
    allowance: Allowance,
    attempt: Attempt | None,
) -> Answer:
    former, index = (index, None) if request.mode == "recreate" else (None, index)
    state = index and index.view.state
    ids, before, replacing = None, 0, request.mode in ("replace", "recreate")
    encoding_bytes = 2 * found.vectors.nbytes if roles.projection.categorical else 0

    def hold(size: int) -> None:
        allowance.hold(found.vectors.nbytes + encoding_bytes + (0 if ids is None else ids.nbytes) + size)

    reader = ColumnReader(found, roles, request)
    if roles.id:
        hold(sum(array.nbytes for array in found.kept.values()) + fields.COPIES * found.kept[roles.id].nbytes)
        ids = read_ids(reader, roles.id, state.id_kind if state else None)
    hold(sum(array.nbytes for array in found.kept.values()))
    features = feature_columns(reader, dict(state.settings) if state and not replacing else None)
    stored = stored_types.of_index(index.view, replacing) if index else {}
    described = fields.describe(reader, stored, hold)
    found.kept.clear()
    pa.default_memory_pool().release_unused()
    hold(0 if described.metadata is None else described.metadata.nbytes)
    settings = _settings(found.source, roles, state.settings if state else None, request)
    if former:
        settings, before = inherited_settings(former.view.state.settings, settings) | settings, former.view.count()
    label_column, id_column = (
        column.name if column and found.source.has_names else None for column in (roles.label, roles.id)
    )
    is_plain = not (features.categories or settings.get("missing") == "impute" or (state and state.settings.encodes))
    write = partial(
        Write,
        ids,
        found.vectors if is_plain else features,
        described.metadata,
        column_types=described.column_types,
        label_column=label_column,
        id_column=id_column,
    )
    used = roles.of(found.source.columns)
    used.update(dict.fromkeys(described.empty, "ignored"))
    read = {"imported": len(found.vectors), "skipped": len(found.skipped), "columns": _columns(used)}
    if index is None:
        if roles.projection.dtype == "float32" and settings.get("metric") != "haversine":
            settings.setdefault("dtype", "float32")
        new = parse_new_index({"name": name, "dimension": roles.projection.dimension, **settings})
        receipt = attempt and attempt.receipt(Tally(details=repeated_imports.details(read, 0)))
        index = database.create(new, write(receipt=receipt), replacing=former)
        count = index.view.count()
    else:
        is_new = False

        def check_again(view: View) -> None:
            """At the commit, or two imports could both find the index empty, and double it."""
            nonlocal before, is_new
            _check_fits(name, request, view, has_ids=ids is not None)
            before, is_new = view.count(), True

        changes = _changes(parse_new_index({"name": name, "dimension": 1, **settings}))
        attempt = attempt and attempt._replace(
            details=lambda: repeated_imports.details(read, 0 if replacing else before)
        )
        count = index.write(write(replace_all=replacing, changes=changes), check_again, attempt).count
        if not is_new and (first := repeated_imports.first_answer(index, attempt)):
            return first
    answer = repeated_imports.answer(read, 0 if replacing else before, count, index)
    after = index.view.state.settings
    notes = [
        *found.source.notes,
        *step6_notes.on_columns(roles, described.empty),
        *step6_notes.on_features(roles, found.vectors, after),
        *(step6_notes.on_index(roles, request, state.settings, after, "label" in stored) if state else ()),
        *reader.notes,
        *labels.notes_on(described.classes or []),
        *step6_notes.on_points(answer["replaced"], before if replacing else 0),
    ]
    if described.classes is not None and _are_classes(described.classes, stored.get("label")):
        answer["classes"] = described.classes
    return {**answer, "notes": notes}


def _are_classes(counts: list[dict[str, Any]], stored: StoredType | None) -> bool:
    """Whether an evaluation would take the file's labels, together with a sample of the index's, for classes."""
    if any(type(each["label"]) not in (int, float) for each in counts):
        return True
    earlier = [label for label in (stored.sample if stored else ()) if type(label) in (int, float)]
    distinct = np.unique(np.array([*earlier, *(each["label"] for each in counts)], np.float64))
    return task_of_numbers(distinct, len(earlier) + sum(each["count"] for each in counts)) == "classify"


def _settings(source: Source, roles: Roles, old: Settings | None, request: Import) -> dict[str, Any]:
    """The settings that the import gives. An index keeps the names of its features, unless its points are replaced."""
    settings, projection = request.settings, roles.projection
    names = [column.name for column in projection.features]
    has_names = (source.has_names and not projection.is_vector) or bool(request.categorical)
    if old and old.features:
        is_renamed = has_names and not are_same(names, old.features)
        has_names = is_renamed and source.has_names and request.mode == "replace"
        names = names if has_names else old.features
    if has_names:
        settings["features"] = names
    if request.categorical or (has_names and (old.categorical if old else projection.categorical)):
        pairs = zip(names, projection.features, strict=True)
        settings["categorical"] = [name for name, column in pairs if column in projection.categorical]
    if request.missing == "impute":
        settings["missing"] = "impute"
    return settings


def _line(found: Dataset, place: Place) -> Place | str:
    """A point's place as the line of the file that it came from."""
    if place.row is None or place.row >= len(found.vectors) or place.field not in _PART_OF_POINT:
        return place
    return f"the {_PART_OF_POINT[place.field]} on {found.source.place(found.row_of(place.row))}"


def _columns(used: dict[SourceColumn, Role]) -> list[dict[str, str]]:
    return [{"name": column.name, "role": role} for column, role in used.items()]
