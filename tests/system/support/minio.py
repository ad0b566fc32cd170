"""A real S3 server, and buckets on it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.config import Config
from mypy_boto3_s3 import S3Client

from .aws import ACCESS_KEY, REGION, SECRET_KEY
from .programs import direct, free_port, installed, running


@dataclass(frozen=True)
class Bucket:
    """Talks straight to MinIO, so the fault proxy neither sees nor disturbs a test's own requests."""

    client: S3Client
    name: str

    def url(self, key: str = "") -> str:
        return f"s3://{self.name}/{key}"

    def put(self, key: str, body: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def get(self, key: str) -> bytes:
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def upload(self, folder: Path, prefix: str = "") -> None:
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(prefix + path.relative_to(folder).as_posix(), path.read_bytes())

    def download(self, prefix: str, folder: Path) -> None:
        for key in self.keys(prefix):
            path = folder / key.removeprefix(prefix).lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(key))

    def make_public(self) -> None:
        """Lets unsigned requests list and read."""
        statement = {
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": ["s3:ListBucket", "s3:GetObject"],
            "Resource": [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"],
        }
        policy = {"Version": "2012-10-17", "Statement": [statement]}
        self.client.put_bucket_policy(Bucket=self.name, Policy=json.dumps(policy))


class Minio:
    def __init__(self, port: int) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION).client(
            "s3", endpoint_url=self.url, config=Config(s3={"addressing_style": "path"})
        )

    def new_bucket(self) -> Bucket:
        bucket = Bucket(self.client, f"test-{uuid.uuid4().hex[:12]}")
        self.client.create_bucket(Bucket=bucket.name)
        return bucket


@contextmanager
def start_minio(folder: Path) -> Iterator[Minio]:
    minio = Minio(free_port())
    command = [str(installed("minio/bin/minio")), "server", "--address", f"127.0.0.1:{minio.port}", "data"]
    env = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }

    def ready() -> bool:
        with direct.open(f"{minio.url}/minio/health/cluster", timeout=5) as response:
            return bool(response.status == 200)

    with running(command, folder, env, ready):
        yield minio
