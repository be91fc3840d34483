"""The far end of a host: a process that holds one shard at a time and answers pickled calls.

Calls are pickled here and not by Ray, whose arrays arrive read-only: kernels would be compiled again for those.
"""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from knnd.errors import KnndError
from knnd.resources import cancellation
from knnd.store.protocol import State
from knnd.store.sharded.messages import Node, Read, Report, ShardLostError, ViewId
from knnd.store.sharded.shard import Shard

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_CANCELLED = 256


class Worker:
    """Holds one shard, and runs the coordinator's calls on it.

    Each load of a shard has a generation, higher than any before it, so a late call cannot reach a newer load.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._generation = 0
        self._shard: Shard | None = None
        self._changing = threading.Lock()
        self._cancelled: deque[int] = deque(maxlen=_MOST_CANCELLED)  # A cancellation may overtake its read.

    def handle(self, message: bytes) -> bytes:
        method, arguments, options = pickle.loads(message)
        try:
            return pickle.dumps(method(self, *arguments, **options), pickle.HIGHEST_PROTOCOL)
        except (KnndError, ShardLostError, MemoryError) as error:
            return pickle.dumps(error)

    def ping(self) -> None:
        """Answers whatever else the process is doing."""

    def open(self, generation: int, number: int, state: State) -> Report:
        with self._changing:
            if generation > self._generation:
                self._discard()
                self._generation, self._shard = generation, Shard(number, state)
            return self._report(generation)

    def change(self, generation: int, method: Callable[..., None], *arguments: Any) -> Report:
        with self._changing:
            method(self._shard_of(generation), *arguments)
            return self._report(generation)

    def report(self, generation: int, held: Collection[ViewId]) -> Report:
        self._shard_of(generation).keep_only(held)
        return self._report(generation)

    def read(self, reads: Sequence[Read]) -> list[Any]:
        shard = self._shard_of(self._generation)
        return [shard.read(read) for read in reads]

    def read_until_cancelled(self, read: Read, number: int) -> Any:
        def check() -> None:
            if number in self._cancelled.copy():
                raise cancellation.CancelledError("the request was cancelled")

        token = cancellation.Token()
        token.also(check)
        with cancellation.scope(token):
            check()
            return self.read([read])[0]

    def cancel(self, number: int) -> None:
        """Stop the read of that number."""
        self._cancelled.append(number)

    def close(self, generation: int) -> None:
        with self._changing:
            if generation >= self._generation:
                self._discard()

    def _shard_of(self, generation: int) -> Shard:
        if (shard := self._shard) is None or generation != self._generation:
            raise ShardLostError("its process was restarted")
        return shard

    def _report(self, generation: int) -> Report:
        shard = self._shard_of(generation)
        sequence, points = shard.applied  # Read before the status, which then covers at least that change.
        return Report(generation, sequence, points, shard.store.status(), self._node)

    def _discard(self) -> None:
        if shard := self._shard:
            self._shard = None
            shard.store.close()


@dataclass(frozen=True, slots=True)
class RemoteCall(Generic[Result]):
    """A call of a `Worker` method, ready to be sent to any number of them."""

    message: bytes

    def result(self, reply: bytes) -> Result:
        outcome: Result | Exception = pickle.loads(reply)
        if not isinstance(outcome, Exception):
            return outcome
        try:
            raise outcome
        finally:
            del outcome  # Or it would form a cycle with its traceback, and keep the caller's view alive.


def call(
    method: Callable[Concatenate[Worker, Arguments], Result], *arguments: Arguments.args, **options: Arguments.kwargs
) -> RemoteCall[Result]:
    return RemoteCall(pickle.dumps((method, arguments, options), pickle.HIGHEST_PROTOCOL))
