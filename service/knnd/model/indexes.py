"""Indexes, their snapshots and their trees."""

from typing import Literal

from pydantic import Field

from knnd.model import settings
from knnd.model.fields import Body, Result, examples


class NewIndex(settings.NewIndex):
    model_config = examples(
        {"name": "demo", "dimension": 2},
        {"name": "embeddings", "dimension": 384, "metric": "cosine", "recall": 0.95},
    )


class Changes(settings.IndexChanges):
    model_config = examples({"k": 3, "weights": "distance"}, {"algorithm": "ball_tree", "scale": "standard"})


class Plan(Result):
    """How the largest segment is searched, and why. The wording may change between releases."""

    algorithm: settings.Algorithm
    reason: str
    measured_recall: float | None


class Description(Result):
    name: str = Field(examples=["demo"])
    dimension: int = Field(examples=[2])
    metric: settings.Metric
    p: float | None
    algorithm: settings.Algorithm
    recall: float
    dtype: settings.Dtype
    scale: settings.ScaleName | list[float]
    divisors: list[float] | None
    features: list[str] | None
    k: int = Field(examples=[5])
    weights: settings.Weights
    leaf_size: int | None
    split: settings.Split
    m: int | None
    ef_construction: int | None
    shards: int = Field(examples=[1])
    count: int
    memory_bytes: int
    building: bool = Field(description="Whether background work is due or running.")
    plan: Plan


class Unavailable(Result):
    """An index that is damaged or still loading."""

    name: str
    error: str


class Indexes(Result):
    indexes: list[Description | Unavailable]


class TreeParams(Body):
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


class RestoreParams(Body):
    replace: bool = Field(False, description="Swap out an index of this name, atomically.")
    shards: int | None = Field(None, ge=1, le=256, description="How many parts to spread the index over, on a cluster.")


class Status(Result):
    model_config = examples({"status": "ok"})

    status: str
