"""What a connection has to learn from its socket: whether the client still reads, and whether it is still there."""

import asyncio
import fcntl
import socket
import sys
import termios

_EVERY_START = b"HTTP/1.1 "


def unacknowledged_bytes(transport: asyncio.Transport) -> int:
    """What the kernel has yet to deliver, or 0 where it does not tell.

    Its buffer takes megabytes and asks for more only when a third is free, so a slow reader shows only here.
    """
    try:
        count = fcntl.ioctl(transport.get_extra_info("socket").fileno(), termios.TIOCOUTQ, bytes(4))
    except (OSError, ValueError):
        return 0
    return int.from_bytes(count, sys.byteorder)


class Outlet:
    """The transport as one response uses it, which can tell a client that left from one that only stopped sending.

    Both look the same until something is sent: a closed socket answers with a reset. So `probe` sends the next byte
    of what every response starts with, and the response later leaves those bytes out.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.close, self.is_closing = transport.close, transport.is_closing
        self._sent_early = self._probes = 0
        self._has_begun = False

    def write(self, data: bytes) -> None:
        self._transport.write(data[self._sent_early :])
        self._sent_early = 0
        self._has_begun = self._has_begun or not data.startswith(b"HTTP/1.1 100 ")

    def probe(self) -> None:
        """Abort the connection if the client is gone. Call at intervals; the few bytes are spent ever more rarely."""
        if self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._transport.abort()
            return
        self._probes += 1
        if not self._has_begun and self._probes.bit_count() == 1 and self._sent_early < len(_EVERY_START):
            self._transport.write(_EVERY_START[self._sent_early : self._sent_early + 1])
            self._sent_early += 1
