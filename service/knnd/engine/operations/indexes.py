"""Creating, describing, changing and dropping indexes, and the probes."""

from knnd.engine.answers import Answer
from knnd.engine.plans import Plan, Step, Target
from knnd.errors import ForbiddenError, UnavailableError
from knnd.model.fields import Nothing
from knnd.model.indexes import TreeParams
from knnd.model.settings import IndexChanges, NewIndex


def create(target: Target, request: NewIndex) -> Answer:
    if not target.reaches(request.name):
        raise ForbiddenError("this key may create only indexes whose names fit its patterns", "out_of_scope")
    return target.database.create(request).describe()


def list_all(target: Target, request: Nothing) -> Answer:
    return {"indexes": target.database.descriptions(target.reaches)}


def describe(target: Target, request: Nothing) -> Answer:
    return target.index.describe()


def change(target: Target, request: IndexChanges) -> Answer:
    return target.database.configure(target.name, request).describe()


def drop(target: Target, request: Nothing) -> Answer:
    target.database.drop(target.name)
    return {}


def describe_tree(target: Target, request: TreeParams) -> Answer:
    return target.index.view.tree(request.depth)


def plan_health(target: Target, request: Nothing) -> Plan:
    return Step(lambda: {"status": "ok"}, seconds=0)


def plan_ready(target: Target, request: Nothing) -> Plan:
    if not target.database.ready:
        raise UnavailableError("the stored indexes are still loading", "loading")
    return plan_health(target, request)
