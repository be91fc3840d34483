"""Creating, describing, changing and dropping indexes."""

from typing import Any

from knnd.model.indexes import Changes, Description, Indexes, NewIndex, Tree, TreeParams
from knnd.server.routing import INDEX, Router
from knnd.server.service import Call

router = Router("Indexes")


@router.add("POST", "/indexes", Description, "write", status=201)
def create_index(call: Call, body: NewIndex) -> dict[str, Any]:
    """Only `name` and `dimension` are needed. The default is exact euclidean search by the fastest algorithm."""
    return call.database.create(body).describe()


@router.add("GET", "/indexes", Indexes, "status")
def list_indexes(call: Call) -> dict[str, Any]:
    """Every index, by name."""
    return {"indexes": call.database.descriptions()}


@router.add("GET", INDEX, Description, "status")
def describe_index(call: Call) -> dict[str, Any]:
    """The settings, the size, and the algorithm in use."""
    return call.index.describe()


@router.add("PATCH", INDEX, Description, "write")
def change_index(call: Call, body: Changes) -> dict[str, Any]:
    """Queries keep working meanwhile. `standard` and `minmax` are fitted to the points stored now.

    Other `shards` move every point, and writes go on meanwhile.
    """
    return call.database.configure(call.name, body).describe()


@router.add("DELETE", INDEX, None, "write", status=204)
def drop_index(call: Call) -> None:
    """Frees its memory and disk."""
    call.database.drop(call.name)


@router.add("GET", INDEX + "/tree", Tree, "long")
def describe_tree(call: Call, params: TreeParams) -> dict[str, Any]:
    """The nodes of the largest segment: sizes, and split axis and value or centre and radius."""
    return call.view.tree(params.depth)
