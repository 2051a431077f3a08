"""Takes a job's rate and its start-up apart, from its times at two sizes."""

import time
from collections.abc import Callable
from dataclasses import dataclass


def times_of(action: Callable[[], object], runs: int = 3) -> list[float]:
    """Return the seconds of each run, shortest first."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)


@dataclass(frozen=True)
class Line:
    seconds_per_gb: float | None  # None where the sizes' times differ by little more than runs of one size do.
    start: float

    @staticmethod
    def through(small_gb: float, small: list[float], large_gb: float, large: list[float]) -> "Line":
        gain, noise = large[0] - small[0], max(small[1] - small[0], large[1] - large[0])
        if gain <= 3 * noise:
            return Line(None, small[0])
        slope = gain / (large_gb - small_gb)
        return Line(slope, max(0.0, small[0] - slope * small_gb))

    def __str__(self) -> str:
        rate = "lost in noise" if self.seconds_per_gb is None else f"{1 / self.seconds_per_gb:.3g}"
        return f"{rate} | {self.start:.3f}"
