"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import sys

import typer

from knnd.cli.serve import serve
from knnd.errors import KnndError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _root() -> None:
    """knnd: a nearest-neighbour service."""


app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(serve)


def main() -> None:
    try:
        sys.exit(app(prog_name="knnd", standalone_mode=False))
    except typer.TyperException as error:
        print(f"knnd: {error.format_message()}", file=sys.stderr)
        sys.exit(error.exit_code)
    except (KnndError, OSError) as error:
        sys.exit(f"knnd: {error}")
