"""Options that several commands share. A group of them is a dataclass, which a command takes as one parameter."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from knnd.client import Client

Name = Annotated[str, Argument(metavar="INDEX", help="The index's name.", show_default=False)]
Filter = Annotated[
    str | None, Option(metavar="JSON", help='Only points that match, as in \'{"year": {"$gt": 2020}}\'.')
]
Force = Annotated[bool, Option("--force", help="Overwrite the file if it exists.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group's fields in place of the group."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if dataclasses.is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [field for name, each in own.items() for field in fields.get(name, {name: each}).values()]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}
        command(**given, **made)

    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def given(group: Any) -> Any:
    """A group's options as keyword arguments for the client. The server checks their values."""
    return {name: value for name, value in vars(group).items() if value is not None}


@dataclass
class Session:
    url: Annotated[str | None, Option(help="The server.  [default: KNND_URL, or http://127.0.0.1:8000]")] = None
    json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False

    @functools.cached_property
    def client(self) -> "Client":
        from knnd.client import Client

        return Client(self.url, timeout=None)


@dataclass
class FixedSettings:
    metric: Annotated[
        str | None, Option(help="euclidean (default), manhattan, chebyshev, minkowski, cosine, dot or haversine.")
    ] = None
    p: Annotated[float | None, Option(help="The exponent of minkowski.")] = None
    dtype: Annotated[str | None, Option(help="How vectors are stored: float32 or float64.")] = None
    shards: Annotated[int | None, Option(help="Parts to spread the index over, on a cluster.")] = None


@dataclass
class ChangeableSettings:
    algorithm: Annotated[str | None, Option(help="auto (default), brute, kd_tree, ball_tree or hnsw.")] = None
    recall: Annotated[float | None, Option(help="Share of true neighbours to find, 0.5 to 1 (default: exact).")] = None
    scale: Annotated[Any, Option(parser=str, metavar="<str>", help="none, standard, minmax, or divisors: 1,10,5.")] = (
        None
    )
    k: Annotated[int | None, Option("--k", "-k", help="Neighbours that classify and regress use by default.")] = None
    weights: Annotated[str | None, Option(help="Their default weighting: uniform or distance.")] = None
    leaf_size: Annotated[int | None, Option(help="Points in a tree's leaf.")] = None
    split: Annotated[str | None, Option(help="How a kd-tree splits: variance or cyclic.")] = None
    m: Annotated[int | None, Option(help="Links of an HNSW node.")] = None
    ef_construction: Annotated[int | None, Option(help="Beam width while HNSW is built.")] = None

    def __post_init__(self) -> None:
        if self.scale and not self.scale.isalpha():
            self.scale = [number(text, "--scale") for text in self.scale.split(",")]


@dataclass
class FileOptions:
    format: Annotated[str | None, Option(help="csv, parquet, jsonl or npy.  [default: by the file's suffix]")] = None
    label: Annotated[str | None, Option(help="The label's column: a name, or a position from 0; -1 is last.")] = None
    features: Annotated[list[str] | None, Option(help="A feature's column (repeatable).  [default: numeric]")] = None
    exclude: Annotated[list[str] | None, Option(help="A numeric column that is no feature (repeatable).")] = None
    na: Annotated[list[str] | None, Option(help="Text that marks a missing value (repeatable).")] = None
    delimiter: Annotated[str | None, Option(help="One character, tab or whitespace.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="Such as cp1252.  [default: UTF-8]")] = None
    header: Annotated[str | None, Option(help="Whether the first row names the columns: true or false.")] = None
    skip_lines: Annotated[int | None, Option(help="Lines to pass over at the top.")] = None


def number(text: str, place: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a number", param_hint=place) from None


def parse_filter(text: str | None) -> Any:
    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise typer.BadParameter(f"not JSON: {error}", param_hint="--filter") from None
