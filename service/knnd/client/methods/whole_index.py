"""Counts, close pairs and outliers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client import operations, types
from knnd.client.calls import Call, Progress, with_finite_radius
from knnd.client.door import Door, method
from knnd.client.named_columns import with_input

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class WholeIndexMethods(Door):
    """Questions about all of an index's points. The answers are exact, whatever its `recall`."""

    @method
    async def count(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[types.CountOptions],
    ) -> types.Counts:
        """How many points lie within `radius` of each row, or of each of the stored points `ids`."""
        return cast("types.Counts", await self._for_rows(operations.COUNT, name, vectors, options, progress))

    @method
    async def pairs(self, name: str, radius: float, **options: Unpack[types.PairsOptions]) -> types.PairPage:
        """One page of the pairs of points within `radius` of each other. `pair_pages` gives them all."""
        from knnd.client import columns

        page = await self.call(Call(operations.PAIRS, name, with_finite_radius({"radius": radius, **options})))
        return cast("types.PairPage", page | {key: columns.joined([page[key]]) for key in operations.PAIRS.arrays})

    @method
    async def outliers(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[types.OutliersOptions],
    ) -> types.OutlierScores:
        """The stored points with the highest local outlier factors or, with `vectors`, the factor of each row."""
        from knnd.client import columns

        if vectors is not None or options.get("records") is not None:
            result = await self._for_rows(operations.OUTLIERS, name, vectors, options, progress)
        else:
            answer = await self.call(Call(operations.OUTLIERS, name, options))
            result = {key: columns.joined([column]) for key, column in answer.items()}
        return cast("types.OutlierScores", result)

    async def _for_rows(
        self,
        operation: operations.Operation,
        name: str,
        vectors: Any,
        options: Mapping[str, Any],
        progress: Progress | None,
    ) -> dict[str, Any]:
        from knnd.client import batches, columns

        fields = await with_input(self, name, "vectors", vectors, options)
        parts = await batches.in_parts(self, Call(operation, name, fields, progress=progress))
        return {key: columns.joined([part[key] for part in parts]) for key in parts[0]}
