"""Searching a batch in growing rounds, when the size of its answer is not known beforehand.

Each round shows how many neighbours the queries find. So memory stays bounded, and a request that would pass its
limit is refused early. A local search and a sharded one both work this way.
"""

from collections.abc import Callable
from typing import Protocol, TypeVar

from knnd.errors import InvalidInputError
from knnd.kernels.simd import LANES
from knnd.model.arrays import Floats
from knnd.resources import cancellation
from knnd.search.protocol import SearchParams

_FIRST_ROUND = 32  # Queries that show how much capacity the others will need.
_GROWTH = 16


class _Answer(Protocol):
    @property
    def distances(self) -> Floats: ...


Answer = TypeVar("Answer", bound=_Answer)


def in_rounds(
    search: Callable[[Floats, SearchParams, int | None, int], Answer],
    queries: Floats,
    request: SearchParams,
    k: int | None,
    per_round: int,
    first: int = _FIRST_ROUND,
) -> list[Answer]:
    """Each round's answer. After the `first` queries, a round is sized to need `per_round` neighbours at most.

    A query needs space for `k` or, if that is None, a guess from the rounds so far. `search` gets a round's queries,
    their request, that space (None while there is no guess), and how many neighbours already count against the limit.
    """
    answers: list[Answer] = []
    start = total = counted = 0
    size, capacity = first, k
    while True:
        some = slice(start, start + size)
        answers.append(search(queries[some], request.of_queries(some), capacity, counted))
        start, total = min(start + size, len(queries)), total + len(answers[-1].distances)
        check_total(counted := total - request.spare * start, request.limit)
        if start == len(queries):
            return answers
        cancellation.check()
        capacity = k or 4 * total // start + LANES
        size = max(min(first, _FIRST_ROUND), min(_GROWTH * size, per_round // capacity))


def check_total(total: int, limit: int) -> None:
    """Refuse an answer of more neighbours than the limit."""
    if total > limit:
        raise InvalidInputError(
            f"the answer would hold more than {limit:,} neighbours; send fewer queries, or lower k or radius",
            "too_many_neighbors",
        )
