"""Commands on aliases and keys."""

from typing import Annotated, Literal

from cyclopts import App

from knnd.cli import output
from knnd.cli.options import Name, option
from knnd.cli.output import print_json, print_table
from knnd.cli.session import DEFAULT_SESSION, Session

Alias = Annotated[str, option("The alias.")]

aliases = App(name="alias", help="Give indexes other names, which can be switched in one step.")
keys = App(name="key", help="Make and revoke keys that reach only some indexes.")


@aliases.command(name="set")
def set_alias(alias: Alias, name: Name, /, *, session: Session = DEFAULT_SESSION) -> None:
    """Make an alias stand for an index."""
    result = session.client().set_alias(alias, name)
    session.report(result, f"{result['alias']} stands for {result['index']}.")


@aliases.command(name="list")
def list_aliases(*, session: Session = DEFAULT_SESSION) -> None:
    """List the aliases."""
    found = session.client().aliases()
    if session.json:
        print_json(found)
    else:
        print_table([["alias", "index"], *([each["alias"], each["index"]] for each in found)])


@aliases.command(name="remove")
def remove_alias(alias: Alias, /, *, session: Session = DEFAULT_SESSION) -> None:
    """Remove an alias, and keep its index."""
    session.client().remove_alias(alias)
    session.report({"removed": alias}, f"Removed the alias {alias}.")


@keys.command(name="create")
def create_key(
    indexes: Annotated[list[str], option("Names, in which * stands for any text.")],
    /,
    *,
    access: Annotated[Literal["read", "write", "metrics"], option("What the key may do.")] = "read",
    session: Session = DEFAULT_SESSION,
) -> None:
    """Make a key, and print it this once."""
    result = session.client(may_create=True).create_key(indexes, access)
    session.report(result, result["key"])
    if not session.json:
        output.note(f"It is not shown again. Its id is {result['id']}.")


@keys.command(name="list")
def list_keys(*, session: Session = DEFAULT_SESSION) -> None:
    """List what each key may do."""
    found = session.client().keys()
    if session.json:
        print_json(found)
    else:
        rows = ([each["id"], each["access"], " ".join(each["indexes"])] for each in found)
        print_table([["id", "access", "indexes"], *rows])


@keys.command(name="revoke")
def revoke_key(id: Annotated[str, option("The key's id.")], /, *, session: Session = DEFAULT_SESSION) -> None:
    """End a key at once."""
    session.client().revoke_key(id)
    session.report({"revoked": id}, f"Revoked the key {id}.")
