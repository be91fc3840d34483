"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import atexit
import gc
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Literal, Unpack

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError, UnusedCliTokensError

from knnd.cli import access, backups, evaluation, fields, indexes, searches, transfers, whole_index
from knnd.cli.options import UsageError, flag
from knnd.cli.output import printable
from knnd.cli.session import Session
from knnd.errors import KnndError

_HINTS = {
    "connection_failed": "; start one with `knnd serve`, set --url or KNND_URL, or use --data-dir to do without",
    "missing_key": "; the command line takes the key from KNND_API_KEY",
}


def serve(**options: Unpack[fields.ServerConfig]) -> None:
    """Run the service."""
    from knnd.server.config import ServerConfig

    config = ServerConfig.of(**options)

    if config.workers > 1:
        from knnd.server.workers.supervisor import supervise

        supervise(config)
    else:
        from knnd.server import run

        run.serve(config)


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that makes a shell complete commands and options."""
    print(app.generate_completion(shell=shell))


def _version() -> str:
    from importlib import metadata

    return f"knnd {metadata.version('knnd')}"


app = App(
    "knnd",
    help="A nearest-neighbour service.",
    help_epilogue="KNND_URL and KNND_API_KEY say which server to call, and with what key.",
    help_format="plaintext",
    version=_version,
    default_parameter=Parameter(negative=(), allow_repeating=True, show_default=False),
)
_COMMANDS = {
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
    "count": whole_index.count,
    "pairs": whole_index.pairs,
    "outliers": whole_index.outliers,
    "export": transfers.export,
    "backup": backups.backup,
    "restore": backups.restore,
    "alias": access.aliases,
    "key": access.keys,
    "completion": completion,
}
for _rank, (_name, _command) in enumerate(_COMMANDS.items()):
    app.command(_command, name=_name)  # type: ignore[call-overload]
    app[_name].sort_key = _rank


class _WithoutExtras:
    """Hides modules that httpx and PyArrow load if they can. No command uses them, and they outlast a short one."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("httpx._main", "pandas"):
            raise ModuleNotFoundError(name=name)


def main() -> None:
    if "serve" not in sys.argv:
        sys.meta_path.insert(0, _WithoutExtras())
    if not any(word == "serve" or word.startswith("--data-dir") for word in sys.argv):
        # With no engine in this process, BLAS threads and garbage collections would only delay the call.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)  # Or the interpreter would collect several times as it ends.
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    given: Collection[str] = ()
    try:
        command, bound, _ = app.parse_args(_command_first(words), print_error=False, exit_on_error=False)
        given = bound.kwargs
        if "session" in bound.signature.parameters:
            bound.arguments.setdefault("session", Session())
        with bound.arguments.get("session", nullcontext()):
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except CycloptsError as error:
        usage = " ".join(["knnd", *(error.command_chain or ()), "--help"])
        return _fail(f"{_without_keys(error).removesuffix('.')}; see `{usage}`", 2)
    except UsageError as error:
        return _fail(str(error), 2)
    except KnndError as error:
        return _fail(_with_flags(error, given) + _HINTS.get(error.code, ""))
    except BrokenPipeError:  # As into `head`. Python's own flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (KeyboardInterrupt, EOFError):
        return _fail("interrupted", 130)
    return 0


def _command_first(words: Sequence[str]) -> list[str]:
    """Move a `--url` or `--data-dir` from before the command to after it, so that a shell alias can hold one."""
    rest, moved = list(words), []
    while rest and rest[0].partition("=")[0] in ("--url", "--data-dir"):
        count = 1 if "=" in rest[0] else 2
        moved.append("=".join(rest[:count]))
        del rest[:count]
    if rest and rest[0] in _COMMANDS:
        after = 2 if isinstance(_COMMANDS[rest[0]], App) else 1
        rest[after:after] = [word for word in moved if rest[0] != "serve" or not word.startswith("--url")]
    return rest


def _without_keys(error: CycloptsError) -> str:
    """The parser's message, less the words that it could not place: one of them may be a key."""
    if isinstance(error, UnusedCliTokensError):
        return "too many arguments"
    if isinstance(error, UnknownOptionError):
        word = error.token.keyword or error.token.value
        return str(error).replace(word, word.partition("=")[0])
    return str(error)


def _with_flags(error: KnndError, given: Collection[str]) -> str:
    """An error's message, with fields spelt as options: `--k` for `k`, and `--mode append` for `mode=append`."""
    error.relocate(lambda place: flag(place.field) if place.field in given and place.row is None else place)
    error.reword(lambda option: flag(*option))
    return error.detail


def _fail(message: str, status: int = 1) -> int:
    print(f"knnd: {printable(message)}", file=sys.stderr)
    return status
