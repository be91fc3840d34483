"""A file as one atomic write."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from knnd.engine.database import Database
from knnd.engine.index import Index
from knnd.engine.writes import Write
from knnd.errors import ROW_IN_MESSAGE, ConflictError, InvalidInputError, NotFoundError
from knnd.importing import attributes, rows, text_file
from knnd.importing.allowance import Allowance
from knnd.importing.roles import Role, Roles, Target
from knnd.importing.rows import Rows
from knnd.importing.table import Column, Table
from knnd.model.imports import Job
from knnd.model.names import folded
from knnd.model.settings import Changes, NewIndex, Settings, parse_new_index
from knnd.storage.disk import explained_failures
from knnd.store.protocol import View

_PREVIEW_ROWS = 10
_PREVIEW_CHARACTERS = 200
_CHANGEABLE = set(Changes.model_fields) - {"shards"}  # Resharding moves every point, which no write does.
_PART_OF_POINT = {"vectors": "vector", "ids": "id", "metadata": "metadata"}


class Report(NamedTuple):
    imported: int
    skipped: int
    count: int  # type: ignore[assignment]
    dimension: int
    columns: list[dict[str, str]]
    rows: list[list[str | None]] | None = None


def preview(database: Database, job: Job, file: Path) -> Report:
    """What the start of the file shows. `file` is in a folder that takes temporary files."""
    allowance = Allowance(database.budget)

    def attempt() -> Report:
        index = _existing(database, job.name)
        with rows.opened(file, job.options, _target(index), allowance, file.parent, preview=True) as (table, roles):
            samples = (column.sample[:_PREVIEW_ROWS] for column in table.columns)
            shown = [[cell and cell[:_PREVIEW_CHARACTERS] for cell in row] for row in zip(*samples, strict=True)]
            count = index.view.count() if index else 0
            return Report(0, 0, count, roles.selection.dimension, _columns(roles.of(table.columns)), shown)

    with explained_failures():
        return allowance.run(attempt)


def import_file(database: Database, job: Job, file: Path) -> Report:
    allowance = Allowance(database.budget)

    def attempt() -> Report:
        index = _existing(database, job.name)
        with rows.opened(file, job.options, _target(index), allowance, file.parent) as (table, roles):
            found = rows.read(table, roles.selection, job.options, allowance)
            try:
                return _store(database, index, job, roles, found, allowance)
            except InvalidInputError as error:
                raise _with_lines(error, found) from None

    check(database, job)
    with explained_failures():
        return allowance.run(attempt)


def check(database: Database, job: Job) -> None:
    """Refuse what is wrong whatever the file holds."""
    new = parse_new_index({"name": job.name, "dimension": 2, **job.settings})  # Every metric allows two dimensions.
    if job.options.encoding:
        text_file.check_encoding(job.options.encoding)
    if index := _existing(database, job.name):
        _check_fits(job, index.view)
        index.view.state.settings.changed(_changes(new))
    else:
        database.check_shards(Settings.create(new).shards)


def _changes(new: NewIndex) -> Changes:
    return Changes(**new.model_dump(include=_CHANGEABLE))


def _check_fits(job: Job, view: View) -> None:
    settings = view.state.settings
    for name, value in job.settings.items():
        if name not in _CHANGEABLE and value != getattr(settings, name):
            problem = f"index {job.name} has {name} {getattr(settings, name)}, which an import cannot change to {value}"
            raise ConflictError(problem, "fixed_setting")
    if job.mode is None and job.options.id is None and (count := view.count()):
        raise ConflictError(
            f"index {job.name} has {count:,} points already; say mode=append to add the file's rows, "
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
    database: Database, index: Index | None, job: Job, roles: Roles, found: Rows, allowance: Allowance
) -> Report:
    state = index and index.view.state
    ids = None

    def hold(size: int) -> None:
        allowance.hold(found.vectors.nbytes + (0 if ids is None else ids.nbytes) + size)

    if roles.id:
        ids = attributes.read_ids(found, roles.id, roles, state.id_kind if state else None, hold)
    described = attributes.describe(found, roles, job.options, state.column_types if state else {}, hold)
    found.kept.clear()
    pa.default_memory_pool().release_unused()
    hold(0 if described.metadata is None else described.metadata.nbytes)
    settings = {**job.settings, "features": _feature_names(found.table, roles, state.settings if state else None, job)}
    write = partial(Write, ids, found.vectors, described.metadata, column_types=described.column_types)
    if index is None:
        if roles.selection.dtype == "float32" and settings.get("metric") != "haversine":
            settings.setdefault("dtype", "float32")
        new = parse_new_index({"name": job.name, "dimension": roles.selection.dimension, **settings})
        count = database.create(new, write()).view.count()
    else:
        changes = _changes(parse_new_index({"name": job.name, "dimension": 1, **settings}))
        # Checked again at the commit, or two imports could both find the index empty, and double it.
        fits = partial(_check_fits, job)
        count = index.write(write(replace_all=job.mode == "replace", changes=changes), precondition=fits).count
    used = roles.of(found.table.columns)
    used.update(dict.fromkeys(described.empty, "ignored"))
    return Report(len(found.vectors), len(found.skipped), count, roles.selection.dimension, _columns(used))


def _feature_names(table: Table, roles: Roles, settings: Settings | None, job: Job) -> list[str] | None:
    """None leaves the index's names as they are."""
    if not table.has_names or roles.selection.is_vector:
        return None
    names = [column.name for column in roles.selection.features]
    if settings and settings.features:
        renamed = list(map(folded, names)) != list(map(folded, settings.features))
        return names if renamed and job.mode == "replace" else None
    return names


def _with_lines(error: InvalidInputError, found: Rows) -> InvalidInputError:
    """The index counts points; the user needs lines."""

    def line(match: re.Match[str]) -> str:
        point = int(match[2])
        if point >= len(found.vectors):
            return match[0]
        return f"the {_PART_OF_POINT[match[1]]} on {found.table.place(found.row_of(point))}"

    return InvalidInputError(ROW_IN_MESSAGE.sub(line, error.detail, count=2), error.code)


def _columns(roles: dict[Column, Role]) -> list[dict[str, str]]:
    return [{"name": column.name, "role": role} for column, role in roles.items()]
