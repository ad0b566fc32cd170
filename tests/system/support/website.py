"""A web server with one file on it."""

import ssl
import subprocess
import time
import zlib
from pathlib import Path

from .loopback import Exchange, LoopbackServer


class Website(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.body = b""
        # The next GETs get these statuses. A 200 breaks halfway through its body.
        self.faults: list[int] = []
        # Sent with those that are errors.
        self.retry_after: str | None = None
        # When each GET came, by `time.monotonic`.
        self.arrivals: list[float] = []

    @property
    def downloads(self) -> int:
        return len(self.arrivals)

    def use_tls(self, folder: Path) -> Path:
        """Call this before serving. Gives the certificate, which is its own authority."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        files = ["-keyout", str(key), "-out", str(certificate)]
        subprocess.run([*command.split(), *extensions.split(), *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return certificate

    def answer(self, exchange: Exchange) -> None:
        headers = {
            "content-length": str(len(self.body)),
            "etag": f'"{zlib.crc32(self.body)}"',
            "last-modified": "Thu, 19 Mar 2026 01:00:00 GMT",
        }
        if exchange.command == "GET":
            self.arrivals.append(time.monotonic())
        if exchange.command != "GET" or not self.faults:
            exchange.reply(200, self.body, headers)
        elif (status := self.faults.pop(0)) != 200:
            exchange.reply(status, headers={"retry-after": self.retry_after} if self.retry_after else None)
        else:
            exchange.reply(200, self.body[: len(self.body) // 2], headers)
            exchange.reset()
