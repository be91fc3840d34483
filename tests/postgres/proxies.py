"""Proxies on loopback: one that spreads requests over servers, and one that cuts connections to PostgreSQL."""

import http.client
import itertools
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class RoundRobin(_Proxy):
    """Sends each request to the next of `servers`, also within one connection."""

    def __init__(self, servers):
        self.servers, self.turns = servers, itertools.cycle(servers)
        super().__init__(_Forwarder)
        self.url = f"http://127.0.0.1:{self.port}"


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        upstream = http.client.HTTPConnection("127.0.0.1", next(self.server.turns).port)
        upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = upstream.getresponse()
        content = response.read()
        upstream.close()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward  # noqa: N815


class Cutter(_Proxy):
    """Passes connections on to PostgreSQL. It cuts the next commits as the list `cuts` says:

    "before" loses the statement, "after" loses its answer, and "late" delivers it only after the cut has been noticed.
    """

    def __init__(self, port):
        self.upstream_port, self.cuts, self.made = port, [], 0
        super().__init__(_Pipe)

    def next_cut(self):
        with suppress(IndexError):
            cut = self.cuts.pop(0)
            self.made += bool(cut)
            return cut


class _Pipe(socketserver.BaseRequestHandler):
    def handle(self):
        self.is_cut = False
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.upstream_port)) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._pass_answers, args=[upstream], daemon=True)
            answers.start()
            self._pass_statements(upstream)
            upstream.shutdown(socket.SHUT_WR)
            answers.join()

    def _pass_statements(self, upstream):
        while data := self.request.recv(1 << 20):
            # A change's record shows a prepared statement, whose text is not sent again.
            is_commit = b"knndchng" in data or b"INSERT INTO knnd_catalog_changes" in data
            cut = self.server.next_cut() if is_commit else None
            self.is_cut = bool(cut)
            if cut == "late":
                self.request.shutdown(socket.SHUT_RDWR)
                threading.Event().wait(0.05)
            if cut != "before":
                upstream.sendall(data)
            if cut:
                return

    def _pass_answers(self, upstream):
        with suppress(OSError):
            while (data := upstream.recv(1 << 20)) and not self.is_cut:
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
