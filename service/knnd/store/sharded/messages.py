"""What passes between the coordinator and a shard."""

from collections.abc import Callable
from typing import Any, NamedTuple

from knnd.model.settings import Settings
from knnd.store.points import Ids, Points
from knnd.store.protocol import Status


class ShardLostError(Exception):
    """The shard did not answer, or lacks points that it should have."""


class Node(NamedTuple):
    """The machine that a shard runs on."""

    id: str
    address: str
    memory_limit: int  # For all its shards together.


class ViewId(NamedTuple):
    """Names a view. A shard keeps what it needs for as long as the coordinator holds that view."""

    sequence: int
    divisors: tuple[float, ...] | None = None  # Those of a rescaled view; () for none at all.
    expired_by: float | None = None  # Points that have expired by this time are hidden.


class Read(NamedTuple):
    """Asks for `work(view, where, *arguments)`."""

    view_id: ViewId
    changed_at: tuple[int, ...]  # For each shard, the last change to it that the view includes.
    where: bytes  # Pickled apart, so that a shard recognises a filter and finds its cached mask.
    work: Callable[..., Any]
    arguments: tuple[Any, ...]


class PointsPiece(NamedTuple):
    """Some of the points that a change writes. They wait in the shard until the change's `ShardChange` comes."""

    sequence: int
    number: int
    points: Points


class ShardChange(NamedTuple):
    """One shard's part of a change."""

    sequence: int
    previous: int  # The change to this shard before it.
    pieces: int
    deleted: Ids | None
    clear: bool
    settings: Settings | None  # None if they stay.


class Report(NamedTuple):
    """What a shard says of itself, after each change and when asked."""

    generation: int
    sequence: int
    points: int
    status: Status
    node: Node
