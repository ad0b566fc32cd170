"""An AWS environment that reaches neither AWS, nor instance metadata, nor the developer's credentials."""

import os

from .loopback import Exchange, LoopbackServer

ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"
REGION = "us-east-1"


def is_aws_or_proxy_setting(name: str) -> bool:
    return name.startswith("AWS_") or name.lower().endswith("_proxy")


def safe_settings(endpoint: str) -> dict[str, str]:
    """Sends every service to `endpoint`, unless an AWS_ENDPOINT_URL_<SERVICE> is added."""
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class NoAws(LoopbackServer):
    """The endpoint of every service that a test has not set up. Refuses each request, and notes it in `requests`."""

    def __init__(self) -> None:
        super().__init__()
        self.requests: list[str] = []

    def answer(self, exchange: Exchange) -> None:
        self.requests.append(f"{exchange.command} {exchange.path}")
        exchange.reply(400, b"<Error><Code>NotSetUp</Code><Message>the test set up no such service</Message></Error>")
