"""Methods on stored points. NumPy is loaded by the first that needs it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client import operations
from knnd.client.calls import Call, Progress, id_text
from knnd.client.door import Door, method
from knnd.client.named_columns import with_input
from knnd.client.types import DeletionOptions, ListingOptions, NewPointsOptions, Page, Point, Written

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from knnd.model.arrays import Array


class PointMethods(Door):
    """Writing, reading, listing and deleting points."""

    @method
    async def write(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[NewPointsOptions],
    ) -> Written:
        """Add points, or change those whose ids are known.

        Over HTTP, input past `chunk_bytes` takes several requests, each all or nothing. If one fails after the first,
        `PartialWriteError.stored` says how many rows are in.
        """
        from knnd.client import writes

        return await writes.write(self, name, await with_input(self, name, "vectors", vectors, options, True), progress)

    @method
    async def get(self, name: str, id: int | str) -> Point:
        """One point."""
        return cast("Point", await self.call(Call(operations.GET_VECTOR, name, id=id_text(id))))

    @method
    async def patch(self, name: str, id: int | str, metadata: Mapping[str, Any]) -> Point:
        """Merge `metadata` into a point's own. A field set to None is removed."""
        return cast(
            "Point", await self.call(Call(operations.PATCH_METADATA, name, {"metadata": metadata}, id_text(id)))
        )

    @method
    async def list_points(self, name: str, **options: Unpack[ListingOptions]) -> Page:
        """One page of points, or with `sample` a random choice of them, in id order. `pages` goes through all."""
        return cast("Page", await self.call(Call(operations.LIST_VECTORS, name, {**options, "packed": True})))

    @method
    async def delete(
        self, name: str, ids: "Sequence[int | str] | Array | None" = None, **options: Unpack[DeletionOptions]
    ) -> int:
        """Delete the points that have one of `ids` and match `filter`; one is enough. Returns how many there were."""
        return int((await self.call(Call(operations.DELETE_VECTORS, name, {"ids": ids, **options})))["deleted"])
