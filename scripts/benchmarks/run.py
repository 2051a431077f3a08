"""Measure gpudiff beside each job's floor and a torch version of it: whole processes, in alternation, in one run."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks import in_torch, live, packed, storage_orders
from benchmarks.distant import DistantServer
from benchmarks.jobs import JOBS, Field, Job, jobs_on_fine_tunes
from benchmarks.processes import BUILD, Contender, alternate, evict

Row = dict[str, str]


@dataclass(frozen=True)
class Settings:
    inputs: Path
    threads: int
    device: str
    repeats: int
    rival: str | None
    release: Path | None
    no_torch: bool

    def field(self, job: Job) -> Field:
        return Field(job, self.inputs, self.threads, self.device)

    def released(self, ours: Contender) -> Contender | None:
        """Return the older binary on the same job, unless it lacks that job."""
        if self.release is None:
            return None
        command, environment = [str(self.release), *ours.command[1:]], os.environ | ours.environment
        refused = subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=False).returncode == 2
        return None if refused else Contender(command, ours.environment)

    def race(self, field: Field, *contenders: Contender | None, cold: bool = False) -> None:
        def prepare() -> None:
            field.remove_output()
            if cold:
                evict(field.files)

        alternate([contender for contender in contenders if contender], self.repeats, prepare)
        field.remove_output()


def ratio(slower: Contender | None, faster: Contender | None) -> str:
    if slower is None or faster is None:
        return "-"
    times = slower.median / faster.median
    return f"{times:.2f}" if times < 10 else f"{times:.0f}"


def side_by_side(job: Job, settings: Settings, cold: bool) -> Iterator[Row]:
    field = settings.field(job)
    ours, floor = field.gpudiff(), field.floor()
    others = {} if settings.no_torch else {"torch": field.torch()}
    others |= {"Rival": field.rival(settings.rival)} if settings.rival else {}
    others |= {"Release": settings.released(ours)} if settings.release else {}
    settings.race(field, floor, ours, *others.values(), cold=cold)
    row = {"gpudiff, s": str(ours), "Floor, s": str(floor or "-"), "Over floor": ratio(ours, floor)}
    for name, other in others.items():
        row |= {f"{name}, s": str(other or "-"), f"{name} over gpudiff": ratio(other, ours)}
    peaks = (f"{contender.peak_mib:.0f}" if contender else "-" for contender in (ours, *others.values()))
    yield row | {f"Peak MiB: {', '.join(['gpudiff', *others])}": ", ".join(peaks)}


def by_threads(job: Job, settings: Settings) -> Iterator[Row]:
    if not job.scans or job.writes or settings.threads == 1:  # Waiting for the disk would count as serial work.
        return
    field = settings.field(job)
    one, all_threads, floor_of_one, floor = field.gpudiff(1), field.gpudiff(), field.floor(1), field.floor()
    settings.race(field, one, all_threads, floor_of_one, floor)
    yield {
        "1 thread, s": str(one),
        f"{settings.threads} threads, s": str(all_threads),
        "Speed-up": ratio(one, all_threads),
        "The floor's speed-up": ratio(floor_of_one, floor),
        "Serial, ms": f"{1000 * all_threads.serial_seconds(settings.threads):.0f}",
        "Serial share": f"{all_threads.serial_share(settings.threads):.1%}",
        "The floor's share": f"{floor.serial_share(settings.threads):.1%}" if floor else "-",
    }


def by_size(job: Job, settings: Settings) -> Iterator[Row]:
    if job.workload != "llm":
        return
    field = settings.field(job)
    small, large = settings.field(replace(job, workload="tenth")).gpudiff(), field.gpudiff()
    settings.race(field, small, large)
    yield {
        "A tenth, s": str(small),
        "Whole, s": str(large),
        "Growth": ratio(large, small),
        "Peak MiB: a tenth, whole": f"{small.peak_mib:.0f}, {large.peak_mib:.0f}",
    }


def by_packing(job: Job, settings: Settings) -> Iterator[Row]:
    if job != Job("diff", "llm"):
        return
    field = settings.field(job)
    folders = {form: packed.folder_of(form, field.files[0]) for form in packed.FORMS}
    for folder in 2 * list(folders.values()):  # Into the cache, as the field's own files are.
        field.gpudiff_against(folder).run()
    tuned = field.gpudiff()
    contenders = {"BF16 fine-tune": tuned} | {form: field.gpudiff_against(folder) for form, folder in folders.items()}
    settings.race(field, *contenders.values())
    for name, contender in contenders.items():
        yield {
            "Against": name,
            "gpudiff, s": str(contender),
            "Over the fine-tune": ratio(contender, tuned),
            "Peak MiB": f"{contender.peak_mib:.0f}",
        }


def by_distance(job: Job, settings: Settings) -> Iterator[Row]:
    if job != Job("diff", "llm"):
        return
    workloads = {"`rel_l2` 0.03": "near", "`rel_l2` 0.1": "far", "an unrelated model": "unrelated"}
    fields = {name: settings.field(replace(job, workload=workload)) for name, workload in workloads.items()}
    ours = {name: field.gpudiff() for name, field in fields.items()}
    released = {name: settings.released(contender) for name, contender in ours.items()}
    alternate([one for one in (*ours.values(), *released.values()) if one], settings.repeats, lambda: None)
    for name, contender in ours.items():
        yield {
            "Against": name,
            "gpudiff, s": str(contender),
            "Over the nearest": ratio(contender, next(iter(ours.values()))),
            "The release over gpudiff": ratio(released[name], contender),
        }


def by_sharing(job: Job, settings: Settings) -> Iterator[Row]:
    if job.workload != "run":
        return
    base, *tunes = files = settings.field(job).files[:5]
    distinct = sum(path.stat().st_size for path in files)
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "jobs.json")
        manifest.write_text(json.dumps(jobs_on_fine_tunes(base, tunes)))
        options = ["--threads", str(settings.threads), "--device", settings.device, "--quiet"]
        ours = Contender([str(BUILD / "gpudiff"), "--manifest", str(manifest), *options])
        contenders = {name: one for name, one in (("gpudiff", ours), ("the release", settings.released(ours))) if one}
        alternate(list(contenders.values()), settings.repeats, lambda: None)
        for name, contender in contenders.items():
            summary = json.loads(subprocess.check_output([*contender.command, "--json"]))
            yield {
                "Job": f"manifest, {name}",
                "Seconds": str(contender),
                "Over gpudiff": ratio(contender, ours),
                "Read over distinct bytes": f"{summary['bytes_read'] / distinct:.2f}",
                "Peak MiB": f"{contender.peak_mib:.0f}",
            }


def by_network(job: Job, settings: Settings) -> Iterator[Row]:
    if job != Job("diff", "llm"):
        return
    field = settings.field(job)
    with DistantServer(field.files) as server, tempfile.TemporaryDirectory(dir=settings.inputs) as name:
        folder, urls = Path(name), dict(zip(field.paths, server.urls, strict=True))
        ours = Contender([urls.get(word, word) for word in field.gpudiff().command], {"no_proxy": "*"})
        released = settings.released(ours)
        downloads = {
            "in parts of 8 MiB": server.download(8 << 20, folder),
            "in 16 parts": server.download(None, folder),
            "in 16 parts that are thrown away": server.download(None, None),
        }

        def remove_downloads() -> None:
            for path in folder.iterdir():
                path.unlink()

        alternate([one for one in (ours, released, *downloads.values()) if one], settings.repeats, remove_downloads)
    for how, download in downloads.items():
        yield {
            "gpudiff, s": str(ours),
            "Peak MiB": f"{ours.peak_mib:.0f}",
            "A download": how,
            "Its s": str(download),
            "gpudiff over it": ratio(ours, download),
            "The release over gpudiff": ratio(released, ours),
        }


def by_storage_order(job: Job, settings: Settings) -> Iterator[Row]:
    if job.arguments != "fingerprint":
        return
    options = ["--threads", str(settings.threads), "--device", settings.device]
    for name, paths in storage_orders.pairs_in(settings.inputs).items():
        easy, hard = (Contender([str(BUILD / "gpudiff"), "fingerprint", str(path), *options]) for path in paths)
        alternate([easy, hard], settings.repeats, lambda: None)
        usual, crosswise = easy.cpu_median, hard.cpu_median
        yield {
            "Job": f"fingerprint, {name}",
            "In order, CPU s": f"{usual:.2f}",
            "Across, CPU s": f"{crosswise:.2f}",
            "Ratio": f"{crosswise / usual:.1f}",
            "Peak MiB": f"{hard.peak_mib:.0f}",
        }


def by_product(job: Job, settings: Settings) -> Iterator[Row]:
    if "--rank" not in job.arguments:
        return
    report = partial(subprocess.check_output, [BUILD / "gpudiff", "doctor", "--rates", "--json"])
    turns = [
        (json.loads(report())["backends"][0]["kernels"][-1]["gflop_per_s"], in_torch.matmul_rate()) for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    yield {
        "Job": "FP32 product, one core",
        "GFLOP/s": f"{ours:.0f}",
        "torch": f"{theirs:.0f}",
        "Share": f"{ours / theirs:.0%}",
    }


def by_cpu_time(job: Job, settings: Settings) -> Iterator[Row]:
    """Against the older binary, and `lineage`, which that lacks, against `stats`."""
    if settings.release is None and job.arguments != "lineage":
        return
    field = settings.field(job)
    ours = field.gpudiff()
    is_lineage = job.arguments == "lineage"
    other = settings.field(replace(job, arguments="stats")).gpudiff() if is_lineage else settings.released(ours)
    if other is None:
        return
    settings.race(field, ours, other)
    yield {
        "CPU s": f"{ours.cpu_median:.3f}",
        "Peak MiB": f"{ours.peak_mib:.0f}",
        "Against": "`stats`" if is_lineage else "the release",
        "Its CPU s": f"{other.cpu_median:.3f}",
        "It over gpudiff": f"{other.cpu_median / ours.cpu_median:.2f}",
    }


def in_memory(job: Job, settings: Settings) -> Iterator[Row]:
    if job == Job("diff", "llm"):
        yield live.measure(settings.field(job).files, settings.threads, settings.repeats)


def cpu_targets() -> list[str]:
    """Return this processor's, best first."""
    backends = json.loads(subprocess.check_output([BUILD / "gpudiff", "doctor", "--json"]))["backends"]
    return [backend["description"] for backend in backends if backend["device"] == "cpu"]


def by_target(job: Job, settings: Settings) -> Iterator[Row]:
    if not job.scans or job.writes or settings.device != "cpu":
        return
    field = settings.field(job)
    contenders = {target: field.gpudiff(cpu_target=target) for target in cpu_targets()}
    settings.race(field, *contenders.values())
    best, *others = contenders
    yield {f"{best}, s": str(contenders[best])} | {
        f"{target} over {best}": ratio(contenders[target], contenders[best]) for target in others
    }


TABLES: dict[str, Callable[[Job, Settings], Iterator[Row]]] = {
    "warm": partial(side_by_side, cold=False),
    "cold": partial(side_by_side, cold=True),
    "cpu": by_cpu_time,
    "live": in_memory,
    "threads": by_threads,
    "size": by_size,
    "targets": by_target,
    "packed": by_packing,
    "distance": by_distance,
    "shared": by_sharing,
    "remote": by_network,
    "product": by_product,
    "orders": by_storage_order,
}


def print_table(name: str, jobs: list[Job], settings: Settings) -> None:
    rows = ({"Job": job.name} | row for job in jobs for row in TABLES[name](job, settings))
    for i, row in enumerate(rows):
        if i == 0:
            print(f"\n## {name}\n\n| {' | '.join(row)} |\n{'| --- ' * len(row)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose name has all of these")
    parser.add_argument("--table", action="append", choices=TABLES, help="repeatable; all of them by default")
    parser.add_argument("--inputs", type=Path, default=BUILD / "benchmark", help="where the inputs are, or are made")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=9, help="torch and a rival run three times at most")
    parser.add_argument("--rival", metavar="COMMAND", help="also time this, with {0} and {1} for the job's files")
    parser.add_argument("--release", type=Path, metavar="BINARY", help="also time this older gpudiff")
    parser.add_argument("--no-torch", action="store_true", help="leave out torch, which takes most of the time")
    options = vars(parser.parse_args())
    words, tables = options.pop("words"), options.pop("table")
    jobs = [job for job in JOBS if all(word in job.name for word in words)]
    if not jobs:
        parser.error(f"no job has all of these words; the jobs are: {'; '.join(job.name for job in JOBS)}")
    for name in tables or TABLES:
        print_table(name, jobs, Settings(**options))


if __name__ == "__main__":
    main()
