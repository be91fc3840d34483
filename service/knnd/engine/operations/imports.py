"""A file as one atomic write."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from knnd.engine.answers import Answer
from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.writes import Write
from knnd.errors import ConflictError, InvalidInputError, NotFoundError, Place
from knnd.importing import attributes, rows, text_file
from knnd.importing.allowance import Allowance
from knnd.importing.roles import Role, Roles, Target
from knnd.importing.rows import Rows
from knnd.importing.table import Column, Table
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
        with rows.opened(file, request, _target(index), allowance, scratch, preview=True) as (table, roles):
            samples = (column.sample[:_PREVIEW_ROWS] for column in table.columns)
            shown = [[cell and cell[:_PREVIEW_CHARACTERS] for cell in row] for row in zip(*samples, strict=True)]
            count = index.view.count() if index else 0
            return _report(0, 0, count, roles, roles.of(table.columns)) | {"rows": shown}

    with explained_failures():
        return allowance.run(attempt)


def import_file(database: Database, name: str, request: Import, file: Path, scratch: Path) -> Answer:
    allowance = Allowance(database.budget)

    def attempt() -> Answer:
        index = _existing(database, name)
        with rows.opened(file, request, _target(index), allowance, scratch) as (table, roles):
            found = rows.read(table, roles.selection, request, allowance)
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
        text_file.check_encoding(request.encoding)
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
        raise ConflictError(
            f"index {name} has {count:,} points already; say mode=append to add the file's rows, "
            "mode=replace to keep only those, or name an id column",
            "index_not_empty",
        )


def _existing(database: Database, name: str) -> Index | None:
    try:
        return database.get(name)
    except NotFoundError:
        return None


def _target(index: Index | None) -> Target | None:
    return Target(index.view.state.settings.dimension, index.view.state.settings.features) if index else None


def _store(
    database: Database, index: Index | None, name: str, request: Import, roles: Roles, found: Rows, allowance: Allowance
) -> Answer:
    state = index and index.view.state
    ids = None

    def hold(size: int) -> None:
        allowance.hold(found.vectors.nbytes + (0 if ids is None else ids.nbytes) + size)

    if roles.id:
        ids = attributes.read_ids(found, roles.id, roles, state.id_kind if state else None, hold)
    described = attributes.describe(found, roles, request, state.column_types if state else {}, hold)
    found.kept.clear()
    pa.default_memory_pool().release_unused()
    hold(0 if described.metadata is None else described.metadata.nbytes)
    settings = {
        **request.settings,
        "features": _feature_names(found.table, roles, state.settings if state else None, request),
    }
    write = partial(Write, ids, found.vectors, described.metadata, column_types=described.column_types)
    if index is None:
        if roles.selection.dtype == "float32" and settings.get("metric") != "haversine":
            settings.setdefault("dtype", "float32")
        new = parse_new_index({"name": name, "dimension": roles.selection.dimension, **settings})
        count = database.create(new, write()).view.count()
    else:
        changes = _changes(parse_new_index({"name": name, "dimension": 1, **settings}))
        # Checked again at the commit, or two imports could both find the index empty, and double it.
        fits = partial(_check_fits, name, request)
        count = index.write(write(replace_all=request.mode == "replace", changes=changes), precondition=fits).count
    used = roles.of(found.table.columns)
    used.update(dict.fromkeys(described.empty, "ignored"))
    return _report(len(found.vectors), len(found.skipped), count, roles, used)


def _feature_names(table: Table, roles: Roles, settings: Settings | None, request: Import) -> list[str] | None:
    """None leaves the index's names as they are."""
    if not table.has_names or roles.selection.is_vector:
        return None
    names = [column.name for column in roles.selection.features]
    if settings and settings.features:
        renamed = list(map(folded, names)) != list(map(folded, settings.features))
        return names if renamed and request.mode == "replace" else None
    return names


def _line(found: Rows, place: Place) -> Place | str:
    """A point's place as the line of the file that it came from."""
    if place.row is None or place.row >= len(found.vectors) or place.field not in _PART_OF_POINT:
        return place
    return f"the {_PART_OF_POINT[place.field]} on {found.table.place(found.row_of(place.row))}"


def _report(imported: int, skipped: int, count: int, roles: Roles, used: dict[Column, Role]) -> Answer:
    columns = [{"name": column.name, "role": role} for column, role in used.items()]
    return {
        "imported": imported,
        "skipped": skipped,
        "count": count,
        "dimension": roles.selection.dimension,
        "columns": columns,
    }
