"""SQS on moto, and the messages that tell of a new object."""

import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote_plus

import boto3
from mypy_boto3_sqs import SQSClient

from .aws import ACCESS_KEY, REGION, SECRET_KEY, safe_settings
from .programs import direct, free_port, running


@dataclass(frozen=True)
class Queue:
    client: SQSClient
    url: str

    def send(self, *bodies: str) -> None:
        for body in bodies:
            self.client.send_message(QueueUrl=self.url, MessageBody=body)

    def held(self) -> int:
        """Messages that have not been deleted, whether or not someone has received them."""
        counts = self.client.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return int(counts["ApproximateNumberOfMessages"]) + int(counts["ApproximateNumberOfMessagesNotVisible"])


class Moto:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.client = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION).client("sqs", endpoint_url=self.url)

    def new_queue(self) -> Queue:
        """A message that is not deleted comes again after two seconds."""
        created = self.client.create_queue(QueueName=uuid.uuid4().hex, Attributes={"VisibilityTimeout": "2"})
        return Queue(self.client, created["QueueUrl"])


@contextmanager
def start_moto(folder: Path) -> Iterator[Moto]:
    port = free_port()
    moto = Moto(port)

    def ready() -> bool:
        with direct.open(f"{moto.url}/moto-api/", timeout=30) as response:
            return bool(response.status == 200)

    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with running(command, folder, safe_settings(moto.url), ready):
        yield moto


def from_s3(bucket: str, key: str, event: str = "ObjectCreated:Put") -> str:
    place = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key, safe="/")}}
    return json.dumps({"Records": [{"eventSource": "aws:s3", "eventName": event, "s3": place}]})


def from_cloudtrail(bucket: str, *keys: str) -> str:
    return json.dumps({"s3Bucket": bucket, "s3ObjectKey": keys})


def from_eventbridge(bucket: str, key: str) -> str:
    place = {"bucket": {"name": bucket}, "object": {"key": key}}
    return json.dumps({"source": "aws.s3", "detail-type": "Object Created", "detail": place})


def through_sns(body: str) -> str:
    return json.dumps({"Type": "Notification", "MessageId": str(uuid.uuid4()), "Message": body})
