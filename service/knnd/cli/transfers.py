"""Commands that move an index's points to and from files."""

import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Unpack, cast

from knnd.cli import fields, output
from knnd.cli.options import Force, Name, UsageError, flag, input_file, option
from knnd.cli.output import counted, print_json, print_table, printable, shown
from knnd.cli.session import DEFAULT_SESSION, Session

if TYPE_CHECKING:
    from knnd.cli.exporting import Options
    from knnd.client.types import Description, Imported, Page

Source = Annotated[str, option("The file, or - for standard input.")]
Destination = Annotated[str, option("The file, or - for standard output.")]


def import_file(
    name: Name,
    file: Source,
    /,
    *,
    idempotency_key: Annotated[str | None, option("For a day, the same import with this key changes nothing.")] = None,
    session: Session = DEFAULT_SESSION,
    **options: Unpack[fields.Import],
) -> None:
    """Import a table, creating the index if need be."""
    with output.progress_bar("Uploading", then="Importing") as progress:
        client = session.client(may_create=True)
        result = client.import_file(
            name, input_file(file), progress=progress, idempotency_key=idempotency_key, **cast("Any", options)
        )
    if session.json:
        print_json(result)
    elif options.get("preview"):
        columns = result["columns"]
        print_table([[each["name"] for each in columns], [f"({each['role']})" for each in columns], *result["rows"]])
        output.print_notes(result["notes"])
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
    if file.lower().endswith(".gz"):
        raise UsageError("export does not compress; pipe it into gzip")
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
        write = exporting.write_csv if format == "csv" else exporting.write_json_lines
        options = write(pages(), index["features"] or [], target)
    if file == "-":
        return
    options += [] if format == files.format_of(file) else [("format", format)]
    commands = {"import": _command(["import", index["name"], file], [*options, *_settings(index)])}
    if index["features"] and format == "jsonl" and "features" not in dict(options):  # Vectors carry no names.
        commands["configure"] = _command(
            ["configure", index["name"]], [("features", each) for each in index["features"]]
        )
    lines = [
        f"Wrote {counted(count, 'point')} to {printable(file)}. To import them:",
        *map(printable, commands.values()),
    ]
    session.report({"exported": count, "file": file, **commands}, "\n  ".join(lines))


def _report_import(result: "Imported", name: str) -> None:
    skipped = f" and skipped {result['skipped']:,}" if result["skipped"] else ""
    replaced = f" ({result['added']:,} added, {result['replaced']:,} replaced)" if result["replaced"] else ""
    print(f"Imported {counted(result['imported'], 'row')}{replaced}{skipped}. {name} has ", end="")
    print(f"{counted(result['count'], 'point')} of {counted(result['dimension'], 'dimension')}.")
    roles: dict[str, list[str]] = {}
    for column in result["columns"]:
        roles.setdefault(column["role"], []).append(column["name"])
    table = [[f"  {role}", output.abridged(names)] for role, names in roles.items()]
    if classes := result.get("classes"):
        table.append(
            ["  classes", output.abridged([f"{shown(each['label'])} ({each['count']:,})" for each in classes])]
        )
    print_table(table)
    output.print_notes(result["notes"])


def _settings(index: "Description") -> "Options":
    """The options that give a new index the settings of this one, where they are not its defaults."""
    from knnd.model.settings import IndexOptions, NewIndex, Settings

    given: dict[str, Any] = dict(index)
    basis = {name: given[name] for name in ("name", "dimension", "metric", "p", "algorithm")}
    defaults = dict(Settings.create(NewIndex(**basis))) | {"metric": "euclidean", "p": None, "algorithm": "auto"}
    options: Options = [("categorical", name) for name in index["categorical"]]
    for name in IndexOptions.model_fields:
        if name not in ("features", "categorical") and (value := given[name]) != defaults[name]:
            options.append((name, ",".join(map(str, value)) if isinstance(value, list) else value))
    return options


def _command(words: list[str], options: "Options") -> str:
    return shlex.join(["knnd", *words, *(f"{flag(name)}={value}" for name, value in options)])
