"""Runs the binary under test, cut off from the developer's settings and from AWS.

apihog.use(s3=s3_proxy.url)
apihog.run("ingest", bucket.url("AWSLogs/"))
rows = apihog.json("top", "--by", "operation")
"""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .aws import safe_settings


def binary() -> Path:
    path = Path(os.environ.get("APIHOG", ""))
    if not path.is_file():
        raise FileNotFoundError("set APIHOG to the path of the apihog binary")
    return path.absolute()


class Apihog:
    def __init__(self, folder: Path, aws_endpoint: str) -> None:
        # The working directory, so the place of apihog.toml and of the default store.
        self.folder = folder
        # Built from nothing, so that no APIHOG_*, AWS_* or proxy setting is inherited. Tests may add to it.
        self.env = {"PATH": os.defpath, "HOME": str(folder / "home"), **safe_settings(aws_endpoint)}
        # What a command line starts with. Tests may put a wrapper in front.
        self.command: list[str | Path] = [binary()]
        self._started: list[subprocess.Popen[str]] = []
        (folder / "home").mkdir(parents=True)

    def use(self, *, s3: str | None = None, athena: str | None = None, sts: str | None = None) -> None:
        """Points later commands at these endpoints."""
        if s3:
            self.env["AWS_ENDPOINT_URL_S3"] = s3
        if athena:
            self.env["AWS_ENDPOINT_URL_ATHENA"] = athena
        if sts:
            self.env["AWS_ENDPOINT_URL_STS"] = sts

    def configure(self, *tables: str) -> None:
        """Writes apihog.toml."""
        (self.folder / "apihog.toml").write_text("\n".join(tables) + "\n")

    def start(self, *args: str | Path, env: Mapping[str, str] | None = None) -> subprocess.Popen[str]:
        """Starts a command to signal or race. Finish it with `communicate()`, which drains its pipes."""
        process = subprocess.Popen(
            [*self.command, *args],
            cwd=self.folder,
            env={**self.env, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self._started.append(process)
        return process

    def run(
        self,
        *args: str | Path,
        expect: int | None = 0,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and fails unless its exit code is `expect` (any, if None)."""
        process = self.start(*args, env=env)
        stdout, stderr = process.communicate(stdin, timeout)
        if expect not in (None, process.returncode):
            command = " ".join(map(str, args))
            raise AssertionError(f"apihog {command} exited with {process.returncode}, not {expect}:\n{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *args: str | Path, expect: int | None = 0) -> Any:
        return json.loads(self.run(*args, "--format", "json", expect=expect).stdout)

    def close(self) -> None:
        """Kills any command that is still running."""
        for process in self._started:
            with process:
                process.kill()
