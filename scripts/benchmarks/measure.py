"""Times whole processes."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Timings:
    seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        return f"{self.median:.3f} ({min(self.seconds):.3f}-{max(self.seconds):.3f})"

    def run(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        # GNU time is the parent, because a child of this process would inherit its peak memory.
        with tempfile.NamedTemporaryFile("r") as usage:
            start = time.perf_counter()
            subprocess.run(
                ["time", "--format=%M", f"--output={usage.name}", *command],
                stdout=subprocess.DEVNULL,
                env=os.environ | (environment or {}),
                check=True,
            )
            self.seconds.append(time.perf_counter() - start)
            self.peak_mib = max(self.peak_mib, int(usage.read()) / 1024)


def evict(paths: list[Path]) -> None:
    """Drop files from the page cache."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
