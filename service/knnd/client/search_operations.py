"""Searches and predictions. Each takes vectors, or the ids of stored points. Only batches load NumPy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

from knnd.client.base import BaseClient, operation
from knnd.client.calls import Call, index_path, json_body
from knnd.client.named_columns import in_index_order
from knnd.client.types import (
    Classified,
    ClassifiedBatch,
    ClassifyOptions,
    EvaluateOptions,
    Evaluation,
    Found,
    FoundBatch,
    Id,
    Ids,
    Progress,
    QueryOptions,
    Regressed,
    RegressedBatch,
    RegressOptions,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from knnd.client.batches import Batch


class SearchOperations(BaseClient):
    @operation
    async def query(
        self, name: str, vector: "ArrayLike | None" = None, *, id: Id | None = None, **options: Unpack[QueryOptions]
    ) -> Found:
        """The neighbours of one vector, nearest first."""
        return cast("Found", await self._ask(name, "/query", vector, id, options))

    @operation
    async def classify(
        self, name: str, vector: "ArrayLike | None" = None, *, id: Id | None = None, **options: Unpack[ClassifyOptions]
    ) -> Classified:
        """The label that one vector's neighbours vote for."""
        return cast("Classified", await self._ask(name, "/classify", vector, id, options))

    @operation
    async def regress(
        self, name: str, vector: "ArrayLike | None" = None, *, id: Id | None = None, **options: Unpack[RegressOptions]
    ) -> Regressed:
        """The mean target of one vector's neighbours."""
        return cast("Regressed", await self._ask(name, "/regress", vector, id, options))

    @operation
    async def query_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        ids: "Ids | None" = None,
        progress: Progress | None = None,
        **options: Unpack[QueryOptions],
    ) -> FoundBatch:
        """The neighbours of each row, as arrays of shape (rows, k); with `radius`, as an array for each row."""
        from knnd.client import batches

        return await batches.query(await self._batch(name, vectors, ids, progress), options)

    @operation
    async def classify_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        ids: "Ids | None" = None,
        progress: Progress | None = None,
        **options: Unpack[ClassifyOptions],
    ) -> ClassifiedBatch:
        """A label for each row, or None where no neighbour is in reach."""
        from knnd.client import batches

        return await batches.classify(await self._batch(name, vectors, ids, progress), options)

    @operation
    async def regress_batch(
        self,
        name: str,
        vectors: "ArrayLike | None" = None,
        *,
        ids: "Ids | None" = None,
        progress: Progress | None = None,
        **options: Unpack[RegressOptions],
    ) -> RegressedBatch:
        """A value for each row, or NaN where no neighbour is in reach."""
        from knnd.client import batches

        return await batches.regress(await self._batch(name, vectors, ids, progress), options)

    @operation
    async def evaluate(self, name: str, **options: Unpack[EvaluateOptions]) -> Evaluation:
        """Score choices of k, weighting and scale by cross-validation. `apply=True` saves the best."""
        fields: dict[str, Any] = dict(options)
        if (vectors := options.get("vectors")) is not None:
            from knnd.client import columns

            fields |= columns.written({"vectors": columns.matrix(await in_index_order(self, name, vectors))})
        path = index_path(name, "/evaluate")
        call = Call("POST", path, json_body(fields), repeatable=not options.get("apply"), slow=True)
        return cast("Evaluation", await self.send(call))

    async def _ask(
        self, name: str, route: str, vector: "ArrayLike | None", point: Id | None, options: Mapping[str, Any]
    ) -> Any:
        body = json_body({"vector": await in_index_order(self, name, vector), "id": point, **options})
        return await self.send(Call("POST", index_path(name, route), body, repeatable=True))

    async def _batch(
        self, name: str, vectors: "ArrayLike | None", ids: "Ids | None", progress: Progress | None
    ) -> "Batch":
        from knnd.client.batches import Batch

        return Batch(self, name, await in_index_order(self, name, vectors), ids, progress)
