"""Audits of what only torch.save writes: parts beside the weights, and scalars of every kind."""

import copy
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch


def train(extra=lambda step: {}):
    """Save five checkpoints with a model, its EMA and an optimizer."""
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64))
    ema = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    Path("run").mkdir()
    for step in range(1, 6):
        optimizer.zero_grad()
        (model(torch.randn(16, 64)) - torch.randn(16, 64)).square().mean().backward()
        optimizer.step()
        ema = {name: ema[name].lerp(value, 0.1) for name, value in model.state_dict().items()}
        state = {"model": model.state_dict(), "ema": ema, "optimizer": optimizer.state_dict()}
        torch.save(state | extra(step), f"run/model-{step}.pt")


def test_all_parts_are_read_once(gpudiff):
    train()
    report = gpudiff("audit", "run")
    assert (report["unread"], report["warnings"], report["findings"]) == ([], [], [])
    assert gpudiff("audit", "run", "--root", "model")["unread"] == ["ema"]
    Path("jobs.json").write_text(json.dumps([{"op": "audit", "inputs": "run"}]))
    on_disk = sum(path.stat().st_size for path in Path("run").iterdir())
    assert 0.9 * on_disk < gpudiff("--manifest", "jobs.json")["bytes_read"] <= on_disk


@pytest.mark.parametrize(("fill", "rule"), [(math.nan, "non_finite"), (0, "zeroed")])
def test_damage_to_the_ema_alone_is_found(gpudiff, fill, rule):
    train()
    state = torch.load("run/model-4.pt")
    state["ema"]["0.weight"].fill_(fill)
    torch.save(state, "run/model-4.pt")
    report = gpudiff("audit", "run", status=1)
    assert [model["verdict"] for model in report["models"]] == ["good", "good", "good", "bad", "good"]
    assert (report["findings"][0]["rule"], report["findings"][0]["tensor"]) == (rule, "ema.0.weight")


@pytest.mark.parametrize("kind", [float, np.float32, torch.tensor])
def test_the_saved_step_and_training_loss_are_read(gpudiff, kind):
    losses = [2.0, 1.5, 1.25, 1.0, math.nan]
    train(lambda step: {"global_step": 100 * step, "loss": kind(losses[step - 1]), "best_val_loss": 9.0})
    report = gpudiff("audit", "run", status=1)
    assert [model["step"] for model in report["models"]] == [100, 200, 300, 400, 500]
    assert [model["loss"] for model in report["models"]] == [*losses[:4], None]
    assert report["first_bad"] == "run/model-5.pt"


@pytest.mark.parametrize(("fourth", "first_bad"), [(0.7, 4), (0.4, 5)])
def test_a_high_loss_is_traced_back_to_where_it_began_to_rise(gpudiff, fourth, first_bad):
    losses = [1.3, 0.3, 0.25, fourth, 2.2]
    train(lambda step: {"loss": losses[step - 1]})
    Path("run/model-5.pt").rename("later")
    assert gpudiff("audit", "run", "--resume")["last_good"] == "run/model-4.pt"
    Path("later").rename("run/model-5.pt")
    Path("run/model-1.pt").unlink()
    report = gpudiff("audit", "run", "--resume", status=1)
    assert (report["first_bad"], report["last_good"]) == (f"run/model-{first_bad}.pt", f"run/model-{first_bad - 1}.pt")
    assert [model["verdict"] == "bad" for model in report["models"]] == [step >= first_bad for step in range(2, 6)]
    assert gpudiff("audit", "run", "--resume", "--accept", "model-4.pt", status=1)["first_bad"] == "run/model-5.pt"
    assert gpudiff("audit", "run", "--resume", "--accept", "model-5.pt")["first_bad"] is None
