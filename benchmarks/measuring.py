"""Time calls and whole processes, and print tables for the docs."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpusim.launch.launch import Launch

Result = TypeVar("Result")


class Cost(NamedTuple):
    """On a busy machine, CPU time is the one to trust."""

    cpu_s: float
    wall_s: float
    peak_mb: float | None = None  # of a whole process

    def __str__(self) -> str:
        digits = 3 if self.wall_s < 0.1 else 2
        return f"{self.wall_s:.{digits}f} ({self.cpu_s:.{digits}f})"


SECONDS = "wall (CPU) s"
"""The heading of a column of costs."""


def call(function: Callable[[], Result]) -> tuple[Result, Cost]:
    """A function's result, and what it cost."""
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    result = function()
    return result, Cost(time.process_time() - cpu_s, time.perf_counter() - wall_s)


def command(*words: object, environment: Mapping[str, str] | None = None) -> Cost:
    """What a ``gpusim`` command costs, as a process of its own. It needs Linux."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "gpusim", *map(str, words)],
        stdout=subprocess.DEVNULL,
        env={**os.environ, **(environment or {})},
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(cpu_s, time.perf_counter() - start, usage.ru_maxrss / 1024)


def launch_options(launch: Launch, n: int) -> list[str]:
    """A launch at one size, as it is given on the command line."""
    at = launch.resolved(n=n)
    args = (f"--arg={key}={value}" for key, value in at.args.items())
    return [f"--grid={at.grid}", f"--block={at.block}", *args]


def heading(*columns: str) -> None:
    """Start a Markdown table whose first column is text and whose others are numbers."""
    print()
    row(*columns)
    print("|---|" + "--:|" * (len(columns) - 1))


def row(*cells: object) -> None:
    """Print a row as soon as it is known."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def hardware() -> str:
    """The machine on which the figures are taken."""
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{next(iter(model), platform.machine())}, Python {platform.python_version()}"


def best(costs: Iterable[Cost]) -> Cost:
    """The quickest of some repeats."""
    return min(costs, key=lambda cost: cost.wall_s)
