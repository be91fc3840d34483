"""The first three steps: from a file of any format to its columns and their roles."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from knnd.errors import InvalidInputError, Option
from knnd.importing.allowance import Allowance
from knnd.importing.source import Source
from knnd.importing.step1_decode import json_array, scratch, text, workbook
from knnd.importing.step2_parse import delimited, json_lines, npy, parquet
from knnd.importing.step3_roles.assignment import assign
from knnd.importing.step3_roles.references import expected_names
from knnd.importing.step3_roles.roles import Roles
from knnd.importing.step3_roles.schema import IndexSchema
from knnd.model.imports import ReadOptions


@contextmanager
def opened(
    path: Path,
    options: ReadOptions,
    schema: IndexSchema,
    allowance: Allowance,
    folder: Path | None = None,
    preview: bool = False,
) -> Iterator[tuple[Source, Roles]]:
    """Open a file for reading. Temporary files go in `folder`."""
    if options.sheet is not None and options.format != "xlsx":
        raise InvalidInputError((Option("sheet"), " applies to ", Option("format", "xlsx"), " only"))
    names = expected_names(options, schema)
    with ExitStack() as stack:
        enter = stack.enter_context
        path = enter(scratch.unpacked(path.absolute(), folder))
        source: Source
        match options.format:
            case "csv":
                path = enter(text.decoded(path, options, folder))
                source = enter(delimited.opened(path, options, names, allowance))
            case "xlsx":
                path, notes = enter(workbook.as_csv(path, options, folder, allowance))
                options = options.model_copy(update={"delimiter": ",", "quote": "double"})
                source = enter(delimited.opened(path, options, names, allowance))
                source.notes = notes
            case "jsonl":
                source = enter(json_lines.opened(enter(text.decoded(path, options, folder)), options, allowance))
            case "json":
                path = enter(json_array.as_lines(enter(text.decoded(path, options, folder)), folder, allowance))
                source = enter(json_lines.opened(path, options, allowance))
            case "parquet":
                source = enter(parquet.opened(path, options, allowance, preview))
            case "npy":
                source = npy.ArraySource(path)
        yield source, assign(source, options, schema)
