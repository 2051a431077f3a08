"""Audits of runs that are really trained, and whose losses prove their labels."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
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
