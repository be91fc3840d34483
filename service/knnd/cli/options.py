"""How an option is declared, and how its text becomes a value. The engine checks the value."""

import re
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Annotated, Any

import orjson
from cyclopts import Parameter, Token

from knnd.model import limits


class UsageError(Exception):
    """The command line is at fault."""


def option(help: str, read: Callable[..., Any] | None = None, **details: Any) -> Parameter:
    """Declare an option. `read` makes its value from its text, and gets one text for each use of a repeatable one."""

    def convert(_: type, tokens: Sequence[Token]) -> Any:
        return read(*(token.value for token in tokens))  # type: ignore[misc]

    return Parameter(help=help, converter=convert if read else None, **details)


def flag(field: str, value: str | None = None) -> str:
    """A field of the API, and perhaps its value, as they are typed here."""
    return f"--{field.replace('_', '-')}" + ("" if value is None else f" {shlex.quote(value)}")


def input_file(path: str) -> str | IO[bytes]:
    return sys.stdin.buffer if path == "-" else path


def integer(text: str) -> int:
    """A whole number. Cyclopts itself would round 1.5."""
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number") from None


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def directory(text: str) -> Path:
    """A directory's path. An empty one, as from an unset variable, would otherwise mean the working directory."""
    if not text:
        raise ValueError("the path is empty")
    return Path(text)


def json_value(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error}") from None


def items(*lists: str) -> list[str]:
    return [item.strip() for text in lists for item in text.split(",")]


def ranges(*lists: str) -> list[int]:
    """Counts of neighbours, as in 1,3,5 or 1-30."""
    counts: list[int] = []
    for text in items(*lists):
        ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= limits.K:
            raise ValueError(f"{text!r} is not a number or a range within 1-{limits.K}")
        counts += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return counts


def name_or_number(text: str) -> str | float:
    return text if text.isalpha() else number(text)


def name_or_numbers(text: str) -> str | list[float]:
    return text if text.isalpha() else list(map(number, items(text)))


def one_or_several(*texts: str) -> str | list[str]:
    return texts[0] if len(texts) == 1 else list(texts)


Name = Annotated[str, option("The index's name.", name="INDEX")]
Force = Annotated[bool, option("Overwrite the file if it exists.")]
