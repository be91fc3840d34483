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
    takes_key: bool


CREATE_INDEX = Operation("create_index", "POST", "/indexes", True, None, False, False, (), False)
LIST_INDEXES = Operation("list_indexes", "GET", "/indexes", False, None, True, False, (), False)
DESCRIBE_INDEX = Operation("describe_index", "GET", "/indexes/{name}", False, None, True, False, (), False)
CHANGE_INDEX = Operation("change_index", "PATCH", "/indexes/{name}", True, None, False, True, (), False)
DROP_INDEX = Operation("drop_index", "DELETE", "/indexes/{name}", False, None, False, False, (), False)
DESCRIBE_TREE = Operation("describe_tree", "GET", "/indexes/{name}/tree", False, None, True, False, (), False)
WRITE_VECTORS = Operation("write_vectors", "POST", "/indexes/{name}/vectors", True, None, False, False, ("ids", "skipped"), True)
GET_VECTOR = Operation("get_vector", "GET", "/indexes/{name}/vectors/{id}", False, None, True, False, ("vector",), False)
PATCH_METADATA = Operation("patch_metadata", "PATCH", "/indexes/{name}/vectors/{id}", True, None, False, False, ("vector",), True)
DELETE_VECTOR = Operation("delete_vector", "DELETE", "/indexes/{name}/vectors/{id}", False, None, False, False, (), True)
LIST_VECTORS = Operation("list_vectors", "POST", "/indexes/{name}/vectors/list", True, None, True, False, ("ids", "vectors"), False)
DELETE_VECTORS = Operation("delete_vectors", "POST", "/indexes/{name}/vectors/delete", True, None, False, False, (), True)
UPDATE_VECTORS = Operation("update_vectors", "POST", "/indexes/{name}/vectors/update", True, None, False, False, (), True)
QUERY = Operation("query", "POST", "/indexes/{name}/query", True, None, True, False, (), False)
QUERY_BATCH = Operation("query_batch", "POST", "/indexes/{name}/query/batch", True, None, True, False, ("ids", "distances", "counts", "vectors", "records", "metadata", "labels", "groups"), False)
CLASSIFY = Operation("classify", "POST", "/indexes/{name}/classify", True, None, True, False, (), False)
CLASSIFY_BATCH = Operation("classify_batch", "POST", "/indexes/{name}/classify/batch", True, None, True, False, ("labels", "confidence", "classes", "probabilities"), False)
REGRESS = Operation("regress", "POST", "/indexes/{name}/regress", True, None, True, False, (), False)
REGRESS_BATCH = Operation("regress_batch", "POST", "/indexes/{name}/regress/batch", True, None, True, False, ("values",), False)
EVALUATE = Operation("evaluate", "POST", "/indexes/{name}/evaluate", True, None, False, True, (), False)
COUNT = Operation("count", "POST", "/indexes/{name}/count", True, None, True, True, ("counts",), False)
PAIRS = Operation("pairs", "POST", "/indexes/{name}/pairs", True, None, True, True, ("first", "second", "distances"), False)
OUTLIERS = Operation("outliers", "POST", "/indexes/{name}/outliers", True, None, True, True, ("ids", "scores"), False)
IMPORT_FILE = Operation("import_file", "POST", "/indexes/{name}/import", False, "upload", False, True, (), True)
TAKE_SNAPSHOT = Operation("take_snapshot", "POST", "/indexes/{name}/snapshot", False, None, True, True, (), False)
DOWNLOAD_SNAPSHOT = Operation("download_snapshot", "GET", "/indexes/{name}/snapshot", False, "download", False, True, (), False)
RESTORE_SNAPSHOT = Operation("restore_snapshot", "PUT", "/indexes/{name}/snapshot", False, "upload", False, True, (), False)
PUT_ALIAS = Operation("put_alias", "PUT", "/aliases/{alias}", True, None, True, False, (), False)
LIST_ALIASES = Operation("list_aliases", "GET", "/aliases", False, None, True, False, (), False)
REMOVE_ALIAS = Operation("remove_alias", "DELETE", "/aliases/{alias}", False, None, False, False, (), False)
CREATE_KEY = Operation("create_key", "POST", "/keys", True, None, False, False, (), False)
LIST_KEYS = Operation("list_keys", "GET", "/keys", False, None, True, False, (), False)
RESTORE_KEY = Operation("restore_key", "PUT", "/keys/{id}", True, None, True, False, (), False)
REVOKE_KEY = Operation("revoke_key", "DELETE", "/keys/{id}", False, None, False, False, (), False)
HEALTH = Operation("health", "GET", "/health", False, None, False, False, (), False)
READY = Operation("ready", "GET", "/ready", False, None, False, False, (), False)
