"""Commands that list, describe, create, change and drop indexes."""

import sys
from typing import Annotated, Any, Unpack, cast

from knnd.cli import fields, output
from knnd.cli.options import Name, UsageError, option
from knnd.cli.output import counted, print_json, print_table
from knnd.cli.session import DEFAULT_SESSION, Session


def list_indexes(*, session: Session = DEFAULT_SESSION) -> None:
    """List the indexes."""
    indexes: list[Any] = session.client().indexes()
    if session.json:
        print_json({"indexes": indexes})
    elif not indexes:
        print("No indexes yet. Make one with `knnd import INDEX FILE`.")
    else:
        header = ["name", "points", "dimension", "metric", "algorithm", "memory", "state"]
        print_table([header, *map(_summary, indexes)], right=(1, 2, 5))


def info(name: Name, /, *, session: Session = DEFAULT_SESSION) -> None:
    """Show an index's settings, size and plan."""
    _describe(session.client().describe(name), session)


def create(name: Name, /, *, session: Session = DEFAULT_SESSION, **settings: Unpack[fields.NewIndex]) -> None:
    """Create an empty index."""
    _describe(session.client(may_create=True).create(name, **cast("Any", settings)), session)


def configure(name: Name, /, *, session: Session = DEFAULT_SESSION, **changes: Unpack[fields.IndexChanges]) -> None:
    """Change an index's settings."""
    _describe(session.client().configure(name, **cast("Any", changes)), session)


def drop(
    name: Name,
    /,
    *,
    yes: Annotated[bool, option("Do not ask, even on a terminal.", alias="-y")] = False,
    session: Session = DEFAULT_SESSION,
) -> None:
    """Delete an index and its points."""
    if not yes and sys.stdin.isatty():
        print(f"Delete {output.printable(name)} and all its points? [y/N] ", end="", file=sys.stderr, flush=True)
        if input().strip().lower() not in ("y", "yes"):
            raise UsageError("nothing was deleted")
    session.client().drop(name)
    session.report({"dropped": name}, f"Dropped {name}.")


def _summary(index: Any) -> list[Any]:
    if "error" in index:
        return [index["name"], *[None] * 5, index["error"]]
    return [
        index["name"],
        f"{index['count']:,}",
        index["dimension"],
        index["metric"],
        index["plan"]["algorithm"],
        output.size(index["memory_bytes"]),
        "building" if index["building"] else "ready",
    ]


def _describe(index: Any, session: Session) -> None:
    if session.json:
        print_json(index)
        return
    plan = index.pop("plan")
    size = f"{counted(index.pop('count'), 'point')}, {output.size(index.pop('memory_bytes'))}"
    rows = {"name": None, "size": size, **index, "plan": plan.pop("algorithm"), **plan}
    print_table(
        [
            [field, output.abridged(value) if isinstance(value, list) else value]
            for field, value in rows.items()
            if value is not None
        ]
    )
