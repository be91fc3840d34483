"""Options that several commands share. A group of them is a dataclass, which a command takes as one parameter."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import orjson

from knnd.cli.output import print_json
from knnd.cli.parsing import Argument, Option, UsageError

if TYPE_CHECKING:
    from knnd.client import Client

Name = Annotated[str, Argument(metavar="INDEX", help="The index's name.")]
Filter = Annotated[
    str | None, Option(metavar="JSON", help='Only points that match, as in \'{"year": {"$gt": 2020}}\'.')
]
Force = Annotated[bool, Option("Overwrite the file if it exists.")]


def given(group: Any) -> Any:
    """A group's options as keyword arguments for the client. The server checks their values."""
    return {name: value for name, value in vars(group).items() if value is not None}


@dataclass
class Session:
    url: Annotated[str | None, Option("The server. Default: KNND_URL, or http://127.0.0.1:8000.")] = None
    json: Annotated[bool, Option("Print JSON, for scripts.")] = False

    @functools.cached_property
    def client(self) -> "Client":
        from knnd.client import Client

        return Client(self.url, timeout=None)

    def report(self, result: Any, text: str) -> None:
        """`result` is for scripts, and `text` for people."""
        if self.json:
            print_json(result)
        else:
            print(text)


@dataclass
class FixedSettings:
    metric: Annotated[
        str | None, Option("euclidean (default), manhattan, chebyshev, minkowski, cosine, dot or haversine.")
    ] = None
    p: Annotated[float | None, Option("The exponent of minkowski.")] = None
    dtype: Annotated[str | None, Option("How vectors are stored: float32 or float64.")] = None


@dataclass
class ChangeableSettings:
    algorithm: Annotated[str | None, Option("auto (default), brute, kd_tree, ball_tree or hnsw.")] = None
    recall: Annotated[float | None, Option("Share of true neighbours to find, 0.5 to 1 (default: exact).")] = None
    scale: Annotated[Any, Option("none, standard, minmax, or divisors, as in 1,10,5.")] = None
    k: Annotated[int | None, Option("Neighbours that classify and regress use by default.", "-k")] = None
    weights: Annotated[str | None, Option("Their default weighting: uniform or distance.")] = None
    leaf_size: Annotated[int | None, Option("Points in a tree's leaf.")] = None
    split: Annotated[str | None, Option("How a kd-tree splits: variance or cyclic.")] = None
    m: Annotated[int | None, Option("Links of an HNSW node.")] = None
    ef_construction: Annotated[int | None, Option("Beam width while HNSW is built.")] = None
    shards: Annotated[int | None, Option("Parts to spread the index over, on a cluster.")] = None

    def __post_init__(self) -> None:
        if self.scale and not self.scale.isalpha():
            self.scale = [number(text, "--scale") for text in self.scale.split(",")]


@dataclass
class FileOptions:
    format: Annotated[str | None, Option("csv, parquet, jsonl or npy. Default: by the file's suffix.")] = None
    label: Annotated[str | None, Option("The label's column: a name, or a position from 0; -1 is last.")] = None
    features: Annotated[list[str] | None, Option("A feature's column (repeatable). Default: numeric.")] = None
    exclude: Annotated[list[str] | None, Option("A numeric column that is no feature (repeatable).")] = None
    na: Annotated[list[str] | None, Option("Text that marks a missing value (repeatable).")] = None
    delimiter: Annotated[str | None, Option("One character, tab or whitespace.")] = None
    decimal: Annotated[str | None, Option("The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option("Such as cp1252. Default: UTF-8.")] = None
    header: Annotated[str | None, Option("Whether the first row names the columns: true or false.")] = None
    skip_lines: Annotated[int | None, Option("Lines to pass over at the top.")] = None


def number(text: str, place: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{place}: {text!r} is not a number") from None


def parse_filter(text: str | None) -> Any:
    try:
        return None if text is None else orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UsageError(f"--filter: not JSON: {error}") from None
