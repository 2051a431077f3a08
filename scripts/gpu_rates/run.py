"""Print each job's rate and start-up on CUDA and on the CPU, and the rates for `--device auto`. Needs only torch."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpu_rates import inputs
from gpu_rates.timing import Line, times_of
from gpu_rates.twins import differences

BASE, TUNE = "run/step-0.safetensors", "run/step-1.safetensors"


@dataclass(frozen=True)
class Job:
    arguments: str
    reads: str  # A pattern for its distinct inputs.

    def gigabytes(self, folder: Path) -> float:
        return sum(path.stat().st_size for path in folder.glob(self.reads)) / 1e9


JOBS = {
    "diff, BF16": Job(f"diff {BASE} {TUNE}", "run/step-[01].*"),
    "diff, F32": Job("diff f32-0.safetensors f32-1.safetensors", "f32-*"),
    "stats, BF16": Job(f"stats {BASE} {TUNE}", "run/step-[01].*"),
    "stats, F32": Job("stats f32-0.safetensors", "f32-0.*"),
    "stats, Q4_K": Job("stats q4_k.gguf", "q4_k.*"),
    "fingerprint, BF16": Job(f"fingerprint {BASE} {TUNE}", "run/step-[01].*"),
    "delta, BF16": Job(f"delta {BASE} {TUNE} --dtype bf16 --dry-run", "run/step-[01].*"),
    "audit, BF16": Job("audit run", "run/*"),
    "shared manifest": Job("--manifest jobs.json --out reports", "run/*"),
}


class Bench:
    def __init__(self, binary: Path, small: Path, large: Path) -> None:
        self.binary, self.small, self.large = binary, small, large
        self.last_report: Any = None

    def run(self, arguments: str, folder: Path) -> None:
        command = [str(self.binary), *arguments.split(), "--json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if done.returncode not in (0, 1):
            raise RuntimeError(f"gpudiff {arguments}: exit status {done.returncode}: {done.stderr.decode()}")
        self.last_report = json.loads(done.stdout)
        if "--manifest" in arguments:
            reports = (folder / "reports" / job["report"] for job in self.last_report["jobs"])
            self.last_report = [json.loads(path.read_bytes()) for path in reports]

    def line(self, job: Job, options: str) -> Line:
        small, large = (
            times_of(partial(self.run, f"{job.arguments} {options}", at)) for at in (self.small, self.large)
        )
        return Line.through(job.gigabytes(self.small), small, job.gigabytes(self.large), large)


def bus_rate(size: int, device: str) -> float:
    buffer = torch.empty(min(size, 1 << 28), dtype=torch.uint8, pin_memory=device == "cuda")
    return float(buffer.numel() / times_of(lambda: buffer.to(device, copy=True)[-1].item())[0] / 1e9)


def read_rate(path: Path) -> float:
    buffer = bytearray(1 << 18)

    def read() -> None:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    return path.stat().st_size / times_of(read)[0] / 1e9


def time_extraction(bench: Bench, device: str) -> None:
    """torch has the differences on the device already, and gpudiff reads them and starts the card."""
    count = (bench.small / BASE).stat().st_size // 2 // inputs.TENSORS // 256 * 256
    pairs = zip(inputs.weights(count, 0, device), inputs.weights(count, 1, device), strict=True)
    changes = [(b.bfloat16().float() - a.bfloat16().float()).view(-1, 256) for a, b in pairs]
    seconds = {
        "torch.svd_lowrank": times_of(lambda: [torch.svd_lowrank(x, q=64, niter=3)[1][0].item() for x in changes])[0]
    }
    for name in ("cuda", "cpu"):
        job = f"delta {BASE} {TUNE} --rank 32 --dry-run --device {name}"
        seconds[f"gpudiff on {name}"] = times_of(partial(bench.run, job, bench.small), 2 if device == "cuda" else 1)[0]
    print("Extracting rank 32:", "; ".join(f"{name} {time:.3f} s" for name, time in seconds.items()), flush=True)


def rates_of_one_core(bench: Bench) -> dict[str, float]:
    """Hashing and decoding are what is left of a job's time without its reads and kernels."""
    bench.run("doctor --rates", bench.small)
    rates = {
        kernel["kernel"]: kernel["gb_per_s"] or kernel["gflop_per_s"]
        for kernel in bench.last_report["backends"][0]["kernels"]
    }
    rates["gpu_product"] = bench.last_report["backends"][-1]["kernels"][-1]["gflop_per_s"]
    rates["read"] = read_rate(bench.large / BASE)
    on_one_core = "--device cpu --threads 1"
    if hashing := bench.line(Job(f"delta {BASE} {BASE} --exact --dry-run", BASE), on_one_core).seconds_per_gb:
        rates["hash"] = 1 / (hashing / 2 - 1 / rates["read"])
    if comparing := bench.line(Job(f"diff q4_k.gguf {BASE}", BASE), on_one_core).seconds_per_gb:
        stored = 1 + inputs.Q4_K_BYTES / inputs.Q4_K_VALUES / 2
        rates["decode"] = 1 / (comparing - stored / rates["read"] - 2 / rates["pair_sums"])
    return {name: rate for name, rate in rates.items() if rate > 0}


def rates_of_card(lines: dict[str, Line], bus: float) -> dict[str, float]:
    rates = {"bus": bus, "start": statistics.median(line.start for line in lines.values())}
    if shared := lines["shared manifest"].seconds_per_gb:
        # A lower bound. Each fine-tune is three operands: two of its diff, and one of a histogram.
        rates["gpu_kernel"] = 3 * inputs.TUNES / (inputs.TUNES + 1) / shared
    return rates


def main() -> int:
    binary, device, size = Path(sys.argv[1]).resolve(), sys.argv[2], int(sys.argv[3]) << 20
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(binary, Path(folder, "small"), Path(folder, "large"))
        inputs.write_all(bench.small, size // 16, device)
        inputs.write_all(bench.large, size, device)
        print("| Job | CUDA, GB/s | Its start, s | CPU, GB/s | Its start, s | Reports |\n" + "| --- " * 6 + "|")
        on_cuda: dict[str, Line] = {}
        wrong: list[str] = []
        for name, job in JOBS.items():
            on_cpu, expected = bench.line(job, "--device cpu"), bench.last_report
            on_cuda[name] = bench.line(job, "--device cuda")
            found = list(differences(bench.last_report, expected, name))
            wrong += found[:5]
            print(f"| {name} | {on_cuda[name]} | {on_cpu} | {'DIFFER' if found else 'agree'} |", flush=True)
        time_extraction(bench, device)
        rates = rates_of_one_core(bench) | rates_of_card(on_cuda, bus_rate(size, device))
    print("GPUDIFF_RATES=" + ",".join(f"{name}={rate:.3g}" for name, rate in rates.items()), *wrong, sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
