"""Times whole processes, in alternation."""

import os
import random
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Contender:
    """A command, and what its runs took."""

    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    slow: bool = False  # It takes part in the first three rounds only.
    times_itself: bool = False  # It prints its seconds, which leave out its start.

    seconds: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def cpu_median(self) -> float:
        return statistics.median(self.cpu_seconds)

    def __str__(self) -> str:
        decimals = 3 if self.median < 1 else 2 if self.median < 10 else 1
        return f"{self.median:.{decimals}f} ({min(self.seconds):.{decimals}f}-{max(self.seconds):.{decimals}f})"

    def run(self) -> None:
        # GNU time is the parent, because a child of this process would inherit its peak memory.
        with tempfile.NamedTemporaryFile("r") as usage:
            cpu_before, start = children_cpu_seconds(), time.perf_counter()
            done = subprocess.run(
                ["time", "--format=%M", f"--output={usage.name}", *self.command],
                stdout=subprocess.PIPE if self.times_itself else subprocess.DEVNULL,
                env=os.environ | self.environment,
                check=True,
            )
            self.seconds.append(float(done.stdout) if self.times_itself else time.perf_counter() - start)
            self.cpu_seconds.append(children_cpu_seconds() - cpu_before)
            self.peak_mib = max(self.peak_mib, int(usage.read()) / 1024)

    def serial_seconds(self, threads: int) -> float:
        """Return the time in which one thread worked while the others idled, whatever they waited for.

        With serial work s and parallel work p, the wall time is s + p / threads and the CPU time s + p.
        """
        runs = zip(self.seconds, self.cpu_seconds, strict=True)
        return statistics.median((threads * wall - cpu) / (threads - 1) for wall, cpu in runs)

    def serial_share(self, threads: int) -> float:
        return self.serial_seconds(threads) / self.cpu_median


def alternate(contenders: Sequence[Contender], rounds: int, before_each: Callable[[], None]) -> None:
    """Run each in turn, so that a slow minute of the machine costs them all alike."""
    # A fixed order would favour some. A virtual disk serves a file faster the more often it has just been read, and a
    # hypervisor takes back free memory every few seconds, which can fall on the same contender in each round.
    order = random.Random(0)
    for finished in range(rounds):
        for contender in order.sample(contenders, len(contenders)):
            if finished < 3 or not contender.slow:
                before_each()
                contender.run()


def evict(paths: Sequence[Path]) -> None:
    """Drop files from the page cache."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
