"""A stand-in for STS's AssumeRole. It notes the role, and hands out temporary credentials that MinIO accepts."""

from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import boto3

from .aws import ACCESS_KEY, REGION, SECRET_KEY
from .loopback import Exchange, LoopbackServer
from .minio import Minio


def temporary_credentials(minio: Minio) -> dict[str, str]:
    """A new AccessKeyId, SecretAccessKey and SessionToken, and their Expiration."""
    client = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION).client("sts", endpoint_url=minio.url)
    issued = client.assume_role(RoleArn="arn:aws:iam::111122223333:role/unused", RoleSessionName="test")["Credentials"]
    return {**issued, "Expiration": f"{issued['Expiration']:%Y-%m-%dT%H:%M:%SZ}"}


class Sts(LoopbackServer):
    def __init__(self, minio: Minio) -> None:
        super().__init__()
        # The role that each access key was issued for.
        self.roles: dict[str, str] = {}
        self.refusing = False
        self._minio = minio

    def answer(self, exchange: Exchange) -> None:
        form = dict(parse_qsl(exchange.body.decode()))
        if self.refusing or form.get("Action") != "AssumeRole":
            error = (
                "<Error><Code>AccessDenied</Code><Message>not authorized to perform sts:AssumeRole</Message></Error>"
            )
            exchange.reply(403, f"<ErrorResponse>{error}</ErrorResponse>".encode())
            return
        credentials = temporary_credentials(self._minio)
        self.roles[credentials["AccessKeyId"]] = form["RoleArn"]
        fields = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in credentials.items())
        result = f"<AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult>"
        exchange.reply(200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode())
