"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import os
import re
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from knnd.cli import evaluation, indexes, searches, transfers
from knnd.cli.options import with_groups
from knnd.cli.output import printable
from knnd.cli.serve import serve
from knnd.errors import KnndError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    url: Annotated[str | None, typer.Option(help="The server, for any command.")] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """knnd, a nearest-neighbour service. KNND_URL and KNND_API_KEY say which server to call, and with what key."""
    if url:
        os.environ["KNND_URL"] = url
    if version:
        from importlib import metadata

        print(f"knnd {metadata.version('knnd')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


# What is not a known option is passed on: a negative number, or an option of the server's.
_LENIENT = {"ignore_unknown_options": True}
app.command(add_help_option=False, context_settings={"allow_extra_args": True, **_LENIENT})(serve)
_COMMANDS: dict[str, Callable[..., None]] = {
    "list": indexes.list_indexes,
    "info": indexes.info,
    "create": indexes.create,
    "configure": indexes.configure,
    "drop": indexes.drop,
    "import": transfers.import_file,
    "export": transfers.export,
    "backup": transfers.backup,
    "restore": transfers.restore,
    "evaluate": evaluation.evaluate,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(with_groups(_command))
for _search in (searches.query, searches.classify, searches.regress):
    app.command(context_settings=_LENIENT)(with_groups(_search))


def main() -> None:
    # httpx would load a command line of its own, which takes longer than a call. It does without if that fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        status = app(prog_name="knnd", standalone_mode=False)
    except typer.TyperException as error:
        status = _fail(error.format_message(), error.exit_code)
    except typer.Abort:
        status = _fail("cancelled")
    except KnndError as error:
        status = _fail(_with_flags(error.detail) + _HINTS.get(error.code, ""))
    except OSError as error:
        status = _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(status)


_HINTS = {
    "connection_failed": "; start one with `knnd serve`, or set --url or KNND_URL",
    "missing_key": "; the command line takes the key from KNND_API_KEY",
}


def _with_flags(detail: str) -> str:
    """The server advises `mode=append`; here that is spelt `--mode append`."""
    return re.sub(r"(?<= )(mode|missing|delimiter|decimal|encoding|format|header)=(?=\S)", r"--\1 ", detail)


def _fail(message: str, status: int = 1) -> int:
    print(f"knnd: {printable(message)}", file=sys.stderr)
    return status
