"""Writes that may be sent again: the first leaves a receipt in its change, and a repeat is answered from that.

A key may end in `;turn=N`. Its receipt then replaces that of the turn before, so a caller who sends one write after
another takes up one receipt, however many it sends.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import replace
from hashlib import blake2b, sha256
from typing import NamedTuple, Self

from knnd.engine.commit_queue import Resolver
from knnd.engine.outcomes import Done, Tally
from knnd.errors import ConflictError, InvalidInputError, OutOfSpaceError
from knnd.model import limits
from knnd.model.idempotency_keys import check_key
from knnd.resources import clock
from knnd.storage.format.receipts import RECORD_BYTES
from knnd.store.points import Ids
from knnd.store.protocol import Change, State, View
from knnd.store.receipts import KEY_BYTES, Receipt

_KEY = re.compile(r"(.+?)(?:;turn=([0-9]{1,18}))?")
_RECORD = struct.Struct("<8sqIIq")  # The fingerprint, the turn, and a tally's numbers. Its `details` follow.
_NO_TURN = -1
_COMPARED_BYTES = 16 << 10  # Of a turn's body. Programs count turns, and a digest of megabytes would slow each write.
assert _RECORD.size == RECORD_BYTES


class RepeatedError(Exception):
    """The write has been carried out already, and did this."""

    def __init__(self, done: Done) -> None:
        self.done = done


class Attempt(NamedTuple):
    """One sending of a write that has an idempotency key."""

    key: bytes
    turn: int
    fingerprint: bytes
    details: Callable[[], bytes] | None = None  # Gives the tally's `details`, once the write is resolved.

    @classmethod
    def of(cls, key: str, operation: str, point: str, body: bytes | bytearray) -> Self:
        """The key salts the fingerprint and is not stored, so a receipt cannot confirm a guess at a deleted value."""
        check_key(key)
        parts = _KEY.fullmatch(key)
        assert parts
        fingerprint = sha256(repr((key, operation, point, len(body))).encode())
        fingerprint.update(body[:_COMPARED_BYTES] if parts[2] else body)
        digest = blake2b(parts[1].encode(), digest_size=KEY_BYTES, person=b"turns" if parts[2] else b"").digest()
        return cls(digest, int(parts[2] or _NO_TURN), fingerprint.digest()[:8])

    def covering(self, more: bytes) -> Self:
        """The same attempt, whose repeats must also agree in `more`."""
        return self._replace(fingerprint=sha256(self.fingerprint + more).digest()[:8])

    def is_known(self, view: View) -> bool:
        """Whether the key has been used, so that this may be a repeat."""
        return view.state.receipts.find(self.key, clock.now()) is not None

    def receipt(self, tally: Tally) -> Receipt:
        return Receipt(self.key, clock.now(), _RECORD.pack(self.fingerprint, self.turn, *tally[:3]) + tally.details)

    def check_is_new(self, view: View) -> None:
        """Raise `RepeatedError` for a repeat, and refuse a key that cannot be used."""
        receipts, now = view.state.receipts, clock.now()
        if (receipt := receipts.find(self.key, now)) is None:
            # Keys with turns have room of their own, so that a flood of other keys does not stop the clients.
            if receipts.nbytes(now) >= limits.IDEMPOTENCY_BYTES * (1 if self.turn == _NO_TURN else 1.25):
                raise OutOfSpaceError(
                    f"this index remembers {limits.IDEMPOTENCY_BYTES >> 20} MiB of idempotency keys, which is its "
                    "limit, and each is kept for a day; use keys with turns. Nothing was stored",
                    "too_many_idempotency_keys",
                )
            return
        fingerprint, turn, written, deleted, last_id = _RECORD.unpack_from(receipt.record)
        if self.turn > turn:
            return
        if self.turn < turn:
            raise ConflictError(f"this idempotency key has had turn {turn} since; nothing was changed", "superseded")
        if self.fingerprint != fingerprint:
            problem = "this idempotency key was used for another request; nothing was changed"
            raise InvalidInputError(problem, "idempotency_key_reused")
        tally = Tally(written, deleted, last_id, receipt.record[_RECORD.size :])
        raise RepeatedError(Done(tally, lambda: view.count() if receipt.size is None else receipt.size))

    def resolve_once(self, resolve: Resolver, named: Ids | None, view: View, state: State) -> Change | None:
        """The change with its receipt. A turn that changes nothing needs none: its sender awaits just one answer."""
        self.check_is_new(view)
        tally = Tally.of(change := resolve(view, state), named)
        if change is None and self.turn != _NO_TURN:
            return None
        tally = tally._replace(details=self.details()) if self.details else tally
        change = change or Change(state.following())
        return replace(change, receipts=(self.receipt(tally),))
