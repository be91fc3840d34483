"""Importing a file."""

from typing import Any

from knnd.api.call import Call
from knnd.api.routing import INDEX, Router
from knnd.api.schemas.importing import Imported, ImportParams
from knnd.settings import NewIndex

router = Router("Import")

_SETTINGS = set(NewIndex.model_fields) - {"features"}  # In an import, `features` picks columns.


@router.add("POST", INDEX + "/import", Imported, "write", upload=True)
def import_file(call: Call, params: ImportParams) -> dict[str, Any]:
    """Store the rows of the file in the body, all or none, and create the index if it is missing."""
    from knnd.importing import importer  # Only here, since DuckDB and Arrow take time and memory to load.

    job = importer.Job(call.name, params, params.mode, params.model_dump(include=_SETTINGS, exclude_none=True))
    report = (importer.preview if params.preview else importer.import_file)(call.catalog, job, call.upload)
    return {name: value for name, value in report._asdict().items() if value is not None}
