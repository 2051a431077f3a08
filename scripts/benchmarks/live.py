"""`diff` of two models that are in this process's memory, beside a torch loop that gives the same figures."""

import os
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import gpudiff
import torch
from safetensors.torch import load_file

from benchmarks import in_torch
from benchmarks.processes import BUILD


def memory_mib(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def seconds_of(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def measure(files: Sequence[Path], threads: int, repeats: int) -> dict[str, str]:
    os.environ["GPUDIFF_BINARY"] = str(BUILD / "gpudiff")
    torch.set_num_threads(threads)
    a, b = ({name: x.clone() for name, x in load_file(path).items()} for path in files)
    jobs: list[Callable[[], object]] = [
        lambda: gpudiff.diff(a, b, threads=threads),
        lambda: [in_torch.difference(x.view(-1), b[name].view(-1)) for name, x in a.items()],
    ]
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak anew.
    before = memory_mib("VmRSS")
    jobs[0]()
    added = memory_mib("VmHWM") - before
    ours, theirs = map(
        statistics.median, zip(*([seconds_of(job) for job in jobs] for _ in range(repeats)), strict=True)
    )
    return {
        "gpudiff, s": f"{ours:.3f}",
        "torch, s": f"{theirs:.3f}",
        "torch over gpudiff": f"{theirs / ours:.1f}",
        "Added MiB": f"{added:.0f}",
    }
