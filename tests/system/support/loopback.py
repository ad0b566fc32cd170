"""The base of the HTTP servers that run inside the test process."""

import socket
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self


class Exchange(BaseHTTPRequestHandler):
    """One request and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "LoopbackServer"
    body: bytes

    def handle(self) -> None:
        # Tests kill clients on purpose.
        with suppress(ConnectionError):
            super().handle()

    def dispatch(self) -> None:
        self.body = self._read_body()
        self.server.answer(self)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = dispatch

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0] or b"0", 16):
            chunks.append(self._read_exactly(size + 2)[:-2])
        if not self.rfile.readline():
            raise ConnectionAbortedError
        return b"".join(chunks)

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        # Half an upload from a killed client must not be passed on as a whole one.
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    def reply(self, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None) -> None:
        """A Content-Length in `headers` is sent as given, so `body` can fall short of it."""
        self.send_response_only(status)
        lowered = {name.lower(): value for name, value in (headers or {}).items()}
        for name, value in {"content-length": str(len(body)), **lowered}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def reset(self) -> None:
        """Ends the connection with a TCP reset."""
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        # Closing here, reader first, forestalls the orderly shutdown that the server would send.
        self.rfile.close()
        self.connection.close()

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the access log out of test output."""


class LoopbackServer(ThreadingHTTPServer, ABC):
    """Serves on a free port of 127.0.0.1 for the length of a `with` block."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.closing = threading.Event()

    @abstractmethod
    def answer(self, exchange: Exchange) -> None:
        """Called on a thread per connection."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
