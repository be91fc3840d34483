"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Callable, Sequence

from knnd.cli import evaluation, indexes, parsing, searches, transfers
from knnd.cli.output import printable
from knnd.cli.serve import serve
from knnd.errors import KnndError

_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve,
    "list": indexes.list_indexes,
    "info": indexes.info,
    "create": indexes.create,
    "configure": indexes.configure,
    "drop": indexes.drop,
    "import": transfers.import_file,
    "query": searches.query,
    "classify": searches.classify,
    "regress": searches.regress,
    "evaluate": evaluation.evaluate,
    "export": transfers.export,
    "backup": transfers.backup,
    "restore": transfers.restore,
}
_HINTS = {
    "connection_failed": "; start one with `knnd serve`, or set --url or KNND_URL",
    "missing_key": "; the command line takes the key from KNND_API_KEY",
}


def main() -> None:
    if "serve" not in sys.argv:
        _trim_start_up()
    sys.exit(run(sys.argv[1:]))


class _WithoutExtras:
    """Hides modules that httpx and PyArrow load if they can, and that no command uses."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("httpx._main", "pandas"):
            raise ModuleNotFoundError(name=name)


def _trim_start_up() -> None:
    """Each of these would take longer than a call to the server."""
    sys.meta_path.insert(0, _WithoutExtras())
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)


def run(words: Sequence[str]) -> int:
    """Returns the exit status."""
    try:
        _dispatch(words)
        sys.stdout.flush()
    except parsing.UsageError as error:
        return _fail(str(error), 2)
    except KnndError as error:
        return _fail(_with_flags(error.detail) + _HINTS.get(error.code, ""))
    except BrokenPipeError:  # As into `head`. Python's own flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (KeyboardInterrupt, EOFError):
        return _fail("interrupted", 130)
    return 0


def _dispatch(words: Sequence[str]) -> None:
    summaries = "\n".join(f"  {name:<11}{command.__doc__}" for name, command in _COMMANDS.items())
    parser = parsing.Parser(
        "knnd",
        f"A nearest-neighbour service.\n\ncommands:\n{summaries}",
        usage="knnd COMMAND [arguments] [options]",
        epilog="KNND_URL and KNND_API_KEY say which server to call, and with what key.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--url", help="The server.")
    parser.add_argument("--version", action="store_true", help="Print the version.")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    given = parser.parse_args(words)
    name, *rest = given.words or [None]
    if given.version:
        from importlib import metadata

        print(f"knnd {metadata.version('knnd')}")
    elif name is None:
        parser.print_help()
    elif name not in _COMMANDS:
        parser.error(f"there is no command {name!r}")
    elif name == "serve":
        serve(rest)
    else:
        parsing.call(f"knnd {name}", _COMMANDS[name], [f"--url={given.url}", *rest] if given.url else rest)


def _with_flags(detail: str) -> str:
    """The server advises `mode=append`; here that is spelt `--mode append`."""
    return re.sub(r"(?<= )(mode|missing|delimiter|decimal|encoding|format|header)=(?=\S)", r"--\1 ", detail)


def _fail(message: str, status: int = 1) -> int:
    print(f"knnd: {printable(message)}", file=sys.stderr)
    return status
