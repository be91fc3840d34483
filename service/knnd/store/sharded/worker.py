"""The far end of a host: a process that holds one shard at a time and answers pickled calls.

Calls are pickled here and not by Ray, whose arrays arrive read-only: kernels would be compiled again for those.
"""

import pickle
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from knnd.errors import KnndError
from knnd.store.protocol import State
from knnd.store.sharded.messages import Node, Read, Report, ShardLostError, ViewId
from knnd.store.sharded.shard import Shard

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Worker:
    """Each filling of a shard has a number, higher than any before it, so a late call cannot reach a newer one."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._fill = 0
        self._shard: Shard | None = None
        self._changing = threading.Lock()

    def handle(self, message: bytes) -> bytes:
        method, arguments, options = pickle.loads(message)
        try:
            return pickle.dumps(method(self, *arguments, **options), pickle.HIGHEST_PROTOCOL)
        except (KnndError, ShardLostError, MemoryError) as error:
            return pickle.dumps(error)

    def ping(self) -> None:
        """Answers whatever else the process is doing."""

    def open(self, fill: int, number: int, state: State) -> Report:
        with self._changing:
            if fill > self._fill:
                self._discard()
                self._fill, self._shard = fill, Shard(number, state)
            return self._report(fill)

    def change(self, fill: int, method: Callable[..., None], *arguments: Any) -> Report:
        with self._changing:
            method(self._filled(fill), *arguments)
            return self._report(fill)

    def report(self, fill: int, held: Collection[ViewId]) -> Report:
        self._filled(fill).keep_only(held)
        return self._report(fill)

    def read(self, reads: Sequence[Read]) -> list[Any]:
        shard = self._filled(self._fill)
        return [shard.read(read) for read in reads]

    def close(self, fill: int) -> None:
        with self._changing:
            if fill >= self._fill:
                self._discard()

    def _filled(self, fill: int) -> Shard:
        if (shard := self._shard) is None or fill != self._fill:
            raise ShardLostError("its process was restarted")
        return shard

    def _report(self, fill: int) -> Report:
        shard = self._filled(fill)
        sequence, points = shard.applied  # Read before the status, which then covers at least that change.
        return Report(fill, sequence, points, shard.store.status(), self._node)

    def _discard(self) -> None:
        if shard := self._shard:
            self._shard = None
            shard.store.close()


@dataclass(frozen=True, slots=True)
class Call(Generic[Result]):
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
) -> Call[Result]:
    return Call(pickle.dumps((method, arguments, options), pickle.HIGHEST_PROTOCOL))
