"""Audits of what lies beside the weights: logs, counters, moments, averages, statistics and the files of ranks."""

import copy
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from trials import practice


def letters(gpudiff, *options, status=1):
    """Good, bad, descended or recovered, for each checkpoint."""
    models = gpudiff("audit", "run", "--settle=0", *options, status=status)["models"]
    return "".join(
        "r" if "recovered" in one else "d" if "descends_from" in one else one["verdict"][0] for one in models
    )


def first_error(gpudiff):
    found = next(one for one in gpudiff("audit", "run", status=1)["findings"] if one["severity"] == "error")
    return f"{found['rule']}: {found['message']}"


@pytest.mark.parametrize(
    "name", ["mixture", "curriculum", "averaged-convnet", "codebook", "adversarial", "late-embedding"]
)
def test_ordinary_practice_raises_no_alarm(gpudiff, name):
    losses = practice.HEALTHY[name](Path("run"))
    assert losses[-1] < losses[0]
    gpudiff("audit", "run")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("router-collapses", "died away"),
        ("average-stops", "such averages follow"),
        ("left-in-eval-mode", "eval mode"),
        ("labels-shuffled", "evaluation loss"),
    ],
)
def test_a_fault_is_blamed_on_its_save(gpudiff, name, said):
    practice.FAILING[name](Path("run"))
    report = gpudiff("audit", "run", status=1)
    assert practice.is_right(name, report["first_bad"])
    assert any(said in one["message"] for one in report["findings"] if one["checkpoint"] == report["first_bad"])


def train(change, saves=7):
    """`change(step, parts)` may act before each step, and returns what to save in place of the parts' own state."""
    Path("run").mkdir(exist_ok=True)
    model = torch.nn.Sequential(torch.nn.Linear(24, 32), torch.nn.Tanh(), torch.nn.Linear(32, 8))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    parts = {"model": model, "optimizer": optimizer, "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 500)}
    for step in range(1, 20 * saves + 1):
        other = change(step, parts) or {}
        x = torch.randn(16, 24)
        practice.descend(optimizer, (model(x) - x[:, :8]).square().mean())
        parts["scheduler"].step()
        if step % 20 == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()} | other, f"run/step-{step}.pt")


def test_a_scheduler_that_starts_again_stays_bad_also_across_nights(gpudiff):
    def change(step, parts):
        if step == 61:
            parts["scheduler"].last_epoch = 0

    train(change)
    assert letters(gpudiff) == "gggbddd"
    assert first_error(gpudiff).startswith("out_of_step: scheduler.last_epoch went from 60 to 20")
    assert letters(gpudiff, "--accept=step-80.pt", status=0) == "ggggggg"
    shutil.move("run", "all")
    Path("run").mkdir()
    for step, expected in zip(range(20, 141, 20), "gggbddd", strict=True):
        for old in Path("run").iterdir():
            old.unlink()
        shutil.copy(f"all/step-{step}.pt", "run")
        assert letters(gpudiff, "--resume", status=int(expected != "g")) == expected


def test_moments_that_are_saved_stale_are_found_without_a_counter(gpudiff):
    kept = {}

    def change(step, parts):
        if step <= 61:
            kept.update(copy.deepcopy(parts["optimizer"].state_dict()))
        return {"optimizer": {"state": {i: {"exp_avg": own["exp_avg"]} for i, own in kept["state"].items()}}}

    train(change)
    assert letters(gpudiff) == "ggggbdd" and "stood still" in first_error(gpudiff)


def test_moments_that_start_afresh_are_found_though_their_counter_goes_on(gpudiff):
    def change(step, parts):
        for state in parts["optimizer"].state.values() if step == 101 else []:
            state["exp_avg"].zero_()
            state["exp_avg_sq"].zero_()

    train(change)
    assert letters(gpudiff).startswith("gggggb") and "faster than a second moment can decay" in first_error(gpudiff)


@pytest.mark.parametrize(("last", "expected"), [(4096.0, "ggggggg"), (0.5, "gggggbd")])
def test_a_loss_scale_may_fall_but_not_collapse(gpudiff, last, expected):
    train(lambda step, _: {"scaler": torch.amp.GradScaler("cpu", 65536.0 if step <= 100 else last).state_dict()})
    assert letters(gpudiff, status=int("b" in expected)) == expected


def write_logged(logged, evaluated=lambda step: {}):
    weights, log = {f"layers.{i}.weight": torch.randn(32, 32) for i in range(2)}, []
    for step in range(1, 161):
        log.append({"step": step} | {key: x + 0.02 * float(torch.randn(())) for key, x in logged(step).items()})
        if step % 20 == 0:
            log.append({"step": step} | evaluated(step))
            weights = {name: value + 0.01 * torch.randn(32, 32) for name, value in weights.items()}
            Path(f"run/checkpoint-{step}").mkdir(parents=True)
            save_file(weights, f"run/checkpoint-{step}/model.safetensors")
            Path(f"run/checkpoint-{step}/trainer_state.json").write_text(
                json.dumps({"global_step": step, "log_history": log})
            )


def falling(step):
    return 1 + 2 * 0.97**step


@pytest.mark.parametrize(
    ("logged", "evaluated", "expected"),
    [
        (lambda step: {"loss": falling(step) + (step > 100)}, lambda step: {}, "gggggbdd"),
        (lambda step: {"loss": falling(step) + (step > 100)}, lambda step: {"eval_loss": falling(step)}, "gggggggg"),
        (lambda step: {"loss": falling(step)}, lambda step: {"eval_loss": falling(step) + (step > 100)}, "gggggbdd"),
        (lambda step: {}, lambda step: {"eval_loss": falling(step) + (step > 100), "eval_accuracy": 0.9}, "gggggggg"),
        (lambda step: {"loss": falling(step) + (step > 102) * 4 * 0.87 ** (step - 102)}, lambda step: {}, "gggggbrg"),
        (lambda step: {"loss": falling(step) + 4 * (102 < step < 106)}, lambda step: {}, "gggggggg"),
        (lambda step: {"loss": step / 40, "reward": 3 - falling(step)}, lambda step: {}, "gggggggg"),
        (lambda step: {"loss": 0, "reward": (3 - falling(step)) * (step <= 100)}, lambda step: {}, "gggggbdd"),
    ],
)
def test_the_log_is_judged_and_an_evaluation_outranks_it(gpudiff, logged, evaluated, expected):
    write_logged(logged, evaluated)
    assert letters(gpudiff, status=int("b" in expected)) == expected


def write_drifting(weights, change, write=lambda weights, step: save_file(weights, f"run/step-{step}.safetensors")):
    Path("run").mkdir()
    for step in range(1, 7):
        weights = {name: value + 0.002 * torch.randn_like(value) for name, value in weights.items()}
        change(step, weights)
        write(weights, step)


@pytest.mark.parametrize("name", ["model.embed_tokens.weight", "mlp.experts.up_proj"])
def test_a_reset_row_or_expert_is_named_and_stays_bad(gpudiff, name):
    def change(step, weights):
        if step == 4:
            weights[name][37].normal_(std=0.05)

    shape = (500, 128) if "embed" in name else (200, 16, 16)
    write_drifting({name: 0.05 * torch.randn(shape), "other.weight": 0.05 * torch.randn(64, 64)}, change)
    assert letters(gpudiff) == "gggbdd"
    assert first_error(gpudiff).endswith(f"the first is {'row' if 'embed' in name else 'expert'} 37")


def test_a_wrong_scale_is_found_at_the_second_save(gpudiff):
    def change(step, weights):
        weights["1.weight"] *= 100 if step == 2 else 1

    write_drifting(
        {"norm.weight": torch.ones(64)} | {f"{i}.weight": 0.02 * torch.randn(64, 64) for i in range(2)}, change
    )
    assert letters(gpudiff).startswith("gb")


@pytest.mark.parametrize("extension", ["pt", "safetensors"])
def test_a_rank_that_repeats_its_share_is_named(gpudiff, extension):
    shares = {}

    def write(weights, step):
        Path(f"run/step_{step}").mkdir()
        for rank in range(3):
            if step <= 3 or rank != 1:
                shares[rank] = {name: value.chunk(3)[rank].clone() for name, value in weights.items()}
            (torch.save if extension == "pt" else save_file)(
                shares[rank], f"run/step_{step}/model_rank_{rank}.{extension}"
            )

    write_drifting({f"{i}.weight": 0.05 * torch.randn(48, 32) for i in range(3)}, lambda *_: None, write)
    assert letters(gpudiff) == "gggbdd"
    assert first_error(gpudiff).startswith(f"stalled: model_rank_1.{extension} holds the same values as in step_3")


@pytest.mark.parametrize(
    ("stated", "keeps_rows", "expected"), [(72, True, "gggggg"), (64, True, "gggb"), (72, False, "gggb")]
)
def test_a_vocabulary_may_grow_with_its_config_and_its_old_rows(gpudiff, stated, keeps_rows, expected):
    def change(step, weights):
        if step == 4:
            rows = weights["wte.weight"] if keeps_rows else 0.05 * torch.randn(64, 32)
            weights["wte.weight"] = torch.cat([rows, 0.05 * torch.randn(8, 32)])

    def write(weights, step):
        Path(f"run/step-{step}").mkdir()
        save_file(weights, f"run/step-{step}/model.safetensors")
        Path(f"run/step-{step}/config.json").write_text(json.dumps({"vocab_size": stated if step >= 4 else 64}))

    write_drifting(
        {name: 0.05 * torch.randn(64, 32) for name in ("wte.weight", "up.weight", "down.weight")}, change, write
    )
    assert letters(gpudiff, status=int("b" in expected)).startswith(expected)
