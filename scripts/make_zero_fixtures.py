#!/usr/bin/env python3
"""Write tests/fixtures/zero with DeepSpeed on three CPU ranks. Needs `pip install deepspeed==0.20.3`."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "tests/fixtures/zero"
RANKS = 3
STAGES = (2, 3)
TAG = "global_step1"


def model() -> torch.nn.Module:
    """It has a frozen layer, a tied weight and a buffer, in sizes that three ranks do not divide."""
    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(5, 5) for _ in range(3)), torch.nn.Linear(5, 1))
    layers[0].requires_grad_(False)
    layers[2].weight = layers[1].weight
    layers.register_buffer("counts", torch.arange(3))
    return layers


def train_as_rank(rank: int, meeting: str) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=RANKS)
    for stage in STAGES:
        layers = model()
        groups = [{"params": [p for p in layers.parameters() if p.requires_grad and p.ndim == n]} for n in (2, 1)]
        zero = {"stage": stage, "reduce_bucket_size": 600, "allgather_bucket_size": 600}
        config = {"train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": True}, "zero_optimization": zero}
        with patch("deepspeed.comm.torch.build_shm_op", return_value=None):  # An optional C++ extension.
            engine, *_ = deepspeed.initialize(model=layers, optimizer=torch.optim.AdamW(groups), config=config)
        engine.backward(engine(torch.randn(2, 5).bfloat16()).square().sum())
        engine.step()
        engine.save_checkpoint(FOLDER / f"stage{stage}")
    dist.barrier()
    dist.destroy_process_group()


def save_expected(weights: dict[str, torch.Tensor], name: str) -> None:
    save_file({key: value.detach().clone() for key, value in weights.items()}, FOLDER / name)


def write_short_partition(stage: int, key: str) -> None:
    """Rank 1's file, with a value missing from its first partition."""
    name = f"stage{stage}/{TAG}/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt"
    state = torch.load(FOLDER / name, weights_only=False)
    partitions = state["optimizer_state_dict"][key]
    partitions[0] = partitions[0][:-1].clone()
    torch.save(state, FOLDER / f"stage{stage}_short_rank_1.pt")


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(train_as_rank, (f"{scratch}/meeting",), RANKS)
    for script in list(FOLDER.rglob("*.py")):  # DeepSpeed copies its own source beside every run.
        script.unlink()
    for stage in STAGES:
        weights = get_fp32_state_dict_from_zero_checkpoint(str(FOLDER / f"stage{stage}"))
        save_expected(weights, f"stage{stage}_fp32.safetensors")
    states = torch.load(FOLDER / f"stage2/{TAG}/mp_rank_00_model_states.pt", weights_only=False)
    save_expected(states["module"], "stage2_module.safetensors")
    write_short_partition(2, "single_partition_of_fp32_groups")
    write_short_partition(3, "fp32_flat_groups")


if __name__ == "__main__":
    main()
