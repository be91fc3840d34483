"""A command's signature as an argparse parser. Typer would do this too, but it doubles the time to start.

A parameter is annotated with an `Argument` or an `Option`, or with a dataclass of such, which commands can share.
"""

import argparse
import dataclasses
import inspect
import re
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, NamedTuple, NoReturn, get_args, get_origin


class UsageError(Exception):
    """The command line is at fault."""


class Argument(NamedTuple):
    metavar: str
    help: str


class Option(NamedTuple):
    help: str
    short: str | None = None
    metavar: str | None = None


class Parser(argparse.ArgumentParser):
    def __init__(self, program: str, description: str | None, **details: Any) -> None:
        super().__init__(program, description=description, allow_abbrev=False, **details)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # Or -1e-3 counts as an option.

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def call(program: str, command: Callable[..., None], words: Sequence[str]) -> None:
    parser = Parser(program, command.__doc__, usage=argparse.SUPPRESS)
    parser.usage = " ".join([program, *_declare(parser, command), "[options]"])
    _filled(command, vars(parser.parse_intermixed_args(words)))


def _declare(parser: "argparse._ActionsContainer", function: Any, positional: list[str] | None = None) -> list[str]:
    """Returns the names of the positional arguments."""
    positional = [] if positional is None else positional
    for name, parameter in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            _declare(parser, parameter.annotation, positional)
            continue
        kind, declared = get_args(parameter.annotation)
        kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
        required, repeated = parameter.default is parameter.empty, get_origin(kind) is list
        details: dict[str, Any] = {"help": declared.help, "default": None if required else parameter.default}
        if isinstance(declared, Argument):
            positional.append(declared.metavar if required else f"[{declared.metavar}]")
            count: dict[str, Any] = {} if required else {"nargs": "*" if repeated else "?"}
            parser.add_argument(name, metavar=declared.metavar, **details | count)
            continue
        if kind is bool:
            details["action"] = "store_true"
        else:
            details |= {"action": "append" if repeated else "store", "type": kind if kind in (int, float) else str}
            details["metavar"] = declared.metavar or ("N" if kind in (int, float) else "TEXT")
        parser.add_argument(*filter(None, [declared.short, flag(name)]), required=required, **details)
    return positional


def _filled(function: Any, values: dict[str, Any]) -> Any:
    return function(
        **{
            name: _filled(each.annotation, values) if dataclasses.is_dataclass(each.annotation) else values[name]
            for name, each in inspect.signature(function).parameters.items()
        }
    )


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
