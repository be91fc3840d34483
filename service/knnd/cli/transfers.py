"""Commands that move an index's points to and from files."""

import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Unpack, cast

from knnd.cli import fields, output
from knnd.cli.options import Force, Name, UsageError, option
from knnd.cli.output import counted, print_json, print_table, printable
from knnd.cli.session import DEFAULT_SESSION, Session

if TYPE_CHECKING:
    from knnd.cli.exporting import Layout
    from knnd.client.calls import File
    from knnd.client.types import Description, Imported, Page

Source = Annotated[str, option("The file, or - for standard input.")]
Destination = Annotated[str, option("The file, or - for standard output.")]


def import_file(
    name: Name, file: Source, /, *, session: Session = DEFAULT_SESSION, **options: Unpack[fields.Import]
) -> None:
    """Import a table, creating the index if need be."""
    with output.progress_bar("Uploading", then="Importing") as progress:
        client = session.client(may_create=True)
        result = client.import_file(name, _source(file), progress=progress, **cast("Any", options))
    if session.json:
        print_json(result)
    elif options.get("preview"):
        columns = result["columns"]
        print_table([[each["name"] for each in columns], [f"({each['role']})" for each in columns], *result["rows"]])
    else:
        _report_import(result, name)


def export(
    name: Name,
    file: Destination = "-",
    /,
    *,
    format: Annotated[str, option("csv, or jsonl, which keeps all types. By default as the file's suffix says.")] = "",
    force: Force = False,
    session: Session = DEFAULT_SESSION,
    **selection: Unpack[fields.Listing],
) -> None:
    """Write the points as CSV or JSON lines."""
    from knnd.cli import exporting
    from knnd.client import files

    format = format or ("jsonl" if session.json and file == "-" else files.format_of(file))
    if format not in ("csv", "jsonl"):
        raise UsageError(f"export writes csv or jsonl, not {format}")
    index, count = session.client().describe(name), 0

    def pages() -> Iterator["Page"]:
        nonlocal count
        for page in session.client().pages(name, **cast("Any", selection)):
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
