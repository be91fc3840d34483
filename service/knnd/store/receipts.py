"""What an index remembers of the writes that came with an idempotency key.

`Receipts` never changes, so it is part of an index's state: a failed commit leaves no trace in it, and a snapshot
holds exactly the receipts of its points. The newest are in a small dict, and the others in a few sorted runs.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knnd.model import limits
from knnd.model.arrays import Array, Floats, Ints
from knnd.store.texts import Texts

KEY_BYTES = 16
KEY_DTYPE = f"S{KEY_BYTES}"
_FIXED_BYTES = KEY_BYTES + 24
_RECENT = 256
_MERGE_RATIO = 4
_LONGEST_RUN = 1 << 18  # A write waits for the merge that it causes.


class Receipt(NamedTuple):
    """One remembered write. It holds digests and counts, but no value of a point."""

    key: bytes  # A digest.
    time: float
    record: bytes  # See `engine.idempotency`.
    size: int | None = None  # Of the index afterwards. That is not known before the log, so the next change adds it.


class Run(NamedTuple):
    """Receipts as columns, sorted by their distinct keys."""

    keys: Array
    times: Floats
    sizes: Ints
    records: Texts
    newest: float

    @staticmethod
    def of(receipts: Iterable[Receipt]) -> "Run":
        keys, times, records, sizes = zip(*sorted(receipts), strict=True)
        return Run(np.array(keys, KEY_DTYPE), np.array(times, float), np.array(sizes), Texts.of(records), max(times))

    @property
    def nbytes(self) -> int:
        return _FIXED_BYTES * len(self.keys) + len(self.records.data)

    def find(self, key: bytes) -> Receipt | None:
        row = int(self.keys.searchsorted(key))
        if self.keys[row : row + 1].tobytes() != key:
            return None
        record = self.records.slice(row, row + 1).data.tobytes()
        return Receipt(key, float(self.times[row]), record, int(self.sizes[row]))

    def merged(self, newer: "Run") -> "Run":
        """Both runs, without what the newer one supersedes or has outlived."""
        keys, times, sizes = (np.concatenate(columns) for columns in zip(self[:3], newer[:3], strict=True))
        order = keys.argsort(kind="stable")
        ordered = keys[order]
        order = order[np.append(ordered[:-1] != ordered[1:], True) & _is_current(times[order], newer.newest)]
        records = Texts.concatenate([self.records, newer.records]).take(order)
        return Run(keys[order], times[order], sizes[order], records, max(self.newest, newer.newest))


@dataclass(frozen=True, eq=False)
class Receipts:
    """The last receipt of each key, for a day."""

    runs: tuple[Run, ...] = ()  # Oldest first.
    recent: Mapping[bytes, Receipt] = field(default_factory=dict)
    recent_bytes: int = 0
    unsized: tuple[Receipt, ...] = ()  # Those of the last change.

    def find(self, key: bytes, now: float) -> Receipt | None:
        receipt = self.recent.get(key)
        for run in reversed(self.runs):
            receipt = receipt or run.find(key)
        return receipt if receipt and _is_current(receipt.time, now) else None

    def nbytes(self, now: float = 0) -> int:
        """Their size, without the runs that are forgotten by `now`."""
        return self.recent_bytes + sum(run.nbytes for run in self.runs if _is_current(run.newest, now))

    def sized(self, size: int) -> tuple[Receipt, ...]:
        """The receipts of the last change, completed with the size of the index after it."""
        return tuple(Receipt(key, time, record, size) for key, time, record, _ in self.unsized)

    def adding(self, receipts: Sequence[Receipt]) -> "Receipts":
        """The receipts after a change that brings these. Each replaces any other of its key."""
        if not receipts:
            return self
        added = {receipt.key: receipt for receipt in receipts}
        recent, runs = {**self.recent, **added}, self.runs
        recent_bytes = self.recent_bytes + _bytes_of(added.values())
        recent_bytes -= _bytes_of(self.recent[key] for key in added if key in self.recent)
        unsized = tuple(receipt for receipt in added.values() if receipt.size is None)
        if len(recent) > _RECENT + len(unsized):
            runs = _with_run(runs, Run.of(receipt for receipt in recent.values() if receipt.size is not None))
            recent, recent_bytes = {receipt.key: receipt for receipt in unsized}, _bytes_of(unsized)
        return Receipts(runs, recent, recent_bytes, unsized)

    def as_runs(self, size: int) -> tuple[Run, ...]:
        """All of them, for the snapshot of an index of `size` points."""
        recent = {**self.recent, **{receipt.key: receipt for receipt in self.sized(size)}}
        return _with_run(self.runs, Run.of(recent.values())) if recent else self.runs


NO_RECEIPTS = Receipts()


def _is_current(time: "float | Floats", now: float) -> "bool | Array":
    return time > now - limits.IDEMPOTENCY_SECONDS


def _bytes_of(receipts: Iterable[Receipt]) -> int:
    return sum(_FIXED_BYTES + len(receipt.record) for receipt in receipts)


def _with_run(runs: Sequence[Run], new: Run) -> tuple[Run, ...]:
    kept = [run for run in runs if _is_current(run.newest, new.newest)]
    while kept and len(kept[-1].keys) <= min(max(_RECENT, _MERGE_RATIO * len(new.keys)), _LONGEST_RUN - len(new.keys)):
        new = kept.pop().merged(new)
    return (*kept, new)
