"""Keeping the number of open logs fixed, however many indexes there are."""

import threading
from collections import OrderedDict
from typing import Protocol


class Connected(Protocol):
    def disconnect_if_idle(self) -> None:
        """Must not wait."""


class RecentConnections:
    """Closes the connections that were used longest ago. One that is in use is passed over, so nobody waits."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._owners: OrderedDict[Connected, None] = OrderedDict()

    def note_use(self, owner: Connected) -> None:
        with self._lock:
            self._owners[owner] = None
            self._owners.move_to_end(owner)
            surplus = list(self._owners)[: -self._limit] if len(self._owners) > self._limit else []
        for oldest in surplus:
            oldest.disconnect_if_idle()

    def forget(self, owner: Connected) -> None:
        with self._lock:
            self._owners.pop(owner, None)
