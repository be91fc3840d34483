"""Counts and pairs within a radius, over any structures. Trees have quicker ways of their own."""

from collections.abc import Sequence

import numpy as np

from knnd.kernels.topk.merging import merge_lists
from knnd.model.arrays import Floats, Ints, Mask
from knnd.search import batch
from knnd.search.protocol import Neighbors, Searchable, SearchParams, Structure, VisibleRows
from knnd.search.space import Space
from knnd.search.tree.sweeps import Counter, can_sweep, later_in_tree


class Counting:
    """Some structures, ready to count. `visible` masks the table's rows, if any is hidden."""

    def __init__(self, space: Space, rows: VisibleRows, parts: Sequence[Structure], visible: Mask | None) -> None:
        self._space, self._rows = space, rows
        self._parts: list[Searchable] = [
            Counter(part if visible is None else part.masked(visible)) if can_sweep(part) else part for part in parts
        ]
        self.nbytes = sum(part.count for part in parts)  # A mask and a tally for each block.

    def counts(self, queries: Floats, radius: float | Floats) -> Ints:
        return batch.count_within(self._space, self._rows, self._parts, queries, radius)


class Pairing:
    """Some structures, ready to list pairs. `ranked` has the rows that they may return, and a rank is a place in it."""

    def __init__(self, space: Space, rows: VisibleRows, parts: Sequence[Structure], ranked: Ints) -> None:
        self._space, self._rows, self._ranked = space, rows, ranked
        self._ranks = np.full(len(rows.vectors), -1, np.int32)
        self._ranks[ranked] = np.arange(len(ranked), dtype=np.int32)
        self._trees = [(part, self._ranks.take(part.nodes.rows)) for part in parts if can_sweep(part)]
        self._others = [part for part in parts if not can_sweep(part)]
        self.nbytes = ranked.nbytes + 2 * self._ranks.nbytes

    def later(self, firsts: range, radius: float, most: int) -> Neighbors:
        """See `View.later_neighbors`."""
        vectors = self._rows.vectors
        queries = vectors.take(self._ranked[firsts.start : firsts.stop], axis=0)
        answers = [later_in_tree(*tree, vectors, queries, firsts.start, radius, most) for tree in self._trees]
        if self._others:
            found = batch.search(self._space, self._rows, self._others, queries, SearchParams(None, radius, limit=most))
            answers.append(only_later(firsts, found.offsets, self._ranks.take(found.rows), found.distances))
        return answers[0] if len(answers) == 1 else _merged(answers)


def only_later(firsts: range, offsets: Ints, ranks: Ints, distances: Floats) -> Neighbors:
    """Cut the whole lists of the points with the ranks `firsts` down to what `View.later_neighbors` gives."""
    owners = np.repeat(np.arange(firsts.start, firsts.stop), np.diff(offsets))
    kept = np.flatnonzero(ranks > owners)
    ranks, distances, owners = ranks[kept].astype(np.int64, copy=False), distances[kept], owners[kept]
    if ((distances[1:] == distances[:-1]) & (ranks[1:] < ranks[:-1])).any():  # Ties came oldest first.
        ranks = ranks[np.lexsort((ranks, distances, owners))]
    return Neighbors(kept.searchsorted(offsets), ranks, distances, True)


def _merged(answers: Sequence[Neighbors]) -> Neighbors:
    starts = batch.offsets_of(np.array([len(answer.rows) for answer in answers]))
    bounds = np.stack([answer.offsets for answer in answers], axis=1)
    offsets, chosen = bounds.sum(axis=1), np.empty(starts[-1], np.int64)
    ranks = np.concatenate([answer.rows for answer in answers])
    distances = np.concatenate([answer.distances for answer in answers])
    merge_lists(bounds[:-1] + starts[:-1], bounds[1:] + starts[:-1], distances, ranks, offsets, chosen)
    return Neighbors(offsets, ranks.take(chosen), distances.take(chosen), True)
