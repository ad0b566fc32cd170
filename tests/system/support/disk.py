"""A disk that is too small."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .runner import Apihog


@contextmanager
def small_disk(apihog: Apihog, folder: Path, kilobytes: int) -> Iterator[Callable[[], object]]:
    """Writes to `folder` fail past `kilobytes`, until the function that this yields makes room.

    It is a tmpfs where one can be mounted, which takes root. Otherwise it is a limit on the size of each file.
    """
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", str(folder)]
    if os.geteuid() == 0 and subprocess.run(mount, check=False).returncode == 0:
        try:
            yield lambda: subprocess.run(["mount", "-o", "remount,size=64m", str(folder)], check=True)
        finally:
            subprocess.run(["umount", "--lazy", str(folder)], check=True)
        return

    unlimited = apihog.command

    def lift() -> None:
        apihog.command = unlimited

    # With SIGXFSZ ignored, the write fails as on a full disk. The limit is in blocks of 512 bytes.
    apihog.command = ["sh", "-c", f'trap "" XFSZ; ulimit -f {kilobytes * 2}; exec "$@"', "sh", *unlimited]
    try:
        yield lift
    finally:
        lift()
