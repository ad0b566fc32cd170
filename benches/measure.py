"""Time commands. Needs GNU time (Debian: `time`; Homebrew: `gnu-time`)."""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Command = Sequence[str | Path]


class InvalidRun(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: float


def output_of(command: Command, folder: Path) -> bytes:
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-2000:].strip()
        raise InvalidRun(f"`{' '.join(map(str, command))}` exited with {done.returncode}: {said}")
    return done.stdout


def timed(command: Command, folder: Path) -> tuple[Usage, bytes]:
    # A direct child would report this process's peak memory if that were higher than its own.
    report = folder / "usage.txt"
    launcher: Command = [shutil.which("gtime") or "time", "--format=%U %S %M", "--output", report]
    start = time.perf_counter()
    output = output_of([*launcher, *command], folder)
    wall = time.perf_counter() - start
    user, system, kibibytes = map(float, report.read_text().split())
    return Usage(wall, user + system, kibibytes * 1024 / 1e6), output


def typical(runs: Sequence[Usage]) -> Usage:
    return Usage(median(r.wall for r in runs), median(r.cpu for r in runs), median(r.megabytes for r in runs))


def interleaved(jobs: Mapping[str, Callable[[], Usage]], runs: int) -> dict[str, Usage]:
    """The medians of each job. They take turns, so that a machine's drift falls on all alike."""
    usages: dict[str, list[Usage]] = {name: [] for name in jobs}
    for run in range(runs):
        for name, job in jobs.items():
            usages[name].append(job())
            print(f"{name}: run {run + 1} of {runs}: {usages[name][-1].wall:.2f} s", file=sys.stderr)
    return {name: typical(each) for name, each in usages.items()}


def files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_under(path))


def warm(path: Path) -> None:
    """Read an input into the page cache, so that whoever goes first does not pay for the disk."""
    buffer = bytearray(1 << 20)
    for name in files_under(path):
        with open(name, "rb") as file:
            while file.readinto(buffer):
                pass
