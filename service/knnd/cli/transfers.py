"""Commands that move an index's points to and from files."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from knnd.cli import output
from knnd.cli.options import (
    ChangeableSettings,
    FileOptions,
    Filter,
    FixedSettings,
    Force,
    Name,
    Session,
    given,
    parse_filter,
)
from knnd.cli.output import counted, print_json, print_table, printable
from knnd.cli.parsing import Argument, Option, UsageError

if TYPE_CHECKING:
    from knnd.cli.exporting import Layout
    from knnd.client.calls import File
    from knnd.client.types import Description, Imported, Page

Source = Annotated[str, Argument(metavar="FILE", help="The file, or - for standard input.")]
Destination = Annotated[str, Argument(metavar="FILE", help="The file, or - for standard output.")]


@dataclass
class ImportOptions:
    id: Annotated[str | None, Option("The column of ids. Default: the points are numbered.")] = None
    drop: Annotated[list[str] | None, Option("A column that is not to be stored (repeatable).")] = None
    missing: Annotated[str | None, Option("For a row that lacks a feature: error (default) or skip.")] = None
    mode: Annotated[str | None, Option("For an index that has points: append or replace.")] = None
    preview: Annotated[bool, Option("Show how the file would be read, and store nothing.")] = False


def import_file(
    name: Name,
    file: Source,
    reading: FileOptions,
    importing: ImportOptions,
    fixed: FixedSettings,
    changeable: ChangeableSettings,
    session: Session,
) -> None:
    """Import a table, creating the index if need be."""
    options = given(reading) | given(importing) | given(fixed) | given(changeable)
    with output.progress_bar("Uploading", then="Importing") as progress:
        result = session.client.import_file(name, _source(file), progress=progress, **options)
    if session.json:
        print_json(result)
    elif importing.preview:
        columns = result["columns"]
        print_table([[each["name"] for each in columns], [f"({each['role']})" for each in columns], *result["rows"]])
    else:
        _report_import(result, name)


def export(
    name: Name,
    file: Destination = "-",
    format: Annotated[str | None, Option("csv, or jsonl, which keeps all types. Default: by suffix.")] = None,
    filter: Filter = None,
    force: Force = False,
    *,
    session: Session,
) -> None:
    """Write the points as CSV or JSON lines."""
    from knnd.cli import exporting
    from knnd.client import files

    format = format or ("jsonl" if session.json and file == "-" else files.format_of(file))
    if format not in ("csv", "jsonl"):
        raise UsageError(f"export writes csv or jsonl, not {format}")
    index, count = session.client.describe(name), 0

    def pages() -> Iterator["Page"]:
        nonlocal count
        for page in session.client.pages(name, filter=parse_filter(filter)):
            yield page
            count += len(page["ids"])
            if progress:
                progress(count, page["total"])

    on_screen = file == "-" and sys.stdout.isatty()
    with output.destination(file, force) as target, output.progress_bar("Exporting", hidden=on_screen) as progress:
        if format == "csv":
            layout = exporting.write_csv(pages(), index["features"], target)
        else:
            layout = exporting.write_json_lines(pages(), target)
    if file != "-":
        command = _import_command(index, file, layout, [] if format == files.format_of(file) else ["--format", format])
        text = f"Wrote {counted(count, 'point')} to {printable(file)}. To import them:\n  {printable(command)}"
        session.report({"exported": count, "file": file, "import": command}, text)


def backup(name: Name, file: Destination, force: Force = False, *, session: Session) -> None:
    """Save an index, with its settings, as one file."""
    with output.destination(file, force) as target, output.progress_bar("Downloading") as progress:
        session.client.backup(name, target, progress=progress)
    if file != "-":
        session.report({"index": name, "file": file}, f"Saved {name} to {printable(file)}.")


def restore(
    name: Name,
    file: Source,
    replace: Annotated[bool, Option("Swap out an index of this name.")] = False,
    shards: Annotated[int | None, Option("Parts to spread the index over, on a cluster.")] = None,
    *,
    session: Session,
) -> None:
    """Make an index from a backup."""
    with output.progress_bar("Uploading", then="Restoring") as progress:
        index = session.client.restore(name, _source(file), replace=replace, shards=shards, progress=progress)
    session.report(index, f"Restored {name} with {counted(index['count'], 'point')}.")


def _source(file: str) -> "File":
    return sys.stdin.buffer if file == "-" else file


def _report_import(result: "Imported", name: str) -> None:
    skipped = f" and skipped {result['skipped']:,}" if result["skipped"] else ""
    print(f"Imported {counted(result['imported'], 'row')}{skipped}. {name} has ", end="")
    print(f"{counted(result['count'], 'point')} of {counted(result['dimension'], 'dimension')}.")
    roles: dict[str, list[str]] = {}
    for column in result["columns"]:
        roles.setdefault(column["role"], []).append(column["name"])
    print_table([[f"  {role}", output.abridged(names)] for role, names in roles.items()])


def _import_command(index: "Description", file: str, layout: "Layout", flags: list[str]) -> str:
    words = ["knnd", "import", index["name"], file, "--id", layout.id_column, *flags]
    words += [f"--exclude={column}" for column in layout.beside_features]
    for setting, value in (("metric", index["metric"]), ("p", index["p"]), ("dtype", index["dtype"])):
        if value not in (None, "euclidean", "float64") or (setting == "dtype" and index["metric"] in ("cosine", "dot")):
            words += [f"--{setting}", str(value)]
    return shlex.join(words)
