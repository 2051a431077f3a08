"""Audits of runs that are really trained, and whose losses prove their labels."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from trials.divergence import make_run


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("name", ["gru-nadam-inverse-root", "lora-adamw-linear", "autoencoder-adagrad-uneven"])
def test_the_first_bad_checkpoint_is_the_first_after_the_fault(gpudiff, name, fails):
    expected = make_run(name, fails, 0, Path("run"))
    first_bad = gpudiff("audit", "run", status=int(fails))["first_bad"]
    assert (first_bad and Path(first_bad).name) == expected


def test_sketches_measure_distances_across_tiles_threads_and_wrappers(gpudiff):
    Path("run").mkdir()
    saves = [{f"{i}.weight": torch.randn(500, 300) for i in range(3)}]
    for _ in range(5):
        saves.append({name: value + 0.01 * torch.randn(500, 300) for name, value in saves[-1].items()})
    saves.append({f"module.{name}": value + 0.005 * torch.randn(500, 300) for name, value in saves[1].items()})
    for step, weights in enumerate(saves):
        save_file(weights, f"run/step-{step}.safetensors")
    messages = {
        finding["message"]
        for threads in (1, 3)
        for finding in gpudiff("audit", "run", "--threads", threads, status=1)["findings"]
    }
    (message,) = messages
    share = float(message.split("step-1.safetensors is ")[1].split()[0])
    assert share == pytest.approx(0.005 / (4 * 0.01**2 + 0.005**2) ** 0.5, rel=0.2)


def test_a_new_model_is_found_after_all_earlier_checkpoints_were_deleted(gpudiff):
    make_run("gru-nadam-inverse-root", False, 0, Path("run"))
    gpudiff("audit", "run", "--resume", "--out", "history")
    last = load_file("run/step-300.safetensors")
    shuffled = {name: value.flatten()[torch.randperm(value.numel())].view_as(value) for name, value in last.items()}
    for path in Path("run").iterdir():
        path.unlink()
    save_file(shuffled, "run/step-330.safetensors")
    findings = gpudiff("audit", "run", "--resume", "--out", "history", status=1)["findings"]
    assert [finding["rule"] for finding in findings] == ["diverged"]
