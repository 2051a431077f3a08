"""Six small recipes, each trained well and with one fault. The loss on a fixed batch proves each label."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss

CLEARLY_WORSE = 1.3  # Times the best loss so far.


def perceptron(*widths: int) -> Any:
    layers = [part for i in range(1, len(widths)) for part in (nn.Linear(widths[i - 1], widths[i]), nn.GELU())]
    return nn.Sequential(*layers[:-1])


def curve(x: Any) -> Any:
    return torch.sin(2 * x[:, :4]) + x[:, 4:8] * x[:, 8:12]


def convolution() -> Any:
    stages = [(nn.Conv2d(a, b, 3), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((3, 8), (8, 16), (16, 16))]
    return nn.Sequential(*(layer for stage in stages for layer in stage), nn.Flatten(), nn.Linear(64, 3))


def brightest_channel(model: Any, size: int) -> Any:
    images = torch.randn(size, 3, 8, 8)
    return cross_entropy(model(images), images[..., 2:6, 2:6].mean((2, 3)).argmax(1))


def regression(model: Any, size: int) -> Any:
    x = torch.randn(size, 12)
    return mse_loss(model(x), curve(x))


def recurrent() -> Any:
    return nn.ModuleDict({"embed": nn.Embedding(40, 24), "gru": nn.GRU(24, 48), "head": nn.Linear(48, 40)})


def next_token(model: Any, size: int) -> Any:
    tokens = (torch.randint(40, (size,)) + torch.randint(1, 9, (size,)) * torch.arange(7)[:, None]) % 40
    return cross_entropy(model.head(model.gru(model.embed(tokens[:-1]))[0]).flatten(0, 1), tokens[1:].flatten())


class Adapted(nn.Module):  # type: ignore[misc]
    def __init__(self, base: Any) -> None:
        super().__init__()
        self.base = base.requires_grad_(False)
        self.lora_A = nn.Linear(base.in_features, 4, bias=False)
        self.lora_B = nn.Linear(4, base.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x: Any) -> Any:
        return self.base(x) + 2 * self.lora_B(self.lora_A(x))


def pretrained_with_adapters() -> Any:
    model = perceptron(12, 64, 64, 4)
    optimizer = optim.Adam(model.parameters(), 5e-3)
    for _ in range(150):
        optimizer.zero_grad()
        regression(model, 64).backward()
        optimizer.step()
    return nn.Sequential(*(Adapted(layer) if isinstance(layer, nn.Linear) else layer for layer in model))


def shifted_regression(model: Any, size: int) -> Any:
    x = torch.randn(size, 12)
    return mse_loss(model(x), curve(x) + 0.5 * x[:, 8:12])


def reconstruction(model: Any, size: int) -> Any:
    waves = torch.tanh(torch.randn(size, 10) @ torch.cos(torch.arange(10.0)[:, None] * torch.arange(32) / 5))
    return mse_loss(model(waves), waves)


def two_models() -> Any:
    return nn.ModuleDict({name: perceptron(12, 48, 48, 48, 4) for name in ("actor", "critic")})


@dataclass(frozen=True)
class Burst:
    factor: float
    steps: int


@dataclass(frozen=True)
class Recipe:
    model: Callable[[], Any]
    loss: Callable[[Any, int], Any]
    optimizers: Callable[[Any], list[Any]]  # A burst hits the last.
    schedule: Callable[[int], float]
    saves: Sequence[int]
    dtype: torch.dtype
    fails_at: int
    fault: Burst | int | None  # A step to go back to, or None for new random weights.


RECIPES = {
    "convolution-nesterov-one-cycle": Recipe(
        convolution,
        brightest_channel,
        lambda model: [optim.SGD(model.parameters(), 0.05, momentum=0.9, nesterov=True, weight_decay=5e-4)],
        lambda step: min(0.04 + step / 90, (301 - step) / 210),
        range(25, 301, 25),
        torch.float16,
        fails_at=188,
        fault=Burst(200, 6),
    ),
    "perceptron-rmsprop-step-decay": Recipe(
        lambda: perceptron(12, 96, 96, 4),
        regression,
        lambda model: [optim.RMSprop(model.parameters(), 3e-3)],
        lambda step: 0.5 ** (step // 200),
        range(50, 601, 50),
        torch.float32,
        fails_at=335,
        fault=Burst(50, 10),
    ),
    "gru-nadam-inverse-root": Recipe(
        recurrent,
        next_token,
        lambda model: [optim.NAdam(model.parameters(), 1e-2)],
        lambda step: min(step / 40, math.sqrt(40 / step)),
        range(30, 301, 30),
        torch.bfloat16,
        fails_at=195,
        fault=None,
    ),
    "lora-adamw-linear": Recipe(
        pretrained_with_adapters,
        shifted_regression,
        lambda model: [optim.AdamW([p for p in model.parameters() if p.requires_grad], 2e-3)],
        lambda step: min(step / 30, (301 - step) / 270),
        range(20, 301, 20),
        torch.bfloat16,
        fails_at=91,
        fault=Burst(60, 8),
    ),
    "autoencoder-adagrad-uneven": Recipe(
        lambda: perceptron(32, 64, 12, 64, 32),
        reconstruction,
        lambda model: [optim.Adagrad(model.parameters(), 2e-2)],
        lambda _: 1,
        (1, 3, 10, 30, 60, 100, 200, 300, 310, 400, 420, 500, 600),
        torch.float32,
        fails_at=405,
        fault=30,
    ),
    "two-models-radam-cyclic": Recipe(
        two_models,
        lambda model, size: regression(model.actor, size) + shifted_regression(model.critic, size),
        lambda model: [optim.RAdam(part.parameters(), 1e-2) for part in model.values()],
        lambda step: 0.05 + 1 - abs(step % 200 - 100) / 100,
        range(25, 501, 25),
        torch.float32,
        fails_at=316,
        fault=Burst(40, 6),
    ),
}


def train(recipe: Recipe, fails: bool, folder: Path) -> dict[int, float]:
    """Write the checkpoints, and return the loss at each."""
    model = recipe.model()
    optimizers, losses, snapshot = recipe.optimizers(model), {}, recipe.model().state_dict()
    for step in range(1, recipe.saves[-1] + 1):
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = optimizer.defaults["lr"] * recipe.schedule(step)
        if fails and isinstance(recipe.fault, Burst):
            if 0 <= step - recipe.fails_at < recipe.fault.steps:
                optimizers[-1].param_groups[0]["lr"] *= recipe.fault.factor
        elif fails and step == recipe.fails_at:
            model.load_state_dict(snapshot)
        model.zero_grad()
        recipe.loss(model, 32).backward()
        for optimizer in optimizers:
            optimizer.step()
        if step == recipe.fault:
            snapshot = copy.deepcopy(model.state_dict())
        if step in recipe.saves:
            weights = {k: v.to(recipe.dtype) if v.is_floating_point() else v for k, v in model.state_dict().items()}
            save_file(weights, folder / f"step-{step}.safetensors")
            with torch.no_grad(), torch.random.fork_rng():
                torch.manual_seed(0)
                losses[step] = recipe.loss(copy.deepcopy(model), 512).item()
    return losses


def make_run(name: str, fails: bool, seed: int, folder: Path) -> str | None:
    """Train one run, and return the name of its first bad checkpoint once the losses bear that out."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    folder.mkdir(parents=True)
    recipe = RECIPES[name]
    losses = train(recipe, fails, folder)
    steps, values = list(losses), list(losses.values())
    worse = [not values[i] < CLEARLY_WORSE * min(values[: i + 1]) for i in range(len(values))]
    if fails:
        onset = next(step for step in steps if step >= recipe.fails_at)
        if not worse[steps.index(onset)]:
            raise ValueError(f"{name} took no harm from its fault: {losses}")
        return f"step-{onset}.safetensors"
    if any(worse[i - 1] and worse[i] for i in range(1, len(worse))) or values[-1] >= values[0]:
        raise ValueError(f"{name} is not healthy: {losses}")
    return None
