"""A folder and a bucket behind one interface, so that a test runs on both."""

import os
import uuid
from abc import ABC, abstractmethod
from datetime import datetime
from pathlib import Path

from .cloudtrail import Trail
from .fault_proxy import FaultProxy
from .minio import Bucket


class Place(ABC):
    @abstractmethod
    def url(self, key: str = "") -> str: ...

    @abstractmethod
    def put(self, key: str, body: bytes, modified: str | None = None) -> None:
        """On S3, `modified` shows only when the object is named outright, not in a listing."""

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def keys(self, prefix: str = "") -> list[str]: ...

    def contents(self, prefix: str) -> dict[str, bytes]:
        """By the rest of their keys."""
        return {key.removeprefix(prefix): self.get(key) for key in self.keys(prefix)}

    def receive(self, trail: Trail, prefix: str = "") -> list[str]:
        """Moves here what `trail` has delivered since last time, and gives the keys."""
        keys = []
        for path in sorted(trail.root.rglob("*.json.gz")):
            keys.append(prefix + path.relative_to(trail.root).as_posix())
            self.put(keys[-1], path.read_bytes())
            path.unlink()
        return keys


class LocalPlace(Place):
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def url(self, key: str = "") -> str:
        return str(self.root / key)

    def put(self, key: str, body: bytes, modified: str | None = None) -> None:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        # A watch may be listing the folder.
        part = self.root / f".{uuid.uuid4()}"
        part.write_bytes(body)
        part.rename(path)
        if modified:
            seconds = datetime.fromisoformat(modified).timestamp()
            os.utime(path, (seconds, seconds))

    def get(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def delete(self, key: str) -> None:
        (self.root / key).unlink()

    def keys(self, prefix: str = "") -> list[str]:
        keys = (path.relative_to(self.root).as_posix() for path in self.root.rglob("*") if path.is_file())
        return sorted(key for key in keys if key.startswith(prefix))


class S3Place(Place):
    def __init__(self, bucket: Bucket, proxy: FaultProxy) -> None:
        self.bucket = bucket
        self.proxy = proxy

    def url(self, key: str = "") -> str:
        return self.bucket.url(key)

    def put(self, key: str, body: bytes, modified: str | None = None) -> None:
        self.bucket.put(key, body)
        if modified:
            self.proxy.modified[key] = modified

    def get(self, key: str) -> bytes:
        return self.bucket.get(key)

    def delete(self, key: str) -> None:
        self.bucket.delete(key)

    def keys(self, prefix: str = "") -> list[str]:
        return self.bucket.keys(prefix)
