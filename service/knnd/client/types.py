"""Options and results. Their field names are those of the HTTP API; a result is a plain dict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Literal, NotRequired, TypeAlias, TypedDict

if TYPE_CHECKING:  # Calls without arrays load neither NumPy nor pydantic.
    from numpy.typing import ArrayLike

    from knnd.model.arrays import Array, Floats
    from knnd.model.settings import Algorithm, Dtype, Metric, ScaleName, Split, Weights

Id: TypeAlias = int | str
Ids: TypeAlias = "Sequence[Id] | Array"
Label: TypeAlias = str | int | float | bool | None
Labels: TypeAlias = "Sequence[Label] | Array"
Metadata: TypeAlias = Mapping[str, Any]
Filter: TypeAlias = Mapping[str, Any]
File: TypeAlias = str | PathLike[str] | IO[bytes]
Progress: TypeAlias = Callable[[int, int | None], object]  # Called with the work done and, if known, all of it.
Column: TypeAlias = str | int


class Changes(TypedDict, total=False):
    algorithm: Algorithm | None
    recall: float | None
    scale: ScaleName | Sequence[float] | Floats | None
    k: int | None
    weights: Weights | None
    leaf_size: int | None
    split: Split | None
    m: int | None
    ef_construction: int | None
    features: Sequence[str] | None
    shards: int | None


class Settings(Changes, total=False):
    metric: Metric | None
    p: float | None
    dtype: Dtype | None


class ImportOptions(Settings, total=False):
    format: Literal["csv", "parquet", "jsonl", "npy"] | None
    label: Column | None
    id: Column | None
    exclude: Sequence[Column] | None
    drop: Sequence[Column] | None
    na: Sequence[str] | None
    missing: Literal["error", "skip"] | None
    mode: Literal["append", "replace"] | None
    delimiter: str | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    skip_lines: int | None
    preview: bool | None


class Selection(TypedDict, total=False):
    ids: Ids | None
    filter: Filter | None


class Reach(TypedDict, total=False):
    k: int | None
    radius: float | None
    filter: Filter | None
    exact: bool | None


class QueryOptions(Reach, total=False):
    ef: int | None
    include: Sequence[Literal["vector", "metadata", "label"]] | None


class RegressOptions(Reach, total=False):
    weights: Weights | None
    target: str | Sequence[str] | None


class ClassifyOptions(Reach, total=False):
    weights: Weights | None
    target: str | None
    include: Sequence[Literal["probabilities"]] | None


class EvaluateOptions(TypedDict, total=False):
    task: Literal["classify", "regress"] | None
    k: Sequence[int] | None
    weights: Sequence[Weights] | None
    scale: Sequence[ScaleName] | None
    target: str | None
    filter: Filter | None
    folds: int | None
    seed: int | None
    sample: int | None
    vectors: ArrayLike | None
    labels: Labels | None
    apply: bool | None


class Plan(TypedDict):
    algorithm: str
    reason: str
    measured_recall: float | None


class Description(Settings):
    name: str
    dimension: int
    divisors: NotRequired[list[float] | None]
    count: int
    memory_bytes: int
    building: bool
    plan: Plan


class Written(TypedDict):
    ids: Array
    count: int


class Point(TypedDict):
    id: Id
    vector: Floats
    label: Label
    metadata: dict[str, Any]


class Page(TypedDict):
    ids: Array
    vectors: Floats
    metadata: list[dict[str, Any]]
    total: int
    cursor: str | None


class Neighbor(TypedDict):
    id: Id
    distance: float
    label: NotRequired[Label]
    vector: NotRequired[list[float]]
    metadata: NotRequired[dict[str, Any]]


class Found(TypedDict):
    neighbors: list[Neighbor]
    exact: bool


class FoundBatch(TypedDict):
    """Each array is indexed by query, then by neighbour. Rows that may differ in length are arrays in an array."""

    ids: Array
    distances: Array
    exact: bool
    labels: NotRequired[Array]
    vectors: NotRequired[Array]
    metadata: NotRequired[Array]


class Probability(TypedDict):
    label: Label
    probability: float


class Classified(TypedDict):
    label: Label
    probabilities: list[Probability]
    neighbors: list[Neighbor]
    exact: bool


class ClassifiedBatch(TypedDict):
    labels: Array
    confidence: Floats
    exact: bool
    classes: NotRequired[Array]
    probabilities: NotRequired[Floats]


class Regressed(TypedDict):
    value: float | list[float] | None
    neighbors: list[Neighbor]
    exact: bool


class RegressedBatch(TypedDict):
    values: Floats
    exact: bool


class Score(TypedDict):
    k: int
    weights: str
    scale: str | list[float]
    score: float


class Confusion(TypedDict):
    labels: list[Label]
    matrix: list[list[int]]


class Evaluation(TypedDict):
    task: str
    method: str
    results: list[Score]
    best: Score
    evaluated: int
    duplicates: int
    applied: bool
    confusion: Confusion | None


class ImportedColumn(TypedDict):
    name: str
    role: str


class Imported(TypedDict):
    imported: int
    skipped: int
    count: int
    dimension: int
    columns: list[ImportedColumn]
    rows: NotRequired[list[list[str | None]]]
