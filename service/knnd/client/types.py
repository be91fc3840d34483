"""Options and results, written by scripts/generate.py from `knnd.model`. A result is a plain dict."""

# fmt: off
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

if TYPE_CHECKING:  # Calls without arrays do not load NumPy.
    from knnd.model.arrays import Array


class NewIndexOptions(TypedDict, total=False):
    """Create an index."""

    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"] | None
    recall: float | None
    scale: Literal["none", "standard", "minmax"] | Sequence[float] | None
    features: Sequence[str] | None
    categorical: Sequence[str] | None
    missing: Literal["error", "impute"] | None
    k: int | None
    weights: Literal["uniform", "distance"] | None
    class_weight: Literal["none", "balanced"] | None
    leaf_size: int | None
    split: Literal["variance", "cyclic"] | None
    m: int | None
    ef_construction: int | None
    ttl: float | Literal["none"] | None
    shards: int | None
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"] | None
    p: float | None
    dtype: Literal["float32", "float64"] | None


class Category(TypedDict):
    """One value of a categorical feature, which has a column of 0 or 1 in the vectors."""

    feature: str
    value: str | int | float | bool | None


class Plan(TypedDict):
    """How the largest segment is searched, and why. The wording may change between releases."""

    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
    reason: str
    measured_recall: float | None
    checked_queries: NotRequired[int]


class Description(TypedDict):
    """An index's settings, size and plan."""

    name: str
    dimension: int
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"]
    p: float | None
    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
    recall: float
    dtype: Literal["float32", "float64"]
    scale: Literal["none", "standard", "minmax"] | list[float]
    divisors: list[float] | None
    features: list[str] | None
    categorical: list[str]
    categories: list[Category] | None
    missing: Literal["error", "impute"]
    medians: list[float | None] | None
    label_column: str | None
    id_column: str | None
    k: int
    weights: Literal["uniform", "distance"]
    class_weight: Literal["none", "balanced"]
    leaf_size: int | None
    split: Literal["variance", "cyclic"]
    m: int | None
    ef_construction: int | None
    ttl: float | None
    shards: int
    count: int
    sequence: int
    memory_bytes: int
    building: bool
    plan: Plan


class Unavailable(TypedDict):
    """An index that is damaged or still loading."""

    name: str
    error: str


class Indexes(TypedDict):
    """Every index."""

    indexes: list[Description | Unavailable]


class IndexChangesOptions(TypedDict, total=False):
    """The settings that can change during an index's life."""

    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"] | None
    recall: float | None
    scale: Literal["none", "standard", "minmax"] | Sequence[float] | None
    features: Sequence[str] | None
    categorical: Sequence[str] | None
    missing: Literal["error", "impute"] | None
    k: int | None
    weights: Literal["uniform", "distance"] | None
    class_weight: Literal["none", "balanced"] | None
    leaf_size: int | None
    split: Literal["variance", "cyclic"] | None
    m: int | None
    ef_construction: int | None
    ttl: float | Literal["none"] | None
    shards: int | None


class Node(TypedDict):
    """A kd-tree's inner nodes have `axis` and `value`; a ball tree's nodes have `centre` and `radius`."""

    size: int
    axis: NotRequired[int]
    value: NotRequired[float]
    centre: NotRequired[list[float]]
    radius: NotRequired[float]
    children: list["Node"]


class Tree(TypedDict):
    """The top of the largest segment's tree, or a lone root if it is none. This may change between releases."""

    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"]
    space: Literal["coordinates", "unit_sphere"]
    root: Node


class NewPointsOptions(TypedDict, total=False):
    """Add or change points. For a known id, what is given replaces the old value and what is left out stays."""

    records: "Any | None"
    features: Sequence[str] | None
    ids: "Sequence[int | str] | Array | None"
    labels: "Sequence[Any] | Array | None"
    metadata: Sequence[Mapping[str, Any] | None] | None
    replace: Mapping[str, Any] | None
    merge: bool | None
    only: Literal["new", "existing"] | None
    if_: Mapping[str, Any] | None
    if_newer: str | None
    on_conflict: Literal["fail", "skip"] | None
    ttl: float | Literal["none"] | None


class Written(TypedDict):
    """The ids that a write stored."""

    ids: "Array"
    count: int
    deleted: NotRequired[int]
    skipped: NotRequired["Array"]


class Point(TypedDict):
    """One stored point."""

    id: int | str
    vector: "Array"
    record: NotRequired[dict[str, Any]]
    label: Any
    metadata: dict[str, Any]


class ListingOptions(TypedDict, total=False):
    """List points."""

    ids: "Sequence[int | str] | Array | None"
    filter: Mapping[str, Any] | None
    limit: int | None
    include: Sequence[Literal["vector", "metadata"]] | None
    cursor: str | None
    sample: bool | None


class Page(TypedDict):
    """Some points, in id order."""

    ids: "Array"
    vectors: NotRequired["Array"]
    metadata: NotRequired[list[dict[str, Any]]]
    records: NotRequired[list[dict[str, Any]]]
    total: int
    cursor: str | None


class DeletionOptions(TypedDict, total=False):
    """Delete by ids, by a filter, or the points that meet both. Neither may be null."""

    filter: Mapping[str, Any] | None


class Deleted(TypedDict):
    """How many points a delete removed."""

    deleted: int


class UpdateOptions(TypedDict, total=False):
    """Change the metadata of points chosen by ids, by a filter, or by both. Neither may be null."""

    ids: "Sequence[int | str] | Array | None"
    filter: Mapping[str, Any] | None


class Updated(TypedDict):
    """How many points an update matched and changed."""

    updated: int


class QueryOptions(TypedDict, total=False):
    """Find the neighbours of one query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: float | None
    record: "Any | None"
    id: int | str | None
    ef: int | None
    include: Sequence[Literal["vector", "metadata", "label"]] | None
    group_by: str | None
    group_size: int | None
    diversity: float | None
    candidates: int | None


class Neighbor(TypedDict):
    """A stored point near the query."""

    id: int | str
    distance: float
    label: Any
    group: NotRequired[Any]
    vector: NotRequired[list[float]]
    record: NotRequired[dict[str, Any]]
    metadata: NotRequired[dict[str, Any]]


class QueryResult(TypedDict):
    """The neighbours of one query."""

    neighbors: list[Neighbor]
    exact: bool


class BatchQueryOptions(TypedDict, total=False):
    """Find the neighbours of each query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: "float | Sequence[float] | Array | None"
    records: "Any | None"
    ids: "Sequence[int | str] | Array | None"
    ef: int | None
    include: Sequence[Literal["vector", "metadata", "label"]] | None
    group_by: str | None
    group_size: int | None
    diversity: float | None
    candidates: int | None


class BatchResult(TypedDict):
    """The neighbours of each query: every field has a list for each."""

    ids: "Array"
    distances: "Array"
    vectors: NotRequired["Array"]
    records: NotRequired["Array"]
    metadata: NotRequired["Array"]
    labels: NotRequired["Array"]
    groups: NotRequired["Array"]
    exact: bool


class ClassifyOptions(TypedDict, total=False):
    """Predict the label of one query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: float | None
    record: "Any | None"
    id: int | str | None
    target: str | None
    weights: Literal["uniform", "distance"] | None
    class_weight: Literal["none", "balanced"] | None
    include: Sequence[Literal["vector", "metadata", "label"]] | None


class Probability(TypedDict):
    """One label's share of a vote."""

    label: str | int | float | bool | None
    probability: float


class Classification(TypedDict):
    """The vote of one query's neighbours."""

    label: str | int | float | bool | None
    probabilities: list[Probability]
    neighbors: list[Neighbor]
    exact: bool


class ClassifyBatchOptions(TypedDict, total=False):
    """Predict the label of each query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: "float | Sequence[float] | Array | None"
    records: "Any | None"
    ids: "Sequence[int | str] | Array | None"
    target: str | None
    weights: Literal["uniform", "distance"] | None
    class_weight: Literal["none", "balanced"] | None
    include: Sequence[Literal["probabilities"]] | None


class Classifications(TypedDict):
    """The winner of each query's vote."""

    labels: "Array"
    confidence: "Array"
    classes: NotRequired["Array"]
    probabilities: NotRequired["Array"]
    exact: bool


class RegressOptions(TypedDict, total=False):
    """Predict numbers for one query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: float | None
    record: "Any | None"
    id: int | str | None
    target: str | Sequence[str] | None
    weights: Literal["uniform", "distance"] | None
    include: Sequence[Literal["vector", "metadata", "label"]] | None


class Regression(TypedDict):
    """The mean of one query's neighbours."""

    value: float | list[float] | None
    neighbors: list[Neighbor]
    exact: bool


class RegressBatchOptions(TypedDict, total=False):
    """Predict numbers for each query."""

    k: int | None
    filter: Mapping[str, Any] | None
    exact: bool | None
    radius: "float | Sequence[float] | Array | None"
    records: "Any | None"
    ids: "Sequence[int | str] | Array | None"
    target: str | Sequence[str] | None
    weights: Literal["uniform", "distance"] | None


class Regressions(TypedDict):
    """The mean of each query's neighbours."""

    values: "Array"
    exact: bool


class EvaluateOptions(TypedDict, total=False):
    """Score settings on an index's own labels."""

    task: Literal["classify", "regress"] | None
    target: str | Sequence[str] | None
    scoring: Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "r2", "mae", "rmse"] | None
    filter: Mapping[str, Any] | None
    k: Sequence[int] | None
    weights: Sequence[Literal["uniform", "distance"]] | None
    scale: Sequence[Literal["none", "standard", "minmax"] | Sequence[float]] | None
    class_weight: Sequence[Literal["none", "balanced"]] | None
    folds: int | None
    stratified: bool | None
    group: str | None
    seed: int | None
    sample: int | None
    records: "Any | None"
    labels: "Sequence[Any] | Array | None"
    apply: bool | None


class Score(TypedDict):
    """How well one combination of settings predicts."""

    k: int
    weights: Literal["uniform", "distance"]
    scale: Literal["none", "standard", "minmax"] | list[float]
    class_weight: NotRequired[Literal["none", "balanced"]]
    score: float


class Confusion(TypedDict):
    """How often each label was taken for each other."""

    labels: list[str | int | float | bool | None]
    matrix: list[list[int]]


class ClassScore(TypedDict):
    """How well the best settings predict one class."""

    label: str | int | float | bool | None
    count: int
    precision: float
    recall: float


class TargetScore(TypedDict):
    """How well the best settings predict one of several targets."""

    target: str
    score: float
    baseline: float


class Evaluation(TypedDict):
    """The score of every combination that was tried."""

    task: Literal["classify", "regress"]
    target: str | list[str]
    scoring: Literal["accuracy", "balanced_accuracy", "f1", "roc_auc", "r2", "mae", "rmse"]
    method: Literal["leave-one-out", "leave-one-group-out", "folds", "held-out"]
    results: list[Score]
    best: Score
    baseline: float
    evaluated: int
    duplicates: int
    confusion: Confusion | None
    per_class: list[ClassScore] | None
    per_target: list[TargetScore] | None
    notes: list[str]
    applied: bool


class CountOptions(TypedDict, total=False):
    """Count the points within a radius of each query."""

    records: "Any | None"
    ids: "Sequence[int | str] | Array | None"
    radius: "float | Sequence[float] | Array | None"
    filter: Mapping[str, Any] | None


class Counts(TypedDict):
    """A count for each query."""

    counts: "Array"


class PairsOptions(TypedDict, total=False):
    """List the pairs of points that lie within a radius of each other."""

    filter: Mapping[str, Any] | None
    limit: int | None
    cursor: str | None


class PairPage(TypedDict):
    """Pairs by their first id, which is the lower of the two; then by distance, then by their second id."""

    first: "Array"
    second: "Array"
    distances: "Array"
    cursor: str | None


class OutliersOptions(TypedDict, total=False):
    """Score points by their local outlier factor: about 1 for an ordinary point, and more for an isolated one."""

    k: int | None
    filter: Mapping[str, Any] | None
    limit: int | None
    records: "Any | None"


class OutlierScores(TypedDict):
    """The stored points with the highest scores, highest first; or a score for each of `vectors`."""

    ids: NotRequired["Array"]
    scores: "Array"


class ImportOptions(TypedDict, total=False):
    """Store a file's rows. Settings apply to the index, whether it is new or not; `features` picks columns."""

    algorithm: Literal["auto", "brute", "kd_tree", "ball_tree", "hnsw"] | None
    recall: float | None
    scale: Literal["none", "standard", "minmax"] | Sequence[float] | None
    features: "Sequence[str | int] | None"
    categorical: "Sequence[str | int] | None"
    missing: Literal["error", "skip", "impute"] | None
    k: int | None
    weights: Literal["uniform", "distance"] | None
    class_weight: Literal["none", "balanced"] | None
    leaf_size: int | None
    split: Literal["variance", "cyclic"] | None
    m: int | None
    ef_construction: int | None
    ttl: float | Literal["none"] | None
    shards: int | None
    metric: Literal["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "dot", "haversine"] | None
    p: float | None
    dtype: Literal["float32", "float64"] | None
    format: Literal["csv", "parquet", "jsonl", "json", "npy", "xlsx"] | None
    sheet: "str | int | None"
    label: "str | int | None"
    id: "str | int | None"
    exclude: "Sequence[str | int] | None"
    drop: "Sequence[str | int] | None"
    parse_json: "Sequence[str | int] | None"
    na: "Sequence[str | int] | None"
    delimiter: str | None
    quote: Literal["double", "none"] | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    skip_lines: int | None
    mode: Literal["append", "replace", "recreate"] | None
    preview: bool | None


class ImportedColumn(TypedDict):
    """What became of one column of the file."""

    name: str
    role: Literal["feature", "vector", "label", "id", "metadata", "ignored"]


class ImportedClass(TypedDict):
    """One value of the label, and how many of the file's rows have it."""

    label: Any
    count: int


class Imported(TypedDict):
    """What an import stored, or would store."""

    imported: int
    added: int
    replaced: int
    skipped: int
    count: int
    dimension: int
    columns: list[ImportedColumn]
    classes: NotRequired[list[ImportedClass]]
    notes: list[str]
    rows: NotRequired[list[list[str | None]]]
    categorical: NotRequired[list[str]]
    likely_label: NotRequired[str]


class RestoreOptions(TypedDict, total=False):
    """Make an index from a snapshot."""

    replace: bool | None
    shards: int | None


class AliasTargetOptions(TypedDict, total=False):
    """Point an alias at an index."""

    index: str | None


class Alias(TypedDict):
    """Another name for an index."""

    alias: str
    index: str


class Aliases(TypedDict):
    """Every alias."""

    aliases: list[Alias]


class NewKeyOptions(TypedDict, total=False):
    """Make a key for some indexes."""

    indexes: Sequence[str] | None
    access: Literal["read", "write", "metrics"] | None


class CreatedKey(TypedDict):
    """A new key. Only its hash is stored."""

    id: str
    key: str
    indexes: list[str]
    access: Literal["read", "write", "metrics"]


class KeyListingOptions(TypedDict, total=False):
    """List keys."""

    hashes: bool | None


class Key(TypedDict):
    """What a key may do. The key itself is shown only when it is made."""

    id: str
    indexes: list[str]
    access: Literal["read", "write", "metrics"]
    hash: NotRequired[str]


class Keys(TypedDict):
    """Every key but the server's own."""

    keys: list[Key]


class SavedKeyOptions(TypedDict, total=False):
    """Put back a key from a backup."""

    indexes: Sequence[str] | None
    access: Literal["read", "write", "metrics"] | None
    hash: str | None


class Status(TypedDict):
    """The answer to a probe."""

    status: str
