#!/usr/bin/env python3
"""Record what a release writes: record.py CHECKOUT, where CHECKOUT is its source tree with build/gpudiff in it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import record_folders
import record_inputs

HERE = Path(__file__).resolve().parent
# Saved state holds absolute paths. released.hpp moves them from here to a test's folder.
WORK = Path("/tmp/gpudiff-compat")


def run(binary: Path, arguments: str, folder: Path = WORK, status: int | None = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([binary, *arguments.split()], cwd=folder, capture_output=True, text=True, check=False)
    if status not in (None, done.returncode):
        sys.exit(f"gpudiff {arguments}: exit status {done.returncode}\n{done.stderr}")
    return done


def record_options(binary: Path, target: Path) -> None:
    commands = ["", *re.findall(r"^  gpudiff ([a-z]+)", run(binary, "--help").stdout, re.MULTILINE)]
    flag = re.compile(r"^  (?:(-\w), |    )(--[\w-]+) (\S*)", re.MULTILINE)
    lines = []
    for command in commands:
        found = flag.findall(run(binary, f"{command} --help").stdout)
        takes_value = {name: bool(value) for letter, long, value in found for name in (letter, long) if name}
        lines.append(json.dumps({"command": command, "takes_value": takes_value}) + "\n")
    (target / "options.jsonl").write_text("".join(lines))


def record_commands(binary: Path, target: Path) -> None:
    (target / "outputs").mkdir()
    commands = [line for line in (HERE / "commands.txt").read_text().splitlines() if not line.startswith("#")]
    lines = []
    for number, arguments in enumerate(commands):
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(target / "inputs", Path(scratch, "inputs"))
            done = run(binary, f"{arguments} --json", folder, status=None)
            report = json.loads(done.stdout or "null")
            entry = {"arguments": arguments, "status": done.returncode, "report": report}
            if report and "output" in report and (folder / report["output"]).exists():
                is_folder = report["output"].endswith("/")
                entry["written"] = f"outputs/{number}-{report['op']}{'/' if is_folder else '.safetensors'}"
                (shutil.copytree if is_folder else shutil.copy)(folder / report["output"], target / entry["written"])
        lines.append(json.dumps(entry) + "\n")
    (target / "reports.jsonl").write_text("".join(lines))


def record_python(checkout: Path, target: Path) -> None:
    variables = os.environ | {"PYTHONPATH": str(checkout / "python"), "GPUDIFF_BINARY": str(checkout / "build/gpudiff")}
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(target / "inputs", Path(scratch, "inputs"))
        printed = subprocess.check_output([sys.executable, HERE / "python_calls.py"], cwd=folder, env=variables)
    (target / "python.json").write_bytes(printed)


def record_state(binary: Path, target: Path) -> None:
    """Leave what a user has on the day of an upgrade, and what the release itself would have done next."""
    state = WORK / "state"
    run(binary, "stats base state/stats.xlsx")
    run(binary, "--manifest jobs.json --out state/finished", status=1)
    run(binary, "--manifest jobs.json --out state/sharded --run-id night --shard 1/2")
    run(binary, "--manifest halve.json")
    shutil.copytree(WORK / "halves", target / "inputs/halves", dirs_exist_ok=True)

    # A reset layer is accepted, and then that checkpoint and those before it are deleted.
    run(binary, "audit trainer --resume --out state/accepted --accept checkpoint-40", status=1)
    for step in (10, 20, 30, 40):
        shutil.rmtree(WORK / f"trainer/checkpoint-{step}")

    # Steps 1 to 5 are audited, 1 to 4 are deleted, and then 6 repeats 2.
    later = sorted((WORK / "rotating").iterdir())[5:]
    for path in later:
        path.rename(WORK / path.name)
    run(binary, "audit rotating --resume --out state/audited", status=1)
    for path in sorted((WORK / "rotating").iterdir())[:4]:
        path.unlink()
        (target / "inputs/rotating" / path.name).unlink()
    for path in later:
        (WORK / path.name).rename(path)
    shutil.copytree(state, target / "state")

    # Git keeps neither times nor inodes.
    files = sorted(path for path in WORK.rglob("*") if path.is_file())
    stamps = {str(p.relative_to(WORK)): f"{p.stat().st_size} {p.stat().st_mtime_ns} {p.stat().st_ino}" for p in files}
    (target / "stamps.json").write_text(json.dumps(stamps, indent=1) + "\n")

    done = run(binary, "audit trainer --resume --out state/accepted --json", status=1)
    (target / "accepted_audit.json").write_text(json.dumps(json.loads(done.stdout)) + "\n")
    done = run(binary, "audit rotating --resume --out state/audited --json --report page.html", status=1)
    charts = json.JSONDecoder().raw_decode((WORK / "page.html").read_text().split('application/json">\n')[1])[0]
    resumed = {"report": json.loads(done.stdout), "charts": charts["charts"]}
    (target / "resumed_audit.json").write_text(json.dumps(resumed) + "\n")


def main() -> None:
    checkout = Path(sys.argv[1]).resolve()
    binary = checkout / "build/gpudiff"
    target = HERE / run(binary, "--version", HERE).stdout.split()[1]
    WORK.mkdir()
    try:
        target.mkdir()  # A release is recorded once.
        record_inputs.write_all(WORK, checkout)
        record_folders.write_all(WORK, checkout)
        run(binary, "delta base tuned -o plain.safetensors")
        run(binary, "delta base tuned --exact -o exact.safetensors")
        run(binary, "delta wide wider --exact -o wide-exact.safetensors")
        run(binary, "delta llama chat --exact -o exact-folder.safetensors")
        run(binary, "apply llama lora -o baked.safetensors")
        run(binary, "cast llama --dtype bf16 -o release/")
        run(binary, "merge chat code --base llama --method dare_ties --density 0.6 --seed 3 -o merged.safetensors")
        shutil.copytree(WORK, target / "inputs")
        shutil.copytree(checkout / "examples/library", target / "library")
        record_options(binary, target)
        record_commands(binary, target)
        record_python(checkout, target)
        record_state(binary, target)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
