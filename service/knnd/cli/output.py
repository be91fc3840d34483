"""What the commands print: tables and progress for people, JSON for scripts."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import orjson

from knnd.cli.options import flag
from knnd.errors import ConflictError

if TYPE_CHECKING:
    from knnd.client.calls import Progress

_ADVISED_OPTION = re.compile(r'`(\w+)(?:=(\w+))?`(?=[^"]*$)')  # It follows all quoted text, which is the user's.


def printable(text: str) -> str:
    """Stored text must not steer the terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def shown(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.7g}" if abs(value) < 1e7 else f"{value:.12g}"
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    return printable(value if isinstance(value, str) else orjson.dumps(value).decode())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: int) -> str:
    power = min(4, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.{min(power, 1)}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def abridged(values: Sequence[Any], most: int = 12) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def print_table(rows: Sequence[Sequence[Any]], right: Sequence[int] = ()) -> None:
    """Columns in `right` are aligned as numbers are. Nothing is cut or wrapped, so that the lines can be searched."""
    from rich.cells import cell_len

    cells = [[shown(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(gaps[at] + cell if at in right else cell + gaps[at] for at, cell in enumerate(row)).rstrip())


def print_notes(notes: Sequence[str]) -> None:
    """A result's notes, with the options that they advise spelt as flags."""
    for text in notes:
        print("Note:", printable(_ADVISED_OPTION.sub(lambda found: flag(*found.groups()), text)))


def as_json(value: Any) -> bytes:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    return orjson.dumps(value, default=lambda array: array.tolist(), option=options)


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(as_json(value))


def note(text: str) -> None:
    """For the person at the terminal, while the result may be going down a pipe."""
    print(text, file=sys.stderr)


@contextmanager
def destination(path: str, force: bool) -> Iterator[IO[bytes]]:
    """A file that appears when it is complete, or standard output for `-`."""
    from knnd.client import files

    if path != "-" and Path(path).is_file() and not force:
        raise ConflictError(f"{path} exists; pass --force to overwrite it")
    with files.writing(sys.stdout.buffer if path == "-" else path) as output:
        yield output
        output.flush()


@contextmanager
def progress_bar(title: str, then: str | None = None, hidden: bool = False) -> Iterator["Progress | None"]:
    """A bar on a terminal only. It pulses until progress is reported, and again under `then` once it is full."""
    if hidden or not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    parts = "{task.description}", progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*parts, console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(title, total=None)

        def report(done: int, total: int | None) -> None:
            bars.update(task, completed=done, total=total)
            if then and done == total:
                bars.update(task, visible=False)
                bars.add_task(then, total=None)

        yield report
