"""Merging several small changes into one, which costs about as much to log or apply as each of them would."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knnd.store.columns.hash_index import previous_duplicates
from knnd.store.points import Ids, Points, concatenate_ids
from knnd.store.protocol import Change, State

_RUN_POINTS = 4_096  # A change of more points gains nothing from being merged,
_RUN_VALUES = 1 << 20  # nor does one of more coordinates.


def ids_of(change: Change) -> list[Ids]:
    """The ids that a change deletes, then those that it writes."""
    return [ids for ids in (change.deleted, change.written.ids if change.written else None) if ids is not None]


def size_of(change: Change) -> int:
    return sum(map(len, ids_of(change)))


def stands_alone(change: Change, before: State) -> bool:
    """Whether a change must not be merged: it concerns the whole index, or is large already."""
    return change.clear or change.state.settings is not before.settings or is_full(size_of(change), before)


def is_full(points: int, state: State) -> bool:
    return points > _RUN_POINTS or points * state.settings.dimension > _RUN_VALUES


def joined(changes: Sequence[Change]) -> Change:
    """One change with the effect of these, which concern different points. Of several, none may stand alone."""
    if len(changes) == 1:
        return changes[0]
    deletions = [change.deleted for change in changes if change.deleted is not None]
    writes = [change.written for change in changes if change.written]
    deleted = concatenate_ids(deletions) if deletions else None
    receipts = tuple(receipt for change in changes for receipt in change.receipts)
    written = Points.concatenate(writes) if writes else None
    return Change(changes[-1].state, deleted=deleted, written=written, receipts=receipts)


def merged(changes: Sequence[Change]) -> Change:
    """As `joined`, with the effect of applying them in order if they concern the same points."""
    if not (whole := joined(changes)).written or len(changes) == 1:
        return whole
    columns = [(ids, ids is not change.deleted) for change in changes for ids in ids_of(change)]
    is_written = np.repeat([written for _, written in columns], [len(ids) for ids, _ in columns])
    twins = previous_duplicates(concatenate_ids([ids for ids, _ in columns]))
    is_final = np.ones(len(twins), bool)
    is_final[twins[twins >= 0]] = False
    return replace(whole, written=whole.written.take(np.flatnonzero(is_final[is_written])) or None)


def in_runs(changes: Iterator[Change], state: State) -> Iterator[Change]:
    """Merge each run of small changes. `state` is the one before the first."""
    run: list[Change] = []
    size = 0
    for change in changes:
        alone = stands_alone(change, state)
        if run and (alone or is_full(size, state)):
            yield merged(run)
            run, size = [], 0
        if alone:
            yield change
        else:
            run.append(change)
            size += size_of(change) or 1
        state = change.state
    if run:
        yield merged(run)
