"""Importing a file. The importer is loaded on first use, since DuckDB and Arrow take time and memory."""

from typing import Any

from knnd.model.imports import Job
from knnd.model.settings import NewIndex
from knnd.server.import_schemas import Imported, ImportParams
from knnd.server.routing import INDEX, Router
from knnd.server.service import Call

router = Router("Import")

_SETTINGS = set(NewIndex.model_fields) - {"features"}  # In an import, `features` picks columns.


def _check_import(call: Call, params: ImportParams) -> None:
    from knnd.engine.operations import imports

    if not params.preview:
        imports.check(call.database, _job(call, params))


@router.add("POST", INDEX + "/import", Imported, "write", before_upload=_check_import)
def import_file(call: Call, params: ImportParams) -> dict[str, Any]:
    """Store the rows of the file in the body, all or none, and create the index if it is missing."""
    from knnd.engine.operations import imports

    report = (imports.preview if params.preview else imports.import_file)(
        call.database, _job(call, params), call.upload
    )
    return {name: value for name, value in report._asdict().items() if value is not None}


def _job(call: Call, params: ImportParams) -> Job:
    return Job(call.name, params, params.mode, params.model_dump(include=_SETTINGS, exclude_none=True))
