"""Importing a file. The importer is loaded on first use, since DuckDB and Arrow take time and memory."""

from typing import Any

from knnd.api.call import Call
from knnd.api.routing import INDEX, Router
from knnd.api.schemas.importing import Imported, ImportParams
from knnd.importing.options import Job
from knnd.settings import NewIndex

router = Router("Import")

_SETTINGS = set(NewIndex.model_fields) - {"features"}  # In an import, `features` picks columns.


def _check_import(call: Call, params: ImportParams) -> None:
    from knnd.importing import importer

    if not params.preview:
        importer.check(call.catalog, _job(call, params))


@router.add("POST", INDEX + "/import", Imported, "write", before_upload=_check_import)
def import_file(call: Call, params: ImportParams) -> dict[str, Any]:
    """Store the rows of the file in the body, all or none, and create the index if it is missing."""
    from knnd.importing import importer

    report = (importer.preview if params.preview else importer.import_file)(
        call.catalog, _job(call, params), call.upload
    )
    return {name: value for name, value in report._asdict().items() if value is not None}


def _job(call: Call, params: ImportParams) -> Job:
    return Job(call.name, params, params.mode, params.model_dump(include=_SETTINGS, exclude_none=True))
