"""Indexes, their snapshots and their trees."""

from typing import Literal

from pydantic import ConfigDict, Field

from knnd.model import settings
from knnd.model.fields import Request, Result, examples


class Plan(Result):
    """How the largest segment is searched, and why. The wording may change between releases."""

    algorithm: settings.Algorithm
    reason: str
    measured_recall: float | None = Field(
        description="What the latest 1,000 queries got. Before the first, what stored points get as queries."
    )
    checked_queries: int | None = Field(None, description="With a graph: live queries compared with the exact scan.")


class Description(settings.Settings, Result):
    """An index's settings, size and plan."""

    model_config = ConfigDict(extra="ignore", json_schema_serialization_defaults_required=True)

    count: int
    sequence: int = Field(description="Every change raises it. A restore starts it again.")
    memory_bytes: int
    building: bool = Field(description="Whether background work is due or running.")
    plan: Plan


class Unavailable(Result):
    """An index that is damaged or still loading."""

    name: str
    error: str


class Indexes(Result):
    """Every index."""

    indexes: list[Description | Unavailable]


class TreeParams(Request):
    """Describe the top of a tree."""

    depth: int = Field(6, ge=0, le=12, description="Levels below the root.")


class Node(Result):
    """A kd-tree's inner nodes have `axis` and `value`; a ball tree's nodes have `centre` and `radius`."""

    size: int
    axis: int | None = None
    value: float | None = None
    centre: list[float] | None = None
    radius: float | None = None
    children: list["Node"] = Field(description="Two, or none at a leaf and at the depth asked for.")


class Tree(Result):
    """The top of the largest segment's tree, or a lone root if it is none. This may change between releases."""

    model_config = examples({"algorithm": "kd_tree", "space": "coordinates", "root": {"size": 6, "children": []}})

    algorithm: settings.Algorithm
    space: Literal["coordinates", "unit_sphere"]
    root: Node


class Restore(Request):
    """Make an index from a snapshot."""

    replace: bool = Field(False, description="Swap out an index of this name, atomically.")
    shards: settings.Shards = None


class Status(Result):
    """The answer to a probe."""

    model_config = examples({"status": "ok"})

    status: str
