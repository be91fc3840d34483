"""A file as one atomic write."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from knnd.engine.answers import Answer
from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.writes import Write
from knnd.errors import ConflictError, InvalidInputError, NotFoundError, Option, Place
from knnd.importing import step4_vectors, step6_notes
from knnd.importing.allowance import Allowance
from knnd.importing.opening import opened
from knnd.importing.source import Source, SourceColumn
from knnd.importing.step1_decode import text
from knnd.importing.step3_roles import IndexSchema, Role, Roles
from knnd.importing.step4_vectors import Dataset
from knnd.importing.step5_metadata import fields, labels, stored_types
from knnd.importing.step5_metadata.columns import ColumnReader
from knnd.importing.step5_metadata.ids import read_ids
from knnd.model.imports import Import
from knnd.model.names import folded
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

    def attempt() -> Answer:
        index = _existing(database, name)
        with opened(file, request, _schema(index, request), allowance, scratch, preview=True) as (source, roles):
            samples = (column.sample[:_PREVIEW_ROWS] for column in source.columns)
            shown = [[cell and cell[:_PREVIEW_CHARACTERS] for cell in row] for row in zip(*samples, strict=True)]
            count = index.view.count() if index else 0
            notes = [*source.notes, *step6_notes.on_columns(roles, [])]
            counts = {"imported": 0, "added": 0, "replaced": 0, "skipped": 0, "count": count}
            return (
                counts
                | _columns(roles.projection.dimension, roles.of(source.columns))
                | {"notes": notes, "rows": shown}
            )

    with explained_failures():
        return allowance.run(attempt)


def import_file(database: Database, name: str, request: Import, file: Path, scratch: Path) -> Answer:
    allowance = Allowance(database.budget)

    def attempt() -> Answer:
        index = _existing(database, name)
        with opened(file, request, _schema(index, request), allowance, scratch) as (source, roles):
            found = step4_vectors.read(source, roles.projection, request, allowance)
            try:
                return _store(database, index, name, request, roles, found, allowance)
            except InvalidInputError as error:
                error.relocate(partial(_line, found))
                raise

    check(database, name, request)
    with explained_failures():
        return allowance.run(attempt)


def check(database: Database, name: str, request: Import) -> None:
    """Refuse what is wrong whatever the file holds."""
    new = parse_new_index({"name": name, "dimension": 2, **request.settings})  # Every metric allows two dimensions.
    if request.encoding:
        text.check_encoding(request.encoding)
    if index := _existing(database, name):
        _check_fits(name, request, index.view)
        index.view.state.settings.changed(_changes(new))
    else:
        database.check_shards(Settings.create(new).shards)


def _changes(new: NewIndex) -> Changes:
    return Changes(**new.model_dump(include=_CHANGEABLE))


def _check_fits(name: str, request: Import, view: View) -> None:
    settings = view.state.settings
    for setting, value in request.settings.items():
        if setting not in _CHANGEABLE and value != (own := getattr(settings, setting)):
            problem = f"index {name} has {setting} {own}, which an import cannot change to {value}"
            raise ConflictError(problem, "fixed_setting")
    if request.mode is None and request.id is None and (count := view.count()):
        add, keep = Option("mode", "append"), Option("mode", "replace")
        advice = "say ", add, " to add the file's rows, ", keep, " to keep only those, or name an id column"
        raise ConflictError((f"index {name} has {count:,} points already; ", *advice), "index_not_empty")


def _existing(database: Database, name: str) -> Index | None:
    try:
        return database.get(name)
    except NotFoundError:
        return None


def _schema(index: Index | None, request: Import) -> IndexSchema:
    if index is None:
        return IndexSchema(metric=request.metric)
    settings = index.view.state.settings
    return IndexSchema(settings.dimension, settings.features, settings.metric)


def _store(
    database: Database,
    index: Index | None,
    name: str,
    request: Import,
    roles: Roles,
    found: Dataset,
    allowance: Allowance,
) -> Answer:
    state = index and index.view.state
    ids, before, replacing = None, 0, request.mode == "replace"

    def hold(size: int) -> None:
        allowance.hold(found.vectors.nbytes + (0 if ids is None else ids.nbytes) + size)

    reader = ColumnReader(found, roles, request)
    if roles.id:
        hold(sum(array.nbytes for array in found.kept.values()) + fields.COPIES * found.kept[roles.id].nbytes)
        ids = read_ids(reader, roles.id, state.id_kind if state else None)
    stored = stored_types.of_index(index.view, replacing) if index else {}
    described = fields.describe(reader, stored, hold)
    found.kept.clear()
    pa.default_memory_pool().release_unused()
    hold(0 if described.metadata is None else described.metadata.nbytes)
    settings = {
        **request.settings,
        "features": _feature_names(found.source, roles, state.settings if state else None, request),
    }
    write = partial(Write, ids, found.vectors, described.metadata, column_types=described.column_types)
    if index is None:
        if roles.projection.dtype == "float32" and settings.get("metric") != "haversine":
            settings.setdefault("dtype", "float32")
        new = parse_new_index({"name": name, "dimension": roles.projection.dimension, **settings})
        index = database.create(new, write())
        count = index.view.count()
    else:

        def check_again(view: View) -> None:
            """At the commit, or two imports could both find the index empty, and double it."""
            nonlocal before
            _check_fits(name, request, view)
            before = view.count()

        changes = _changes(parse_new_index({"name": name, "dimension": 1, **settings}))
        count = index.write(write(replace_all=replacing, changes=changes), precondition=check_again).count
    imported = len(found.vectors)
    added = imported if replacing else count - before
    notes = [
        *found.source.notes,
        *step6_notes.on_columns(roles, described.empty),
        *step6_notes.on_features(roles, found.vectors, index.view.state.settings),
        *reader.notes,
        *labels.notes_on(described.classes or []),
        *step6_notes.on_points(imported - added, before if replacing else 0),
    ]
    counts = {"imported": imported, "added": added, "replaced": imported - added, "skipped": len(found.skipped)}
    used = roles.of(found.source.columns)
    used.update(dict.fromkeys(described.empty, "ignored"))
    classes = {} if described.classes is None else {"classes": described.classes}
    return {**counts, "count": count, **_columns(roles.projection.dimension, used), **classes, "notes": notes}


def _feature_names(source: Source, roles: Roles, settings: Settings | None, request: Import) -> list[str] | None:
    """None leaves the index's names as they are."""
    if not source.has_names or roles.projection.is_vector:
        return None
    names = [column.name for column in roles.projection.features]
    if settings and settings.features:
        renamed = list(map(folded, names)) != list(map(folded, settings.features))
        return names if renamed and request.mode == "replace" else None
    return names


def _line(found: Dataset, place: Place) -> Place | str:
    """A point's place as the line of the file that it came from."""
    if place.row is None or place.row >= len(found.vectors) or place.field not in _PART_OF_POINT:
        return place
    return f"the {_PART_OF_POINT[place.field]} on {found.source.place(found.row_of(place.row))}"


def _columns(dimension: int, used: dict[SourceColumn, Role]) -> Answer:
    return {"dimension": dimension, "columns": [{"name": column.name, "role": role} for column, role in used.items()]}
