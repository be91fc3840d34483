"""`knnd backup` and `knnd restore`, for one index or for everything."""

from typing import TYPE_CHECKING, Annotated, Unpack

from knnd.cli import fields, output
from knnd.cli.options import Force, UsageError, input_file, option
from knnd.cli.output import counted, printable
from knnd.cli.session import DEFAULT_SESSION, Session

if TYPE_CHECKING:
    from knnd.client.methods.archives import Archived

NameOrFile = Annotated[str, option("The index's name. With --all, the file.")]
File = Annotated[str | None, option("The file, or - for standard input or output.")]
All = Annotated[bool, option("Every index, with the aliases and keys.")]


def backup(
    index: NameOrFile,
    file: File = None,
    /,
    *,
    all: All = False,
    force: Force = False,
    session: Session = DEFAULT_SESSION,
) -> None:
    """Save an index with its settings, or everything, as one file."""
    file = _file(index, file, all)
    with output.destination(file, force) as target, output.progress_bar("Downloading") as progress:
        if all:
            saved = session.client().backup_all(target, progress=progress)
        else:
            session.client().backup(index, target, progress=progress)
    if file != "-":
        result, what = ({**saved}, _listed(saved)) if all else ({"index": index}, index)
        session.report(result | {"file": file}, f"Saved {what} to {printable(file)}.")


def restore(
    index: NameOrFile,
    file: File = None,
    /,
    *,
    all: All = False,
    session: Session = DEFAULT_SESSION,
    **options: Unpack[fields.Restore],
) -> None:
    """Make an index from a backup, or put everything back."""
    file = _file(index, file, all)
    if all and "shards" in options:
        raise UsageError("--shards applies to one index only")
    source, client = input_file(file), session.client(may_create=True)
    with output.progress_bar("Uploading", then="Restoring") as progress:
        if all:
            restored = client.restore_all(source, replace=bool(options.get("replace")), progress=progress)
        else:
            described = client.restore(index, source, progress=progress, **options)
    if all:
        session.report(restored, f"Restored {_listed(restored)}.")
    else:
        session.report(described, f"Restored {index} with {counted(described['count'], 'point')}.")


def _file(first: str, second: str | None, all: bool) -> str:
    if all == (second is not None):
        raise UsageError("give an index and a file, or --all and a file")
    return first if second is None else second


def _listed(archived: "Archived") -> str:
    indexes, aliases = len(archived["indexes"]), archived["aliases"]
    nouns = "index" if indexes == 1 else "indexes", "alias" if aliases == 1 else "aliases"
    return f"{indexes:,} {nouns[0]}, {aliases:,} {nouns[1]} and {counted(archived['keys'], 'key')}"
