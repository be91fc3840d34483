"""Posting lists: the rows that have each value of a field, so that a rare value is found without a pass over all."""

from typing import NamedTuple

import numpy as np

from knnd.model.arrays import Ints

_ROW_BITS = 32
_GROWTH = 8


class Postings(NamedTuple):
    """The (code, row) pairs of a field's first `rows` rows, each as one integer, in a few sorted runs.

    A run is several times as long as the next, so new rows seldom touch the long ones. None ever changes.
    """

    runs: tuple[Ints, ...] = ()
    rows: int = 0

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.runs)

    def extended(self, codes: Ints, rows: Ints, stop: int) -> "Postings":
        """With the pairs of the rows up to `stop` too."""
        runs, run = list(self.runs), codes.astype(np.int64)
        run <<= _ROW_BITS
        run |= rows
        run.sort()
        while runs and len(runs[-1]) < _GROWTH * len(run):
            run = np.concatenate([runs.pop(), run])
            run.sort(kind="stable")  # Which only has to merge the two.
        return Postings((*runs, run), stop)

    def rows_with(self, codes: Ints, stop: int, most: int) -> Ints | None:
        """The rows below `stop` that have one of these codes, ascending, or None if there are more than `most`."""
        firsts = codes << _ROW_BITS
        spans = [(run, run.searchsorted(firsts), run.searchsorted(firsts + stop)) for run in self.runs]
        if sum((stops - starts).sum() for _, starts, stops in spans) > most:
            return None
        return distinct(np.concatenate([_within(*span) for span in spans]) & ((1 << _ROW_BITS) - 1))


def distinct(rows: Ints) -> Ints:
    """These rows in ascending order, each once. Rows that are so already cost one pass."""
    if (rows[1:] > rows[:-1]).all():
        return rows
    rows = np.sort(rows)
    return rows.compress(np.concatenate([[True], rows[1:] != rows[:-1]]))


def _within(run: Ints, starts: Ints, stops: Ints) -> Ints:
    return run[starts[0] : stops[0]] if len(starts) == 1 else run[positions_within(starts, stops)]


def positions_within(starts: Ints, stops: Ints) -> Ints:
    """The ranges starts[i]:stops[i], end to end."""
    counts = stops - starts
    positions: Ints = np.arange(counts.sum()) + np.repeat(stops - counts.cumsum(), counts)
    return positions
