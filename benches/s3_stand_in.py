"""A read-only S3 on 127.0.0.1 that serves a virtual trail as any bucket, in path style, and counts what it hands out."""

from __future__ import annotations

import socket
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from virtual_trail import Trail

PAGE = 1000


def walk(trail: Trail, folder: str, prefix: str, after: str, one_level: bool) -> Iterator[str]:
    """The keys and common prefixes of a listing, without opening a folder that holds none of them."""
    for name in trail.children(folder):
        is_folder, matches = name.endswith("/"), name.startswith(prefix)
        if not is_folder or (one_level and matches and name != prefix):
            if matches and name > after:
                yield name
        elif (matches or prefix.startswith(name)) and name >= after[: len(name)]:
            yield from walk(trail, name, prefix, after, one_level)


def etag(key: str) -> str:
    return f'"{zlib.crc32(key.encode()):032x}"'


class Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def __init__(self, trail: Trail) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.trail = trail
        self.served: Counter[str] = Counter()
        self.lock = threading.Lock()

    def count(self, **amounts: int) -> None:
        with self.lock:
            self.served.update(amounts)

    def deliver(self, trail: Trail) -> None:
        """Serve this trail from now on, and count from zero."""
        self.trail, self.served = trail, Counter()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        key, query = unquote(url.path[1:].partition("/")[2]), dict(parse_qsl(url.query))
        if key:
            self.get_object(key)
        elif query.get("list-type") == "2" and query.get("delimiter", "/") == "/":
            self.list_objects(query)
        elif self.command == "HEAD":
            self.reply("200 OK", b"")
        else:
            self.reply("501 Not Implemented", b"<Error><Code>NotImplemented</Code></Error>")

    do_HEAD = do_GET

    def get_object(self, key: str) -> None:
        try:
            modified = format_datetime(self.server.trail.file(key).modified, usegmt=True)
        except KeyError:
            return self.reply("404 Not Found", b"<Error><Code>NoSuchKey</Code></Error>")
        self.server.count(files=int(self.command == "GET"))
        self.reply("200 OK", self.server.trail.body(key), f"ETag: {etag(key)}", f"Last-Modified: {modified}")

    def list_objects(self, query: dict[str, str]) -> None:
        after = query.get("continuation-token") or query.get("start-after", "")
        most = min(int(query.get("max-keys", PAGE)), PAGE)
        names = walk(self.server.trail, "", query.get("prefix", ""), after, "delimiter" in query)
        page = list(islice(names, most))
        is_truncated = bool(page) and next(names, None) is not None
        prefixes = sum(name.endswith("/") for name in page)
        self.server.count(keys=len(page) - prefixes, prefixes=prefixes)
        token = f"<NextContinuationToken>{page[-1]}</NextContinuationToken>" if is_truncated else ""
        xml = (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            f"<Prefix>{escape(query.get('prefix', ''))}</Prefix><KeyCount>{len(page)}</KeyCount>"
            f"<IsTruncated>{str(is_truncated).lower()}</IsTruncated>{token}"
            f"{''.join(map(self.entry, page))}</ListBucketResult>"
        )
        self.reply("200 OK", xml.encode())

    def entry(self, name: str) -> str:
        if name.endswith("/"):
            return f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"
        file = self.server.trail.file(name)
        return (
            f"<Contents><Key>{name}</Key><LastModified>{file.modified:%Y-%m-%dT%H:%M:%S}.000Z</LastModified>"
            f"<ETag>{etag(name)}</ETag><Size>{file.size}</Size><StorageClass>STANDARD</StorageClass></Contents>"
        )

    def reply(self, status: str, body: bytes, *headers: str) -> None:
        # One write and no log line, because this shares the cores with what is being timed.
        head = "\r\n".join([f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""])
        self.wfile.write(head.encode() + (b"" if self.command == "HEAD" else body))


@contextmanager
def serving(trail: Trail) -> Iterator[Server]:
    with Server(trail) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
