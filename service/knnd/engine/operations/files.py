"""Operations on files: imports and snapshots. The importer is loaded on first use, as DuckDB and Arrow are large."""

from knnd.engine.answers import Answer
from knnd.engine.plans import Target
from knnd.model.fields import Nothing
from knnd.model.imports import Import
from knnd.model.indexes import Restore


def check_import(target: Target, request: Import) -> None:
    from knnd.engine.operations import imports

    if not request.preview:
        imports.check(target.database, target.name, request, target.attempt)


def import_file(target: Target, request: Import) -> Answer:
    from knnd.engine.operations import imports

    with target.database.scratch_file() as scratch:
        if request.preview:
            return imports.preview(target.database, target.name, request, target.file, scratch.parent)
        return imports.import_file(target.database, target.name, request, target.file, scratch.parent, target.attempt)


def take_snapshot(target: Target, request: Nothing) -> Answer:
    target.index.snapshot()
    return target.index.describe()


def download_snapshot(target: Target, request: Nothing) -> Answer:
    """`content` is the file, in blocks."""
    return {"content": target.index.export()}


def check_restore(target: Target, request: Restore) -> None:
    target.database.check_restore(target.name, request.replace, request.shards)


def restore(target: Target, request: Restore) -> Answer:
    return target.database.restore(target.name, target.file, request.replace, request.shards).describe()
