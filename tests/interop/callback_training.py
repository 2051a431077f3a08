"""A small real Trainer run under the audit callback. As a program, it is one rank of a run with a NaN."""

import contextlib
import os
from pathlib import Path

import pytest
import torch
from gpudiff.transformers import AuditCallback, TrainingStopped
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed


class PlantNaN(TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == self.step:
            model.transformer.h[0].mlp.c_fc.weight.data[3, 3] = torch.nan


def train(callback, nan_at=None, resume=None, is_stopped=False, **settings):
    """Return the step at which training ended. An epoch has ten."""
    set_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=8, n_embd=32, n_layer=1, n_head=2))
    rows = [{"input_ids": ids, "labels": ids} for ids in (torch.randint(64, (40, 1)) + torch.arange(8)) % 64]
    usual = {"max_steps": 60, "save_steps": 10, "learning_rate": 1e-3, "logging_steps": 2}
    arguments = TrainingArguments(
        "run", per_device_train_batch_size=4, use_cpu=True, disable_tqdm=True, report_to=[], **usual | settings
    )
    trainer = Trainer(
        model, arguments, train_dataset=rows, eval_dataset=rows[:4], callbacks=[PlantNaN(nan_at), callback]
    )
    with pytest.raises(TrainingStopped) if is_stopped else contextlib.nullcontext():
        trainer.train(resume)
    return trainer.state.global_step


if __name__ == "__main__":
    rank = os.environ["RANK"]
    torch.distributed.init_process_group("gloo", Path("meeting").resolve().as_uri(), world_size=2, rank=int(rank))
    callback = AuditCallback(stop=True)
    step = train(callback, nan_at=25, is_stopped=True, ddp_backend="gloo")
    Path(f"rank{rank}.txt").write_text(f"{step} {callback.report is not None}")
