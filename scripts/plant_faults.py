#!/usr/bin/env python3
"""Plant each classic CUDA fault in a copy of the product's kernels, and show that the kernel suite fails for it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Fault:
    name: str
    file: str
    sound: str
    broken: str


FAULTS = [
    Fault("nothing (the control)", "strips.cuh", "", ""),
    Fault("a missing barrier", "strips.cuh", "__syncthreads();  // The strip is complete.", ""),
    Fault(
        "a read past a tail",
        "strips.cuh",
        "i < size; i += block_threads) visit",
        "i <= size; i += block_threads) visit",
    ),
    Fault(
        "a misaligned wide load",
        "strips.cuh",
        "source.offset + source.bytes(first)",
        "source.offset + 2 + source.bytes(first)",
    ),
    Fault("too much shared memory", "histogram.cuh", "window_magnitudes = 5120", "window_magnitudes = 16384"),
    Fault("a pinned buffer reused before its event", "cuda_backend.cu", "memory_->pinned[1]", "memory_->pinned[0]"),
    Fault("a result read before its sync", "staging_slot.cuh", "batch_;\n    finished_.wait();", "batch_;"),
    Fault(
        "a missing memset", "staging_slot.cuh", "bins_.zero_async(std::size_t{tables_} * table_bins, queue_.get());", ""
    ),
]
HOST_FILES = {"cuda_backend.cu", "staging_slot.cuh"}
SUITE = "--gtest_filter=*self_test/cuda:*slots_in_flight*/cuda:*histogram_runs*/cuda"


def build_with(fault: Fault, build: Path, scratch: Path) -> Path:
    """Compile the one changed unit, and link it ahead of the library that has the sound one."""
    shutil.copytree(ROOT / "kernels/cuda", scratch / "kernels/cuda")
    path = scratch / "kernels/cuda" / fault.file
    if fault.sound not in path.read_text():
        raise SystemExit(f"{fault.name}: {fault.file} no longer has `{fault.sound}`")
    path.write_text(path.read_text().replace(fault.sound, fault.broken, 1))

    unit = "kernels/cuda/" + ("cuda_backend.cu" if fault.file in HOST_FILES else "tile_kernels.cu")
    entries = json.loads((build / "compile_commands.json").read_text())
    compiler, flags = next(
        e["command"] for e in entries if e["file"].endswith(unit) and "emulated" in e["command"]
    ).split(" ", 1)
    flags = re.sub(r" -o \S+", f" -o {scratch}/unit.o", flags).replace(str(ROOT / unit), str(scratch / unit))
    listing = subprocess.run(
        ["ninja", "-t", "commands", "gpudiff_tests"], cwd=build, capture_output=True, text=True, check=True
    )
    link = next(line for line in listing.stdout.splitlines() if " -o gpudiff_tests " in line)
    link = link.replace(" -o gpudiff_tests ", f" {scratch}/unit.o -o {scratch}/tests ")
    subprocess.run(f"{compiler} -I{scratch} {flags} && {link}", shell=True, cwd=build, check=True)
    return scratch / "tests"


def try_fault(fault: Fault, build: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(
            [build_with(fault, build, Path(scratch)), SUITE],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    symptom = re.search(
        r"CUDA emulation: .*|runtime error: .{40}|AddressSanitizer: [\w-]+|CUDA failed [^\"]*|FAILED  \] \S+",
        result.stdout + result.stderr,
    )
    print(
        f"{fault.name}: {'passes' if result.returncode == 0 else 'caught'} {symptom[0] if symptom else ''}", flush=True
    )
    return (result.returncode != 0) == bool(fault.sound)


def main() -> int:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda fault: try_fault(fault, Path(sys.argv[1]).resolve()), FAULTS))) else 1


if __name__ == "__main__":
    sys.exit(main())
