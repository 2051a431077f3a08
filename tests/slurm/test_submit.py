import json
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = ROOT / "build/gpudiff"


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    folder = tmp_path / "it's 100% $HOME `x`"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("out"))
    monkeypatch.chdir(folder)


def gpudiff(*arguments, sbatch=()):
    result = subprocess.run(
        [BINARY, *arguments, "--manifest", "jobs.json", "--json", "--", *sbatch],
        capture_output=True,
        timeout=180,
        check=False,
    )
    return result.returncode, json.loads(result.stdout)


def results(status, summary):
    """Return all that a run gave, and clear it away."""
    files = {
        path: path.read_bytes()
        for path in Path("out").rglob("*.*")
        if path.is_file() and path.parts[1] not in {".gpudiff", "logs", "summary.json", "index.html"}
    }
    shutil.rmtree("out")
    return status, [(job["id"], job["status"], job["error"]) for job in summary["jobs"]], files


def squeue():
    return subprocess.run(
        ["squeue", "--noheader", "--array", "--format=%i"], capture_output=True, text=True, check=True
    ).stdout.split()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("damaged", [False, True])
def test_submit_gives_what_a_local_run_gives(damaged):
    if damaged:
        Path("tuned/chat.safetensors").write_bytes(Path("tuned/chat.safetensors").read_bytes()[:-9])
    local = results(*gpudiff())
    assert local[0] == (2 if damaged else 1)
    submitted = gpudiff("submit", "--shards", "3", "--wait")
    assert len(list(Path("out/logs").iterdir())) == 4
    assert results(*submitted) == local


def test_a_cancelled_task_is_missing_until_it_is_resumed():
    size = 2**34  # A sparse file, which keeps its task busy for some seconds.
    header = json.dumps({"w": {"dtype": "F32", "shape": [size // 4], "data_offsets": [0, size]}}).encode()
    with Path("slow").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + size)
    manifest = json.loads(Path("jobs.json").read_text())
    manifest["jobs"].append({"id": "slow", "op": "diff", "inputs": ["slow", "slow"], "device": "cpu"})
    Path("jobs.json").write_text(json.dumps(manifest))

    _, submitted = gpudiff("submit", "--shards", "3")
    wait_for(Path(f"out/logs/{submitted['run_id']}-0.log").exists)
    subprocess.run(["scancel", f"{submitted['array_job']}_0"], check=True)
    wait_for(lambda: not squeue())
    summary = json.loads(Path("out/summary.json").read_text())
    assert [job["id"] for job in summary["jobs"] if job["status"] == "missing"] == ["slow"]

    resumed = gpudiff("submit", "--shards", "3", "--wait", "--resume")
    assert [job["id"] for job in resumed[1]["jobs"] if not job["reused"]] == ["audit", "slow"]
    assert results(*resumed) == results(*gpudiff())


def test_quiet_and_a_throttle_reach_only_the_array():
    _, submitted = gpudiff("submit", "--shards", "4", sbatch=["--quiet", "--array=0-3%2", "--hold"])
    shown = [
        subprocess.check_output(["scontrol", "show", "job", submitted[job]], text=True)
        for job in ("array_job", "collect_job")
    ]
    subprocess.run(["scancel", submitted["collect_job"], submitted["array_job"]], check=True)
    assert "ArrayTaskThrottle=2" in shown[0]
    assert "Array" not in shown[1]
    assert "JobHeldUser" not in shown[1]
    wait_for(lambda: not squeue())


def test_a_restart_count_of_zero_does_not_resume():
    gpudiff()
    _, summary = gpudiff("submit", "--shards", "2", "--wait", sbatch=["--export=ALL,SLURM_RESTART_COUNT=0"])
    assert {(job["reused"], job["status"] == "missing") for job in summary["jobs"]} == {(False, False)}


def test_too_many_shards_name_the_limit():
    command = [BINARY, "submit", "--manifest", "jobs.json", "--shards", "1002"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "MaxArraySize of 1001" in result.stderr
