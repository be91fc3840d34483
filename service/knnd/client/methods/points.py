"""Methods on stored points. NumPy is loaded by the first that needs it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client import operations
from knnd.client.calls import Call, Progress, id_text
from knnd.client.door import Door, method
from knnd.client.named_columns import with_input
from knnd.client.types import DeletionOptions, ListingOptions, NewPointsOptions, Page, Point, UpdateOptions, Written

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
        idempotency_key: str | None = None,
        **options: Unpack[NewPointsOptions],
    ) -> Written:
        """Add points, or change those whose ids are known.

        Over HTTP, input past `chunk_bytes` takes several requests, each all or nothing. If one fails after the first,
        `PartialWriteError.stored` says how many rows are in. A write with `replace`, or with a condition that can fail
        it, is never cut. For a day, a repeat with the same `idempotency_key` changes nothing.
        """
        from knnd.client import writes

        fields = await with_input(self, name, "vectors", vectors, options, True)
        return await writes.write(self, name, fields, progress, idempotency_key)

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
    async def update(
        self,
        name: str,
        metadata: Mapping[str, Any],
        *,
        idempotency_key: str | None = None,
        **options: Unpack[UpdateOptions],
    ) -> int:
        """Merge `metadata` into the points that have one of `ids` and match `filter`. Returns how many there were."""
        fields = {"metadata": metadata, **options}
        answer = await self.call(Call(operations.UPDATE_VECTORS, name, fields, idempotency_key=idempotency_key))
        return int(answer["updated"])

    @method
    async def list_points(self, name: str, **options: Unpack[ListingOptions]) -> Page:
        """One page of points, or with `sample` a random choice of them, in id order. `pages` goes through all."""
        return cast("Page", await self.call(Call(operations.LIST_VECTORS, name, {**options, "packed": True})))

    @method
    async def delete(
        self,
        name: str,
        ids: "Sequence[int | str] | Array | None" = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[DeletionOptions],
    ) -> int:
        """Delete the points that have one of `ids` and match `filter`; one is enough. Returns how many there were."""
        call = Call(operations.DELETE_VECTORS, name, {"ids": ids, **options}, idempotency_key=idempotency_key)
        return int((await self.call(call))["deleted"])
