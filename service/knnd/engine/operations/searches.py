"""Nearest neighbours of one query or of many. A single query is a batch of one."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, Generic, Self, TypeVar

import numpy as np
import orjson

from knnd.engine import answers, inputs, records
from knnd.engine.answers import Answer, Grouped, StoredMetadata, StoredRecords, StoredVectors
from knnd.engine.operations.diversity import Diverse
from knnd.engine.operations.groups import Grouping
from knnd.engine.operations.selections import Queries, Selection
from knnd.engine.plans import Plan, Target
from knnd.errors import InvalidInputError, Place
from knnd.model.arrays import Floats
from knnd.model.searches import BatchQuery, Many, One, Query, Retrieval
from knnd.search.protocol import SearchParams
from knnd.store import id_rules, reads
from knnd.store.filters.conditions import Filter
from knnd.store.points import Columns, Ids, concatenate_ids
from knnd.store.protocol import Found, State, View

Asked = TypeVar("Asked", bound=One | Many)

_DEFAULT_K = 10
_ID, _ID_AND_LABEL = Columns(ids=True), Columns(ids=True, fields=("label",))
_FEW_IN_A_RADIUS = 64
_SMALL_BATCH = 32  # A larger one may build a structure first, or wait for other threads.
_UNKNOWN_SECONDS = 0.002  # For a search whose cost cannot be told beforehand.
_NUMBER_SECONDS = 50e-9  # To put one in the answer.

_parameters = lru_cache(256)(SearchParams)  # Looking one up is quicker than making it.


def search_cost(view: View, search: SearchParams, where: Filter | None, columns: Columns) -> float:
    """Roughly the seconds that one query takes."""
    settings, seconds = view.state.settings, view.query_seconds(where, columns, search)
    if seconds == math.inf or search.k is None or (search.exact and settings.recall < 1):
        seconds = _UNKNOWN_SECONDS
    seconds *= max(search.k or 0, search.ef or 0, 10) / 10
    return seconds + (search.k or 0) * (10 + columns.vectors * settings.dimension) * _NUMBER_SECONDS


def nearest(view: View, vector: Floats, k: int | None) -> Answer:
    """The answer to a query with no option but a valid k, without a plan."""
    _, distances, points, exact = view.search(
        view.space.checked(vector[np.newaxis]), _parameters(k or _DEFAULT_K), None, _ID_AND_LABEL
    )
    return {"neighbors": answers.neighbor_objects(view, points, distances), "exact": exact}


def nearest_of_each(view: View, vectors: Floats, k: int | None) -> Found:
    """What a batch with no option but a valid k finds, without a plan."""
    return reads.neighbors(view, _parameters(k or _DEFAULT_K), _ID, vectors=vectors)


def _selection(request: Retrieval, k: int | None, state: State) -> Selection | None:
    """How the answer is chosen, unless it is simply the nearest points."""
    if request.group_by is None and request.group_size is not None:
        raise InvalidInputError((Place("group_size"), " needs ", Place("group_by")))
    if request.diversity is None:
        if request.candidates is not None:
            raise InvalidInputError((Place("candidates"), " needs ", Place("diversity")))
        path = request.group_by and inputs.field(request.group_by, state)
        return Grouping(k, path, request.group_size or 1) if path else None
    if request.group_by is not None:
        raise InvalidInputError(("give either ", Place("group_by"), " or ", Place("diversity")))
    return Diverse.of(k or _DEFAULT_K, request.diversity, request.candidates)


class SearchPlan(Plan, Generic[Asked]):
    """Any operation that finds the neighbours of vectors or of stored points, and answers from them."""

    is_single = True  # Whether the request is a `One`.
    vectors: Floats | None = None
    ids: Ids | None = None
    queries = 1
    selection: Selection | None = None

    def __init__(self, target: Target, request: Asked, default_k: int | None = None, ef: int | None = None) -> None:
        """Without `default_k`, the index's setting is the default."""
        self.request, self.view = request, target.index.view
        self._read_queries(request, self.view.state)
        k = request.k
        if k is None and request.radius is None:
            k = default_k or self.view.state.settings.k
        radius: Any = request.radius
        if self.is_single or radius is None:
            self.search = _parameters(k, radius, bool(request.exact), ef, target.result_limit)
        else:
            radii = inputs.radii(radius, self.queries)
            self.search = SearchParams(k, radii, bool(request.exact), ef, target.result_limit)
        self.where = None if request.filter is None else inputs.where(request.filter, self.view.state)

    def _read_queries(self, request: Any, state: State) -> None:
        if self.is_single:
            if (request.vector is None) + (request.record is None) + (request.id is None) != 2:
                raise InvalidInputError("give either vector or id, or a record")
            if request.vector is not None:
                self.vectors = inputs.vector(request.vector, state)
            elif request.id is None:
                self.vectors = records.vector(request.record, state)
            else:
                self.ids = inputs.one_id(request.id, state)
            return
        records.check_one_kind_of_queries(request)
        if request.ids is None:
            self.vectors = records.vectors_of(request, state)
            self.queries = len(self.vectors)
        else:
            self.ids = inputs.ids(request.ids, state)
            self.queries = len(self.ids)

    @property
    def eligible(self) -> Filter | None:
        """The points that may be neighbours."""
        return self.where

    @abstractmethod
    def columns(self, k: int | None) -> Columns:
        """What the answers need to know about each neighbour, if a query has up to k."""

    @abstractmethod
    def answers(self, found: Found) -> list[Answer]: ...

    def run(self) -> list[Answer]:
        return self.answers(self.find(self.search))

    def find(self, search: SearchParams) -> Found:
        try:
            if self.selection:
                wanted = self.columns(self.selection.most)
                columns = self.selection.columns(wanted.fields)
                queries = Queries(self.view, search, columns, self.eligible, self.vectors, self.ids)
                return self.selection.find(queries, wanted)
            return reads.neighbors(self.view, search, self.columns(search.k), self.eligible, self.vectors, self.ids)
        except InvalidInputError as error:
            if isinstance(request := self.request, One):
                error.relocate(lambda _: Place("vector" if request.record is None else "record"))
            elif request.records is not None:
                error.relocate(records.as_records)
            raise

    def cost(self) -> float:
        if self.selection:  # It may search again, or load a kernel.
            seconds = self.cost_of(self.search._replace(k=self.selection.depth(self.view)))
            return max(seconds + self.queries * self.selection.cost(self.view), _UNKNOWN_SECONDS)
        return self.cost_of(self.search)

    def cost_of(self, search: SearchParams) -> float:
        columns, queries = self.columns(search.k), self.queries
        if getattr(self.request, "include", None):
            columns = columns._replace(vectors=True)
        if self.ids is not None and search.k:
            search = search._replace(k=search.k + 1)  # As it is searched: each point finds itself too.
        seconds = queries * search_cost(self.view, search, self.eligible, columns)
        return max(seconds, _UNKNOWN_SECONDS) if queries > _SMALL_BATCH else seconds

    def batch_key(self) -> Hashable | None:
        """Single queries share a search if they differ only in their vector or record, or only in their id."""
        if not self.is_single:
            return None
        try:
            options = orjson.dumps(self.request.__dict__ | {"vector": None, "record": None, "id": None})
        except TypeError:  # A filter may hold an integer that orjson does not write.
            return None
        return id(type(self)), id(type(self.ids)), id(self.view.state.settings), options

    def joined(self, earlier: Sequence[Self]) -> Self:
        """This plan's view is the newest, so it shows every write that any of the callers has seen."""
        plans, joined = [*earlier, self], object.__new__(type(self))
        joined.__dict__.update(self.__dict__, queries=len(plans))
        if self.ids is None:
            joined.vectors = np.concatenate([plan.vectors for plan in plans if plan.vectors is not None])
        else:
            joined.ids = concatenate_ids([plan.ids for plan in plans if plan.ids is not None])
        return joined


class QueryPlan(SearchPlan[Query]):
    """The neighbours of one query, as objects."""

    def __init__(self, target: Target, request: Query) -> None:
        super().__init__(target, request, _DEFAULT_K, request.ef)
        self.selection = _selection(request, self.search.k, self.view.state)

    def columns(self, k: int | None) -> Columns:
        return answers.neighbor_columns(self.view, k and k * self.queries, self.request.include)

    def answers(self, found: Found) -> list[Answer]:
        lists = answers.neighbor_lists(self.view, found, self.request.include)
        return [{"neighbors": neighbors, "exact": found.exact} for neighbors in lists]

    def run_within(self, seconds: float) -> list[Answer] | None:
        """A radius has no bound on its cost, but mostly the nearest few are all that it holds."""
        if self.search.k is not None or self.queries > 1 or self.selection:
            return super().run_within(seconds)
        bounded = self.search._replace(k=_FEW_IN_A_RADIUS, exact=True)
        if self.cost_of(bounded) > seconds:
            return None
        found = self.find(bounded)
        return self.answers(found) if len(found.distances) < _FEW_IN_A_RADIUS else None


class QueryBatchPlan(SearchPlan[BatchQuery]):
    """The neighbours of many queries, as columns."""

    is_single = False

    def __init__(self, target: Target, request: BatchQuery) -> None:
        super().__init__(target, request, _DEFAULT_K, request.ef)
        self.selection = _selection(request, self.search.k, self.view.state)

    def columns(self, k: int | None) -> Columns:
        return Columns(ids=True, fields=("label",) if "label" in (self.request.include or ()) else ())

    def answers(self, found: Found) -> list[Answer]:
        include, ids = self.request.include or (), found.points.ids
        if not len(ids):  # An index without points has no column that would tell the kind.
            ids = id_rules.parse_ids((), self.view.state.id_kind)
        columns: Answer = {"ids": ids, "distances": found.distances}
        if "vector" in include:
            columns["vectors"] = StoredVectors(self.view, ids)
            if answers.has_records(self.view):
                columns["records"] = StoredRecords(self.view, ids)
        if "metadata" in include:
            columns["metadata"] = StoredMetadata(self.view, ids)
        if "label" in include:
            columns["labels"] = found.points.fields["label"]
        if answers.GROUP in found.points.fields:
            columns["groups"] = found.points.fields[answers.GROUP]
        return [{name: Grouped(column, found.offsets) for name, column in columns.items()} | {"exact": found.exact}]
