"""AuditCallback under the real transformers Trainer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from callback_training import train
from conftest import BINARY, ROOT
from gpudiff.transformers import AuditCallback


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUDIFF_BINARY", str(BINARY))


@pytest.fixture
def slow_audit(tmp_path, monkeypatch):
    """Each audit starts later than the next save would be due."""
    Path("slow").write_text(f'#!/bin/sh\nsleep 0.7\nexec "{BINARY}" "$@"\n')
    Path("slow").chmod(0o755)
    monkeypatch.setenv("GPUDIFF_BINARY", str(tmp_path / "slow"))


def saves():
    return sorted(int(path.name.split("-")[1]) for path in Path("run").glob("checkpoint-*"))


def verdicts(callback):
    return {model["step"]: model["verdict"] for model in callback.report["models"]}


def logged(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "gpudiff"]


@pytest.mark.parametrize("strategy", ["steps", "epoch"])
def test_a_healthy_run_ends_with_every_save_audited_despite_rotation(slow_audit, caplog, strategy):
    caplog.set_level("INFO", "gpudiff")
    assert train(AuditCallback(stop=True), save_total_limit=2, save_strategy=strategy) == 60
    assert saves() == [50, 60]
    assert logged(caplog) == [f"checkpoint-{step} is good" for step in range(10, 70, 10)]


@pytest.mark.parametrize("strategy", ["steps", "epoch"])
def test_a_nan_stops_the_run_before_the_last_good_save_is_rotated_out(slow_audit, caplog, strategy):
    callback = AuditCallback(stop=True)
    assert train(callback, nan_at=25, is_stopped=True, save_total_limit=2, save_strategy=strategy) <= 40
    assert saves() == [20, 30]
    assert (callback.report.ok, callback.report["first_bad"]) == (False, "run/checkpoint-30")
    assert "non_finite" in logged(caplog)[0]
    assert len(logged(caplog)) == 12  # Ten findings, how many more there are, and the verdict.
    assert logged(caplog)[-1] == "checkpoint-30 is bad; training stops. The last good save: run/checkpoint-20"


def test_without_stop_each_finding_is_logged_once_and_training_goes_on(caplog):
    callback = AuditCallback()
    assert train(callback, nan_at=25) == 60
    assert [step for step, verdict in verdicts(callback).items() if verdict == "bad"] == [30, 40, 50, 60]
    findings = [message for message in logged(caplog) if message.startswith("run/")]
    assert len(findings) == len(set(findings)) > 10


def test_bad_saves_of_an_earlier_attempt_do_not_stop_the_run_that_replaces_them():
    train(AuditCallback(), nan_at=25)
    callback = AuditCallback(stop=True)
    assert train(callback, resume="run/checkpoint-20") == 60
    assert callback.report.ok


def test_the_last_save_is_audited_before_the_trainer_keeps_only_the_best(slow_audit):
    callback = AuditCallback(stop=True)
    train(
        callback,
        25,
        is_stopped=True,
        max_steps=30,
        save_total_limit=1,
        eval_strategy="steps",
        eval_steps=10,
        metric_for_best_model="loss",
    )
    assert saves() == [20]
    assert verdicts(callback) == {20: "good", 30: "bad"}


def test_an_audit_that_cannot_be_done_is_logged_and_stops_nothing(caplog):
    assert train(AuditCallback(stop=True, include="no.such.name"), max_steps=20) == 20
    assert [message.split(":")[0] for message in logged(caplog)] == [
        f"checkpoint-{n} was not audited" for n in (10, 20)
    ]
    with pytest.raises(TypeError, match="ignored"):
        AuditCallback(ignored="spike")


def test_two_ranks_stop_together_and_only_the_main_one_audits():
    shared = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
    program = [sys.executable, Path(__file__).with_name("callback_training.py")]
    ranks = [subprocess.Popen(program, env=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    (step, audited), other = (Path(f"rank{rank}.txt").read_text().split() for rank in "01")
    assert 30 <= int(step) <= 40
    assert (audited, other) == ("True", [step, "False"])
