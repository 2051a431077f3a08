"""Measure gpudiff beside the floor of each job: in one run, in alternation, as whole processes."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import BUILD
from benchmarks.measure import Timings, evict


@dataclass(frozen=True)
class Job:
    arguments: str
    workload: str
    files: tuple[int, ...] = ()  # Positions among the workload's files; all of them if empty.
    writes: bool = False

    @property
    def name(self) -> str:
        return f"{self.arguments}, {self.workload}"


JOBS = [
    Job("diff", "llm"),
    Job("diff", "f32"),
    Job("diff", "many"),
    Job("stats", "llm"),
    Job("stats", "f32"),
    Job("stats", "gguf"),
    Job("stats", "many"),
    Job("fingerprint", "llm"),
    Job("delta --dtype bf16", "llm", writes=True),
    Job("delta --exact", "tune", (0, 1), writes=True),
    Job("apply", "tune", (0, 2), writes=True),
]


def measure(job: Job, options: argparse.Namespace) -> str:
    files = inputs.files_of(job.workload, options.inputs)
    files = [files[position] for position in job.files] or files
    output = options.inputs / "output.safetensors"
    command = [str(BUILD / "gpudiff"), *job.arguments.split(), *map(str, files), "--json", "--quiet"]
    command += ["--threads", str(options.threads), "--device", options.device]
    command += ["-o", str(output)] if job.writes else []
    Timings().run(command)  # Fills the cache, and gives the output's size.
    size = output.stat().st_size if job.writes else 0
    floor_command = [str(BUILD / "gpudiff_floor"), str(options.threads), str(output), str(size), *map(str, files)]

    ours, floor = Timings(), Timings()
    for _ in range(options.repeats):
        for timings, contender in ((floor, floor_command), (ours, command)):
            output.unlink(missing_ok=True)
            if options.cold:
                evict(files)
            timings.run(contender)
    output.unlink(missing_ok=True)
    return f"| {job.name} | {ours} | {floor} | {ours.median / floor.median:.2f} | {ours.peak_mib:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name has all of these")
    parser.add_argument("--inputs", type=Path, default=BUILD / "benchmark", help="where the inputs are, or are made")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--cold", action="store_true", help="drop the inputs from the page cache before each run")
    options = parser.parse_args()
    print("| Job | gpudiff, s: median (range) | Floor, s | Ratio | Peak MiB |\n| --- | --- | --- | --- | --- |")
    for job in JOBS:
        if all(word in job.name for word in options.words):
            print(measure(job, options), flush=True)


if __name__ == "__main__":
    main()
