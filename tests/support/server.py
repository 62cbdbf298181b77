"""An HTTP/1.1 server on loopback that keeps connections alive and streams what a function answers."""

import gzip
import socket
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str  # With its query.
    headers: Message
    body: bytes  # Inflated, where the client compressed it.
    new_connection: bool
    received: int  # Bytes of the request's body, as it travelled.
    sent: int = 0  # Bytes of the response's body, so far.


@dataclass
class Response:
    """A body that is not `bytes` is sent chunk by chunk. One that raises OSError cuts the connection."""

    status: int = 200
    body: bytes | Iterable[bytes] = b""
    headers: dict = field(default_factory=dict)

    def read(self):
        return self.body if isinstance(self.body, bytes) else b"".join(self.body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, parallel clients wait a second for a SYN to be resent.

    def __init__(self, respond, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.tls = tls
        self.connections = set()
        self.faults = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        """Refuse new connections, cut the open ones, and raise what `respond` raised in its thread."""
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.faults:
            raise self.faults.pop()

    def finish_request(self, connection, address):
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        self.connections.add(connection)
        with connection:
            super().finish_request(connection, address)

    def handle_error(self, connection, address):
        if not isinstance(sys.exception(), OSError):  # Either side may hang up.
            self.faults.append(sys.exception())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    new_connection = True

    def do_GET(self):
        raw = b"".join(self._receive())
        body = gzip.decompress(raw) if self.headers["Content-Encoding"] == "gzip" else raw
        request = Request(self.command, self.path, self.headers, body, self.new_connection, len(raw))
        self.new_connection = False
        self._send(request, self.server.respond(request))

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def _receive(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))
            return
        while size := int(self.rfile.readline().strip() or "0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _send(self, request, response):
        whole = isinstance(response.body, bytes)
        framing = {"Content-Length": len(response.body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response(response.status)
        for name, value in (framing | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if whole:
            request.sent = len(response.body)
            self.wfile.write(response.body)
            return
        for chunk in filter(None, response.body):  # An empty chunk would end the body.
            request.sent += len(chunk)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
