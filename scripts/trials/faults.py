"""Faults to plant in a checkpoint. Each changes the weights in place and returns the tensor to blame."""

import random
from collections.abc import Callable

import torch

from trials.training import Weights


def matrices(weights: Weights) -> list[str]:
    return [name for name, tensor in weights.items() if name.endswith("weight") and tensor.ndim > 1]


def one_nan(weights: Weights, rng: random.Random) -> str:
    name = rng.choice([name for name, tensor in weights.items() if tensor.is_floating_point()])
    weights[name].view(-1)[rng.randrange(weights[name].numel())] = torch.nan
    return name


def missing_tensor(weights: Weights, rng: random.Random) -> str:
    name = rng.choice(list(weights))
    del weights[name]
    return name


def zeroed_tensor(weights: Weights, rng: random.Random) -> str:
    name = rng.choice([name for name in weights if name.endswith("weight")])
    weights[name].zero_()
    return name


def zeroed_stretch(weights: Weights, rng: random.Random) -> str:
    name = rng.choice([name for name, tensor in weights.items() if tensor.nbytes > 65536])
    start = rng.randrange(weights[name].nbytes - 65536)
    weights[name].view(-1).view(torch.uint8)[start : start + 65536] = 0
    return name


def flipped_bit(weights: Weights, rng: random.Random) -> str:
    name = rng.choice([name for name in weights if name.endswith("weight")])
    last_byte = (rng.randrange(weights[name].numel()) + 1) * weights[name].itemsize - 1
    weights[name].view(-1).view(torch.uint8)[last_byte] ^= 0x40
    return name


def reinitialised(weights: Weights, rng: random.Random) -> str:
    name = rng.choice(matrices(weights))
    weights[name].normal_(std=0.02)
    return name


def shuffled(weights: Weights, rng: random.Random) -> str:
    name = rng.choice(matrices(weights))
    weights[name].view(-1)[:] = weights[name].view(-1)[torch.randperm(weights[name].numel())]
    return name


TENSOR_FAULTS: dict[str, Callable[[Weights, random.Random], str]] = {
    "one NaN": one_nan,
    "a missing tensor": missing_tensor,
    "a zeroed tensor": zeroed_tensor,
    "64 KiB of zeros": zeroed_stretch,
    "a flipped top exponent bit": flipped_bit,
    "a re-initialised matrix": reinitialised,
    "a shuffled matrix": shuffled,
}
