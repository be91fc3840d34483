"""How each operation is called, written by scripts/generate.py from `knnd.model.operations`."""

# fmt: off
from typing import NamedTuple


class Operation(NamedTuple):
    """What a client needs of an operation's definition."""

    name: str
    method: str
    path: str
    has_body: bool
    file: str | None
    repeatable: bool
    slow: bool
    arrays: tuple[str, ...]


CREATE_INDEX = Operation("create_index", "POST", "/indexes", True, None, False, False, ())
LIST_INDEXES = Operation("list_indexes", "GET", "/indexes", False, None, True, False, ())
DESCRIBE_INDEX = Operation("describe_index", "GET", "/indexes/{name}", False, None, True, False, ())
CHANGE_INDEX = Operation("change_index", "PATCH", "/indexes/{name}", True, None, False, True, ())
DROP_INDEX = Operation("drop_index", "DELETE", "/indexes/{name}", False, None, False, False, ())
DESCRIBE_TREE = Operation("describe_tree", "GET", "/indexes/{name}/tree", False, None, True, False, ())
WRITE_VECTORS = Operation("write_vectors", "POST", "/indexes/{name}/vectors", True, None, False, False, ("ids",))
GET_VECTOR = Operation("get_vector", "GET", "/indexes/{name}/vectors/{id}", False, None, True, False, ("vector",))
PATCH_METADATA = Operation("patch_metadata", "PATCH", "/indexes/{name}/vectors/{id}", True, None, True, False, ("vector",))
DELETE_VECTOR = Operation("delete_vector", "DELETE", "/indexes/{name}/vectors/{id}", False, None, False, False, ())
LIST_VECTORS = Operation("list_vectors", "POST", "/indexes/{name}/vectors/list", True, None, True, False, ("ids", "vectors"))
DELETE_VECTORS = Operation("delete_vectors", "POST", "/indexes/{name}/vectors/delete", True, None, False, False, ())
QUERY = Operation("query", "POST", "/indexes/{name}/query", True, None, True, False, ())
QUERY_BATCH = Operation("query_batch", "POST", "/indexes/{name}/query/batch", True, None, True, False, ("ids", "distances", "counts", "vectors", "metadata", "labels", "groups"))
CLASSIFY = Operation("classify", "POST", "/indexes/{name}/classify", True, None, True, False, ())
CLASSIFY_BATCH = Operation("classify_batch", "POST", "/indexes/{name}/classify/batch", True, None, True, False, ("labels", "confidence", "classes", "probabilities"))
REGRESS = Operation("regress", "POST", "/indexes/{name}/regress", True, None, True, False, ())
REGRESS_BATCH = Operation("regress_batch", "POST", "/indexes/{name}/regress/batch", True, None, True, False, ("values",))
EVALUATE = Operation("evaluate", "POST", "/indexes/{name}/evaluate", True, None, False, True, ())
COUNT = Operation("count", "POST", "/indexes/{name}/count", True, None, True, True, ("counts",))
PAIRS = Operation("pairs", "POST", "/indexes/{name}/pairs", True, None, True, True, ("first", "second", "distances"))
OUTLIERS = Operation("outliers", "POST", "/indexes/{name}/outliers", True, None, True, True, ("ids", "scores"))
IMPORT_FILE = Operation("import_file", "POST", "/indexes/{name}/import", False, "upload", False, True, ())
TAKE_SNAPSHOT = Operation("take_snapshot", "POST", "/indexes/{name}/snapshot", False, None, True, True, ())
DOWNLOAD_SNAPSHOT = Operation("download_snapshot", "GET", "/indexes/{name}/snapshot", False, "download", False, True, ())
RESTORE_SNAPSHOT = Operation("restore_snapshot", "PUT", "/indexes/{name}/snapshot", False, "upload", False, True, ())
PUT_ALIAS = Operation("put_alias", "PUT", "/aliases/{alias}", True, None, True, False, ())
LIST_ALIASES = Operation("list_aliases", "GET", "/aliases", False, None, True, False, ())
REMOVE_ALIAS = Operation("remove_alias", "DELETE", "/aliases/{alias}", False, None, False, False, ())
CREATE_KEY = Operation("create_key", "POST", "/keys", True, None, False, False, ())
LIST_KEYS = Operation("list_keys", "GET", "/keys", False, None, True, False, ())
RESTORE_KEY = Operation("restore_key", "PUT", "/keys/{id}", True, None, True, False, ())
REVOKE_KEY = Operation("revoke_key", "DELETE", "/keys/{id}", False, None, False, False, ())
HEALTH = Operation("health", "GET", "/health", False, None, False, False, ())
READY = Operation("ready", "GET", "/ready", False, None, False, False, ())
