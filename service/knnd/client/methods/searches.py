"""Searches and predictions. Each takes vectors, records, or the ids of stored points. Only batches load NumPy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client import operations, types
from knnd.client.calls import Call, Progress, with_finite_radius
from knnd.client.door import Door, method
from knnd.client.named_columns import has_names, with_input
from knnd.client.operations import Operation

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class SearchMethods(Door):
    """Searching, predicting and evaluating."""

    @method
    async def query(
        self, name: str, vector: "ArrayLike | None" = None, **options: Unpack[types.QueryOptions]
    ) -> types.QueryResult:
        """The neighbours of one vector, or of the stored point `id`, nearest first."""
        return cast("types.QueryResult", await self._ask(operations.QUERY, name, vector, options))

    @method
    async def classify(
        self, name: str, vector: "ArrayLike | None" = None, **options: Unpack[types.ClassifyOptions]
    ) -> types.Classification:
        """The label that one vector's neighbours vote for."""
        return cast("types.Classification", await self._ask(operations.CLASSIFY, name, vector, options))

    @method
    async def regress(
        self, name: str, vector: "ArrayLike | None" = None, **options: Unpack[types.RegressOptions]
    ) -> types.Regression:
        """The mean target of one vector's neighbours."""
        return cast("types.Regression", await self._ask(operations.REGRESS, name, vector, options))

    @method
    async def query_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[types.BatchQueryOptions],
    ) -> types.BatchResult:
        """The neighbours of each row, as arrays of shape (rows, k); with `radius`, as an array for each row."""
        fields = {**options, "packed": True}
        return cast("types.BatchResult", await self._batch(operations.QUERY_BATCH, name, vectors, fields, progress))

    @method
    async def classify_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[types.ClassifyBatchOptions],
    ) -> types.Classifications:
        """A label for each row, or None where it has no neighbour."""
        result = await self._batch(operations.CLASSIFY_BATCH, name, vectors, options, progress)
        return cast("types.Classifications", result)

    @method
    async def regress_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        progress: Progress | None = None,
        **options: Unpack[types.RegressBatchOptions],
    ) -> types.Regressions:
        """A value for each row, or NaN where it has no neighbour."""
        return cast("types.Regressions", await self._batch(operations.REGRESS_BATCH, name, vectors, options, progress))

    @method
    async def evaluate(
        self, name: str, *, vectors: "ArrayLike | None" = None, **options: Unpack[types.EvaluateOptions]
    ) -> types.Evaluation:
        """Score choices of k, weighting and scale by cross-validation. `apply=True` saves the best."""
        given: dict[str, Any] = dict(options)
        if given.get("labels") is given.get("records") is None and has_names(vectors):  # It holds its targets too.
            vectors, given["records"] = None, vectors
        fields = await with_input(self, name, "vectors", vectors, given)
        if fields.get("vectors") is not None:
            from knnd.client import columns

            fields["vectors"] = columns.matrix(fields["vectors"])
        call = Call(operations.EVALUATE, name, fields, repeatable=not options.get("apply"))
        return cast("types.Evaluation", await self.call(call))

    async def _ask(self, operation: Operation, name: str, vector: Any, options: Mapping[str, Any]) -> Any:
        fields = await with_input(self, name, "vector", vector, with_finite_radius(options))
        return await self.send(Call(operation, name, fields).checked())

    async def _batch(
        self, operation: Operation, name: str, vectors: Any, options: Mapping[str, Any], progress: Progress | None
    ) -> Any:
        from knnd.client import batches

        fields = await with_input(self, name, "vectors", vectors, options)
        return await batches.ask(self, Call(operation, name, fields, progress=progress))
