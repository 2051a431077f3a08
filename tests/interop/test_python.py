"""The Python package, run from the source tree. scripts/test_packages.sh installs it."""

import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import gpudiff as package
import pytest
import torch
from conftest import BINARY, ROOT
from make_python_ops import module
from safetensors.torch import load_file, save_file


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUDIFF_BINARY", str(BINARY))
    save_file({"w": torch.tensor([1.0, 2, 3]), "b": torch.zeros(2)}, "a.safetensors")
    save_file({"w": torch.tensor([1.0, 2.0005, 5]), "b": torch.zeros(2)}, "b.safetensors")


def test_the_functions_are_those_of_the_declarations():
    written = (ROOT / "python/gpudiff/_ops.py").read_text()
    assert written == module(), "run: scripts/make_python_ops.py > python/gpudiff/_ops.py"


@pytest.mark.parametrize("name", package._ops.__all__)
def test_keywords_are_the_options_in_the_help(name):
    op = [] if name == "run_manifest" else [name]
    words = subprocess.check_output([BINARY, *op, "--help"], text=True).split("Options")[-1].splitlines()[1:]
    flags = {line[8:].split()[0].replace("-", "_") for line in words if line[6:8] == "--"}
    parameters = inspect.signature(getattr(package, name)).parameters.values()
    keywords = {one.name.removesuffix("_") for one in parameters if one.kind == one.KEYWORD_ONLY}
    assert keywords == flags - {"json", "all", "quiet", "verbose", "manifest", "file1", "file2"}


@pytest.mark.parametrize("limit", [{"check": True}, {"max_rel_l2": 0.1}, {"allow_rounding": True}, {"atol": 0.1}])
def test_a_limit_checks_and_a_failed_report_is_false(limit):
    assert package.diff("a.safetensors", "a.safetensors", **limit)
    assert not package.diff("a.safetensors", "b.safetensors", **limit)


def test_a_failed_check_is_a_result():
    report = package.diff("a.safetensors", Path("b.safetensors"), atol=1e-3, check=True)
    assert isinstance(report, dict)
    assert (report.ok, report["total"]["changed"], report["total"]["max_abs"]) == (False, 1, 2)
    assert package.diff("a.safetensors", "b.safetensors", atol=2, check=True).ok
    assert package.diff("a.safetensors", "b.safetensors", check=False).ok
    assert pickle.loads(pickle.dumps(report)).ok is False


def test_what_cannot_be_done_raises_with_the_message():
    with pytest.raises(package.Error, match=r"^missing\.pt: .*No such file") as raised:
        package.stats("missing.pt")
    assert raised.value.report is None
    with pytest.raises(package.Error, match="expected a number, zero or more"):
        package.diff("a.safetensors", "b.safetensors", atol=-1)
    with pytest.raises(TypeError, match="tolerance"):
        package.diff("a.safetensors", "b.safetensors", tolerance=1)


@pytest.mark.parametrize("name", ["-q", "--help", "~", "${HOME}", "a b,c=d*", "模型", os.fsdecode(b"\xff")])
def test_any_file_name_is_a_path(name):
    Path("a.safetensors").rename(name)
    assert package.inspect(Path(name))["models"][0]["parameters"] == 5
    package.cast(name, output=Path(name + ".safetensors"), dtype="f16")
    Path(name + ".safetensors").rename("cast.safetensors")
    assert load_file("cast.safetensors")["w"].dtype == torch.float16


def test_lists_repeat_an_option_or_are_its_numbers():
    names = lambda **options: [t["name"] for t in package.stats("a.safetensors", **options)["models"][0]["tensors"]]  # noqa: E731
    assert (names(include="w*"), names(include=("w", "b")), names(exclude=[])) == (["w"], ["b", "w"], ["b", "w"])
    package.merge("a.safetensors", "b.safetensors", weights=[3, 1], output="m.safetensors", report=[Path("m.json")])
    assert load_file("m.safetensors")["w"][2] == 3.5
    assert json.loads(Path("m.json").read_text())["op"] == "merge"


def test_a_manifest_is_a_file_or_its_content():
    jobs = [{"id": "d", "op": "diff", "inputs": [Path("a.safetensors"), "b.safetensors"], "check": True}]
    Path("-").write_text(json.dumps(jobs, default=str))
    for manifest in (jobs, {"jobs": jobs}, "-", Path("-")):
        summary = package.run_manifest(manifest, out="reports")
        assert (summary.ok, summary["jobs"][0]["status"]) == (False, "failed")
    assert package.run_manifest("-", out="reports", resume=True)["jobs"][0]["reused"]


def test_a_job_that_cannot_be_done_raises_and_keeps_the_others():
    with pytest.raises(package.Error, match=r"gone\.pt") as raised:
        package.run_manifest([{"op": "stats", "inputs": [name]} for name in ("a.safetensors", "gone.pt")])
    assert [job["status"] for job in raised.value.report["jobs"]] == ["ok", "error"]


def test_a_crash_or_a_missing_binary_is_an_error(monkeypatch):
    monkeypatch.setenv("GPUDIFF_BINARY", "./crash")
    with pytest.raises(package.Error, match="cannot run"):
        package.stats("a.safetensors")
    Path("crash").write_text("#!/bin/sh\necho '{\"half'; kill -KILL $$\n")
    Path("crash").chmod(0o755)
    with pytest.raises(package.Error, match="signal 9"):
        package.stats("a.safetensors")


def test_ctrl_c_stops_the_job_and_leaves_no_file():
    count = 1 << 34  # The file is a hole, and the job would take minutes.
    header = json.dumps({"w": {"dtype": "F32", "shape": [count], "data_offsets": [0, 4 * count]}}).encode()
    Path("huge.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate("huge.safetensors", 8 + len(header) + 4 * count)
    Path("out").mkdir()
    code = (
        "import gpudiff; gpudiff.delta('huge.safetensors', 'huge.safetensors', exact=True, output='out/d.safetensors')"
    )
    caller = subprocess.Popen(
        [sys.executable, "-c", code],
        env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    )
    while caller.poll() is None and not list(Path("out").iterdir()):
        time.sleep(0.005)
    caller.send_signal(signal.SIGINT)  # To Python alone, as a notebook does.
    assert caller.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n")
    assert not list(Path("out").iterdir())


def test_a_path_that_is_not_named_like_a_file_is_an_output_folder():
    package.cast("a.safetensors", output=Path("Qwen2.5-7B"))
    package.run_manifest([{"op": "cast", "inputs": [Path("a.safetensors")], "output": Path("from-manifest")}])
    for folder in ("Qwen2.5-7B", "from-manifest"):
        assert load_file(f"{folder}/model.safetensors").keys() == {"w", "b"}
    package.stats("a.safetensors", report=Path("stats.csv"))
    with pytest.raises(package.Error, match="cannot tell what to write"):
        package.cast("a.safetensors", output=Path("model.gguf"))


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    package.cast("a.safetensors", output=Path("~/model"), report=["~/cast.json"])
    assert package.diff("~/model", Path("~/model/model.safetensors"), check=True).ok
    Path("home/jobs.json").write_text('[{"op": "stats", "inputs": ["model"]}]')
    package.run_manifest("~/jobs.json", out="~/reports")
    assert Path("home/cast.json").exists()
    assert Path("home/reports/summary.json").exists()
    assert not Path("~").exists()
