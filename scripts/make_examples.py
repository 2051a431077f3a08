#!/usr/bin/env python3
"""Write the checkpoints in examples/: a tiny model of seeded random weights, two variants, and a run with a fault."""

from pathlib import Path

import torch
from safetensors.torch import save_file

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
WIDTH = 24


def base_model() -> dict[str, torch.Tensor]:
    weights = {"embed.weight": 0.02 * torch.randn(96, WIDTH)}
    for layer in range(3):
        for name, rows, columns in (("attn.qkv", 3, 1), ("attn.out", 1, 1), ("mlp.up", 2, 1), ("mlp.down", 1, 2)):
            weights[f"layers.{layer}.{name}.weight"] = 0.05 * torch.randn(rows * WIDTH, columns * WIDTH)
        weights[f"layers.{layer}.norm.weight"] = 1 + 0.05 * torch.randn(WIDTH)
    return weights


def moved(weights: dict[str, torch.Tensor], prefix: str, step: float) -> dict[str, torch.Tensor]:
    return {
        name: tensor + step * torch.rand(()) * torch.randn_like(tensor) if name.startswith(prefix) else tensor
        for name, tensor in weights.items()
    }


def save(weights: dict[str, torch.Tensor], name: str) -> None:
    path = EXAMPLES / name
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({key: tensor.bfloat16() for key, tensor in weights.items()}, path, {"format": "pt"})


def main() -> None:
    torch.manual_seed(0)
    base = base_model()
    save(base, "base.safetensors")
    save(moved(base, "layers.", 0.002), "tuned/chat.safetensors")
    save(moved(base, "layers.2.", 0.01) | {"head.weight": 0.1 * torch.randn(2, WIDTH)}, "tuned/classifier.safetensors")

    weights = base
    for step in range(100, 900, 100):
        weights = {
            name: x + 0.4 / (step + 100) * (0.7 + 0.3 * torch.rand(())) * torch.randn_like(x)
            for name, x in weights.items()
        }
        name = "layers.1.mlp.up.weight"
        damage = {name: weights[name].flip(0)} if step == 600 else {}
        save(weights | damage, f"run/step-{step}.safetensors")


if __name__ == "__main__":
    main()
