"""A receiver of JSON webhooks that can fail on demand."""

import json
from typing import Any

from .loopback import Exchange, LoopbackServer


class Webhook(LoopbackServer):
    # A real webhook's path is its password. Tests can check that this never shows in output.
    SECRET = "synthetic-webhook-secret"

    def __init__(self) -> None:
        super().__init__()
        self.url += f"/{self.SECRET}"
        self.delivered: list[Any] = []
        self.refused: list[Any] = []
        # While set, messages get this HTTP status and go to `refused`.
        self.failing_with: int | None = None

    def answer(self, exchange: Exchange) -> None:
        if (exchange.command, exchange.path) != ("POST", f"/{self.SECRET}"):
            exchange.reply(404, b"not found")
        elif exchange.headers.get_content_type() != "application/json":
            exchange.reply(415, b"not JSON")
        elif self.failing_with:
            self.refused.append(json.loads(exchange.body))
            exchange.reply(self.failing_with, b"failing on demand")
        else:
            self.delivered.append(json.loads(exchange.body))
            exchange.reply(200, b"ok")
