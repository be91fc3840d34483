"""The engine's front: the function behind each operation. Every door comes through `plan`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from knnd.engine.answers import Answer
from knnd.engine.operations import access, counts, files, indexes, outliers, pairs, points, predictions, searches
from knnd.engine.plans import Plan, Step, Target
from knnd.model import operations
from knnd.model.fields import Request
from knnd.model.operations import Operation

# These estimate their own cost.
_PLANNERS: dict[Operation, Callable[[Target, Any], Plan]] = {
    operations.QUERY: searches.QueryPlan,
    operations.QUERY_BATCH: searches.QueryBatchPlan,
    operations.CLASSIFY: predictions.ClassifyPlan,
    operations.CLASSIFY_BATCH: predictions.ClassifyBatchPlan,
    operations.REGRESS: predictions.RegressPlan,
    operations.REGRESS_BATCH: predictions.RegressBatchPlan,
    operations.GET_VECTOR: points.plan_get,
    operations.HEALTH: indexes.plan_health,
    operations.READY: indexes.plan_ready,
}
# These leave everything until they run.
_STEPS: dict[Operation, Callable[[Target, Any], Answer]] = {
    operations.CREATE_INDEX: indexes.create,
    operations.LIST_INDEXES: indexes.list_all,
    operations.DESCRIBE_INDEX: indexes.describe,
    operations.CHANGE_INDEX: indexes.change,
    operations.DROP_INDEX: indexes.drop,
    operations.DESCRIBE_TREE: indexes.describe_tree,
    operations.WRITE_VECTORS: points.write,
    operations.PATCH_METADATA: points.patch,
    operations.DELETE_VECTOR: points.delete_one,
    operations.LIST_VECTORS: points.list_page,
    operations.DELETE_VECTORS: points.delete,
    operations.UPDATE_VECTORS: points.update,
    operations.EVALUATE: predictions.evaluate,
    operations.COUNT: counts.count,
    operations.PAIRS: pairs.page,
    operations.OUTLIERS: outliers.outliers,
    operations.IMPORT_FILE: files.import_file,
    operations.TAKE_SNAPSHOT: files.take_snapshot,
    operations.DOWNLOAD_SNAPSHOT: files.download_snapshot,
    operations.RESTORE_SNAPSHOT: files.restore,
    operations.PUT_ALIAS: access.put_alias,
    operations.LIST_ALIASES: access.list_aliases,
    operations.REMOVE_ALIAS: access.remove_alias,
    operations.CREATE_KEY: access.create_key,
    operations.LIST_KEYS: access.list_keys,
    operations.RESTORE_KEY: access.restore_key,
    operations.REVOKE_KEY: access.revoke_key,
}
_UPLOAD_CHECKS: dict[Operation, Callable[[Target, Any], None]] = {
    operations.IMPORT_FILE: files.check_import,
    operations.RESTORE_SNAPSHOT: files.check_restore,
}


def plan(operation: Operation, target: Target, request: Request) -> Plan:
    """Get `request`, which is of the operation's type, ready to run. This changes nothing."""
    if planner := _PLANNERS.get(operation):
        return planner(target, request)
    return Step(partial(_STEPS[operation], target, request))


def check_upload(operation: Operation, target: Target, request: Request) -> None:
    """Refuse what is wrong whatever the file holds, before it is sent."""
    _UPLOAD_CHECKS[operation](target, request)
