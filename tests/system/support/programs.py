"""Finds, starts and stops the server programs that .ci/install installs."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

START_SECONDS = 300

# Ignores http_proxy, which would send loopback requests elsewhere.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def installed(relative: str) -> Path:
    path = Path(os.environ.get("APIHOG_TOOLS") or Path.home() / ".cache/apihog/tools").absolute() / relative
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run .ci/install, or set APIHOG_TOOLS")
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)


@contextmanager
def running(
    command: Sequence[str | Path], folder: Path, env: Mapping[str, str], ready: Callable[[], bool]
) -> Iterator[None]:
    """Runs a server in `folder` with `env` alone, and enters once `ready` is true. It may raise OSError till then."""
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env={"HOME": str(folder), **env}, stdout=output, stderr=subprocess.STDOUT
        )

    def started() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log.read_text()[-4000:]}")
        try:
            return ready()
        except OSError:
            return False

    try:
        wait_until(started, f"{command[0]} to start; see {log}", START_SECONDS)
        yield
    finally:
        # Its data is thrown away, so a clean shutdown would only cost time.
        process.kill()
        process.wait()
