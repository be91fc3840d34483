"""Operations on stored points. NumPy is loaded by the first that needs it."""

from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client.base import BaseClient, operation
from knnd.client.calls import Call, index_path, json_body, point_path
from knnd.client.named_columns import in_index_order
from knnd.client.types import Filter, Id, Ids, Labels, Metadata, Page, Point, Progress, Selection, Written

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike


class PointOperations(BaseClient):
    @operation
    async def write(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        ids: "Ids | None" = None,
        labels: "Labels | None" = None,
        metadata: "Sequence[Metadata | None] | None" = None,
        progress: Progress | None = None,
    ) -> Written:
        """Add points, or change those whose ids are known.

        Input over `chunk_bytes` takes several requests, each all or nothing. If one fails after the first,
        `PartialWriteError.stored` says how many rows are in.
        """
        from knnd.client import writes

        vectors = await in_index_order(self, name, vectors)
        given = {"vectors": vectors, "ids": ids, "labels": labels, "metadata": metadata}
        return await writes.write(self, index_path(name, "/vectors"), given, progress)

    @operation
    async def get(self, name: str, id: Id) -> Point:
        """One point."""
        return _point(await self.send(Call("GET", point_path(name, id), repeatable=True)))

    @operation
    async def patch(self, name: str, id: Id, metadata: Metadata) -> Point:
        """Merge `metadata` into a point's own. A field set to None is removed."""
        body = json_body({"metadata": metadata})
        return _point(await self.send(Call("PATCH", point_path(name, id), body, repeatable=True)))

    @operation
    async def list_points(
        self,
        name: str,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        sample: bool | None = None,
        **selection: Unpack[Selection],
    ) -> Page:
        """One page of points, or with `sample` a random choice of them, in id order. `pages` goes through all."""
        from knnd.client import columns

        body = json_body({**selection, "limit": limit, "cursor": cursor, "sample": sample, "packed": True})
        page = await self.send(Call("POST", index_path(name, "/vectors/list"), body, repeatable=True))
        return cast("Page", page | {"ids": columns.read(page["ids"]), "vectors": columns.read(page["vectors"])})

    @operation
    async def delete(self, name: str, ids: "Ids | None" = None, *, filter: Filter | None = None) -> int:
        """Delete the points that have one of `ids` and match `filter`; one is enough. Returns how many there were."""
        body = json_body({"ids": ids, "filter": filter})
        return int((await self.send(Call("POST", index_path(name, "/vectors/delete"), body)))["deleted"])


def _point(answer: dict[str, Any]) -> Point:
    import numpy as np

    return cast("Point", answer | {"vector": np.array(answer["vector"], float)})
