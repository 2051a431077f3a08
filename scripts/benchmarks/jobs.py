"""The benchmark's jobs, and the commands that do each."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import in_torch, inputs
from benchmarks.processes import BUILD, Contender


@dataclass(frozen=True)
class Job:
    arguments: str
    workload: str
    files: tuple[int, ...] = ()  # Positions among the workload's files; all of them if empty.
    writes: bool = False
    scans: bool = True

    @property
    def name(self) -> str:
        return f"{self.arguments}, {self.workload}"


JOBS = [
    Job("diff", "llm"),
    Job("diff", "f32"),
    Job("diff", "copies"),
    Job("diff", "many"),
    Job("diff --inside", "llm"),
    Job("diff --inside", "f32"),
    Job("diff --structure-only", "sd", scans=False),
    Job("stats", "llm"),
    Job("stats", "f32"),
    Job("stats", "gguf"),
    Job("stats", "q8_0"),
    Job("stats", "q4_k"),
    Job("stats", "many"),
    Job("fingerprint", "sd", (0,)),
    Job("audit", "run"),
    Job("lineage", "llm"),
    Job("lineage", "registry"),
    Job("delta --dtype bf16", "llm", writes=True),
    Job("delta --exact", "tune", (0, 1), writes=True),
    Job("apply", "tune", (0, 2), writes=True),
    Job("apply", "lora", writes=True),
    Job("delta --rank 32", "small", writes=True),
    Job("merge", "three", writes=True),
    Job("merge --method ties --density 0.5 --base", "three", writes=True),
    Job("merge --method dare_ties --density 0.5 --base", "three", writes=True),
    Job("merge --method ties --density 0.5 --base", "twenty", writes=True),
]


def jobs_on_fine_tunes(base: Path, tunes: list[Path]) -> list[dict[str, object]]:
    """Return a manifest with `diff`, `stats` and `fingerprint` of each fine-tune."""
    return [
        {"op": op, "inputs": [str(path.resolve()) for path in ([base, tune] if op == "diff" else [tune])]}
        for tune in tunes
        for op in ("diff", "stats", "fingerprint")
    ]


class Field:
    """The contenders for one job. Making it makes the job's inputs and reads them into the cache."""

    def __init__(self, job: Job, folder: Path, threads: int, device: str) -> None:
        self.job, self.threads, self.device = job, threads, device
        files = inputs.files_of(job.workload, folder)
        self.files = [files[position] for position in job.files] or files
        self.paths = [str(path) for path in self.files]
        self.output = folder / "output.safetensors"
        for _ in range(2):  # The kernel does extra work on a page's second use too.
            self.gpudiff().run()
        self.output_bytes = self.output.stat().st_size if job.writes else 0

    def remove_output(self) -> None:
        self.output.unlink(missing_ok=True)

    def gpudiff(self, threads: int | None = None, cpu_target: str | None = None) -> Contender:
        command = [str(BUILD / "gpudiff"), *self.job.arguments.split(), *self.paths, "--json", "--quiet"]
        command += ["--threads", str(threads or self.threads), "--device", self.device]
        command += ["-o", str(self.output)] if self.job.writes else []
        return Contender(command, {"GPUDIFF_CPU_TARGET": cpu_target} if cpu_target else {})

    def gpudiff_against(self, other: Path) -> Contender:
        """With `other` in place of the job's last file."""
        return Contender([str(other) if word == self.paths[-1] else word for word in self.gpudiff().command])

    def floor(self, threads: int | None = None) -> Contender | None:
        settings = [str(threads or self.threads), str(self.output), str(self.output_bytes)]
        return Contender([str(BUILD / "gpudiff_floor"), *settings, *self.paths]) if self.job.scans else None

    def torch(self) -> Contender | None:
        if self.job.arguments not in in_torch.JOBS:
            return None
        command = [sys.executable, in_torch.__file__, self.job.arguments, str(self.threads), *self.paths]
        command += [str(self.output)] if self.job.writes else []
        # By default glibc returns each large temporary to the kernel, and page faults take most of torch's time.
        keep_memory = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
        return Contender(command, keep_memory, slow=True, times_itself=True)

    def rival(self, pattern: str) -> Contender:
        """In `pattern`, {0}, {1} and so on stand for the job's files."""
        return Contender([word.format(*self.paths) for word in shlex.split(pattern)], slow=True)
