"""Every operation, defined once. Routes, the clients, `knnd.open` and the schema all read this table.

To add one: define its request and result, list it here, implement it in `engine.planner`, run
scripts/generate.py, and give it a method in `client.methods`.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Literal

from knnd.model import access, imports, indexes, points, predictions, searches, whole_index
from knnd.model.fields import ARRAY, Nothing, Request, Result
from knnd.model.settings import IndexChanges, NewIndex

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
Access = Literal["public", "metrics", "read", "write", "admin"]  # Only the server's own key is an admin.
# How a server schedules it: `search` by its estimated cost, and each of the others in a worker pool of its own.
Workload = Literal["search", "quick", "long", "write", "status"]

INDEX = "/indexes/{name}"
POINT = INDEX + "/vectors/{id}"


@dataclass(frozen=True, eq=False)
class Operation:
    """One thing that a caller can ask for. `name` is its id in the schema and its label in metrics."""

    name: str
    method: Method
    path: str
    summary: str
    _: KW_ONLY
    access: Access
    workload: Workload
    request: type[Request] = Nothing
    result: type[Result] | None = None
    status: int = 200
    file: Literal["upload", "download"] | None = None
    repeatable: bool = False  # Carrying it out twice changes neither the index nor the answer.
    takes_key: bool = False  # An Idempotency-Key makes it safe to repeat.
    slow: bool = False  # Its time grows with the index or the file, so clients set no time limit.

    @cached_property
    def has_body(self) -> bool:
        """Whether the request travels as JSON. Otherwise it is in the query string."""
        return self.request is not Nothing and self.method != "GET" and self.file is None

    @cached_property
    def arrays(self) -> tuple[str, ...]:
        """The fields of the result that Python callers get as NumPy arrays."""
        fields = self.result.model_fields if self.result else {}
        return tuple(name for name, field in fields.items() if ARRAY in field.metadata)


def _search(name: str, path: str, summary: str, request: type[Request], result: type[Result]) -> Operation:
    return Operation(
        name, "POST", INDEX + path, summary, access="read", workload="search", request=request, result=result,
        repeatable=True,
    )  # fmt: skip


# fmt: off
CREATE_INDEX = Operation(
    "create_index", "POST", "/indexes",
    "Only `name` and `dimension` are needed. The default is exact euclidean search by the fastest algorithm.",
    access="write", workload="write", request=NewIndex, result=indexes.Description, status=201,
)
LIST_INDEXES = Operation(
    "list_indexes", "GET", "/indexes", "Every index, by name.",
    access="read", workload="status", result=indexes.Indexes, repeatable=True,
)
DESCRIBE_INDEX = Operation(
    "describe_index", "GET", INDEX, "The settings, the size, and the algorithm in use.",
    access="read", workload="status", result=indexes.Description, repeatable=True,
)
CHANGE_INDEX = Operation(
    "change_index", "PATCH", INDEX,
    "Reads and writes go on meanwhile. A scale is fitted to the points stored now, and other `shards` move them all.",
    access="write", workload="write", request=IndexChanges, result=indexes.Description, slow=True,
)
DROP_INDEX = Operation(
    "drop_index", "DELETE", INDEX, "Frees its memory and disk.",
    access="write", workload="write", status=204,
)
DESCRIBE_TREE = Operation(
    "describe_tree", "GET", INDEX + "/tree",
    "The nodes of the largest segment: sizes, and split axis and value or centre and radius.",
    access="read", workload="long", request=indexes.TreeParams, result=indexes.Tree, repeatable=True,
)

WRITE_VECTORS = Operation(
    "write_vectors", "POST", INDEX + "/vectors",
    "Add or replace points, all or nothing. With an Idempotency-Key it is safe to repeat.",
    access="write", workload="write", request=points.NewPoints, result=points.Written, takes_key=True,
)
GET_VECTOR = Operation(
    "get_vector", "GET", POINT, "One point, as it was written.",
    access="read", workload="search", result=points.Point, repeatable=True,
)
PATCH_METADATA = Operation(
    "patch_metadata", "PATCH", POINT, "Merge into one point's metadata. Its vector stays.",
    access="write", workload="write", request=points.MetadataPatch, result=points.Point, takes_key=True,
)
DELETE_VECTOR = Operation(
    "delete_vector", "DELETE", POINT, "Delete one point.",
    access="write", workload="write", status=204, takes_key=True,
)
LIST_VECTORS = Operation(
    "list_vectors", "POST", INDEX + "/vectors/list",
    "A page of points in id order. Ids that are not stored are passed over.",
    access="read", workload="long", request=points.Listing, result=points.Page, repeatable=True,
)
DELETE_VECTORS = Operation(
    "delete_vectors", "POST", INDEX + "/vectors/delete", "Delete by ids, by filter, or the points that meet both.",
    access="write", workload="write", request=points.Deletion, result=points.Deleted, takes_key=True,
)
UPDATE_VECTORS = Operation(
    "update_vectors", "POST", INDEX + "/vectors/update",
    "Merge into the metadata of many points, atomically. `ids` with `filter` is a compare-and-set.",
    access="write", workload="write", request=points.Update, result=points.Updated, takes_key=True,
)

QUERY = _search(
    "query", "/query", "The nearest `k` points (10 by default), or those within `radius`.",
    searches.Query, searches.QueryResult,
)
QUERY_BATCH = _search(
    "query_batch", "/query/batch",
    "Many queries, on all cores. The manual also has a packed form of the answer, which is several times faster.",
    searches.BatchQuery, searches.BatchResult,
)

CLASSIFY = _search(
    "classify", "/classify",
    "The label that most of the neighbours have. A tie goes to the tied label with the nearest member.",
    predictions.Classify, predictions.Classification,
)
CLASSIFY_BATCH = _search(
    "classify_batch", "/classify/batch", "Many classifications, on all cores.",
    predictions.ClassifyBatch, predictions.Classifications,
)
REGRESS = _search(
    "regress", "/regress", "The mean of the neighbours' values.",
    predictions.Regress, predictions.Regression,
)
REGRESS_BATCH = _search(
    "regress_batch", "/regress/batch", "Many regressions, on all cores.",
    predictions.RegressBatch, predictions.Regressions,
)
EVALUATE = Operation(
    "evaluate", "POST", INDEX + "/evaluate",
    "Score every combination of `k`, `weights` and `scale`, by leave-one-out unless told otherwise.",
    access="read", workload="long", request=predictions.Evaluate, result=predictions.Evaluation, slow=True,
)

COUNT = Operation(
    "count", "POST", INDEX + "/count", "How many points lie within `radius` of each query, without listing them.",
    access="read", workload="search", request=whole_index.Count, result=whole_index.Counts, repeatable=True, slow=True,
)
PAIRS = Operation(
    "pairs", "POST", INDEX + "/pairs", "A page of the pairs of points within `radius` of each other, each pair once.",
    access="read", workload="long", request=whole_index.Pairs, result=whole_index.PairPage, repeatable=True, slow=True,
)
OUTLIERS = Operation(
    "outliers", "POST", INDEX + "/outliers",
    "The points with the highest local outlier factors, or the factors of new `vectors`.",
    access="read", workload="long", request=whole_index.Outliers, result=whole_index.OutlierScores, repeatable=True,
    slow=True,
)

IMPORT_FILE = Operation(
    "import_file", "POST", INDEX + "/import",
    "Store the rows of the file in the body, all or none, and create the index if it is missing.",
    access="write", workload="write", request=imports.Import, result=imports.Imported, file="upload", slow=True,
    takes_key=True,
)

TAKE_SNAPSHOT = Operation(
    "take_snapshot", "POST", INDEX + "/snapshot", "Write a snapshot now and trim the log. This also happens by itself.",
    access="write", workload="write", result=indexes.Description, repeatable=True, slow=True,
)
DOWNLOAD_SNAPSHOT = Operation(
    "download_snapshot", "GET", INDEX + "/snapshot", "One self-contained file with the index as it is now.",
    access="read", workload="quick", file="download", slow=True,
)
RESTORE_SNAPSHOT = Operation(
    "restore_snapshot", "PUT", INDEX + "/snapshot", "Make an index of this name from a downloaded snapshot.",
    access="write", workload="write", request=indexes.Restore, result=indexes.Description, status=201, file="upload",
    slow=True,
)

PUT_ALIAS = Operation(
    "put_alias", "PUT", "/aliases/{alias}", "Make the alias stand for an index in every path. A switch is atomic.",
    access="admin", workload="write", request=access.AliasTarget, result=access.Alias, repeatable=True,
)
LIST_ALIASES = Operation(
    "list_aliases", "GET", "/aliases", "Every alias, by name.",
    access="admin", workload="status", result=access.Aliases, repeatable=True,
)
REMOVE_ALIAS = Operation(
    "remove_alias", "DELETE", "/aliases/{alias}", "Remove the alias. Its index stays.",
    access="admin", workload="write", status=204,
)
CREATE_KEY = Operation(
    "create_key", "POST", "/keys", "Make a key for some indexes. It is shown only this once.",
    access="admin", workload="write", request=access.NewKey, result=access.CreatedKey, status=201,
)
LIST_KEYS = Operation(
    "list_keys", "GET", "/keys", "What each scoped key may do.",
    access="admin", workload="status", request=access.KeyListing, result=access.Keys, repeatable=True,
)
RESTORE_KEY = Operation(
    "restore_key", "PUT", "/keys/{id}", "Put back a key from its hash, as a restore of everything does.",
    access="admin", workload="write", request=access.SavedKey, result=access.Key, repeatable=True,
)
REVOKE_KEY = Operation(
    "revoke_key", "DELETE", "/keys/{id}", "End a key at once.",
    access="admin", workload="write", status=204,
)

HEALTH = Operation(
    "health", "GET", "/health", "The process is alive.",
    access="public", workload="search", result=indexes.Status,
)
READY = Operation(
    "ready", "GET", "/ready", "The stored indexes are loaded.",
    access="public", workload="search", result=indexes.Status,
)
# fmt: on

BY_TOPIC: dict[str, tuple[Operation, ...]] = {
    "Indexes": (CREATE_INDEX, LIST_INDEXES, DESCRIBE_INDEX, CHANGE_INDEX, DROP_INDEX, DESCRIBE_TREE),
    "Vectors": (WRITE_VECTORS, GET_VECTOR, PATCH_METADATA, DELETE_VECTOR, LIST_VECTORS, DELETE_VECTORS, UPDATE_VECTORS),
    "Search": (QUERY, QUERY_BATCH),
    "Prediction": (CLASSIFY, CLASSIFY_BATCH, REGRESS, REGRESS_BATCH, EVALUATE),
    "The whole index": (COUNT, PAIRS, OUTLIERS),
    "Import": (IMPORT_FILE,),
    "Snapshots": (TAKE_SNAPSHOT, DOWNLOAD_SNAPSHOT, RESTORE_SNAPSHOT),
    "Access": (PUT_ALIAS, LIST_ALIASES, REMOVE_ALIAS, CREATE_KEY, LIST_KEYS, RESTORE_KEY, REVOKE_KEY),
    "Operations": (HEALTH, READY),
}
ALL = tuple(operation for operations in BY_TOPIC.values() for operation in operations)
