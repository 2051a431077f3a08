"""Small real training runs with AdamW, which hold what a careless audit would take for damage."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

Weights = dict[str, torch.Tensor]
VOCABULARY, WIDTH, LENGTH = 640, 64, 12


@dataclass(frozen=True)
class Recipe:
    model: str
    schedule: str
    rate: float
    dtype: torch.dtype
    saves: tuple[int, ...] = tuple(range(15, 181, 15))
    extension: str = "safetensors"


UNEVEN = (1, 2, 5, 10, 40, 41, 60, 120, 121, 123, 180)
RECIPES = [
    Recipe("transformer", "cosine", 3e-3, torch.float32),
    Recipe("transformer", "linear", 1e-4, torch.bfloat16),
    Recipe("transformer", "restarts", 1e-3, torch.float16, UNEVEN),
    Recipe("lora", "cosine", 2e-3, torch.bfloat16, UNEVEN),
    Recipe("convolution", "constant", 3e-3, torch.float32, extension="pt"),
    Recipe("convolution", "restarts", 1e-3, torch.float16, UNEVEN),
]


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, lora: bool) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        nn.init.normal_(self.embed.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.0, batch_first=True) for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("causal", torch.full((LENGTH, LENGTH), -math.inf).triu(1))
        self.requires_grad_(not lora)
        self.lora_a = nn.Parameter(0.1 * torch.randn(2, WIDTH, 4))
        self.lora_b = nn.Parameter(torch.zeros(2, 4, WIDTH))

    def loss(self) -> Any:
        tokens = (torch.randint(VOCABULARY, (8, 1)) + 7 * torch.arange(LENGTH + 1)) % VOCABULARY
        x = self.embed(tokens[:, :-1])
        for layer, down, up in zip(self.layers, self.lora_a, self.lora_b, strict=True):
            x = layer(x + x @ down @ up, self.causal)
        return nn.functional.cross_entropy(self.head(x).transpose(1, 2), tokens[:, 1:])


class Convolution(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        features = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32)]
        self.layers = nn.Sequential(*features, nn.ReLU(), nn.Flatten(), nn.Linear(512, 80), nn.ReLU(), nn.Linear(80, 3))

    def loss(self) -> Any:
        images = 5 * torch.randn(16, 3, 8, 8)
        return nn.functional.cross_entropy(self.layers(images), images.mean((2, 3)).argmax(1))


def rate_factor(schedule: str, step: int, steps: int) -> float:
    progress = (step % (steps // 3)) / (steps // 3) if schedule == "restarts" else step / steps
    decay = {"constant": 1, "linear": 1 - progress}.get(schedule, (1 + math.cos(math.pi * progress)) / 2)
    return min(1, (step + 1) / 40) * max(decay, 0.02)


def train(recipe: Recipe, seed: int) -> Iterator[tuple[int, Weights, dict[str, Any]]]:
    """Yield the step, the weights and the optimizer's state at each save."""
    torch.manual_seed(seed)
    model: Any = Convolution() if recipe.model == "convolution" else Transformer(recipe.model == "lora")
    model.register_buffer("steps", torch.tensor(0))
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], recipe.rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_factor(recipe.schedule, step, recipe.saves[-1])
    )
    for step in range(1, recipe.saves[-1] + 1):
        optimizer.zero_grad()
        model.loss().backward()
        optimizer.step()
        schedule.step()
        model.steps += 1
        if step in recipe.saves:
            state = model.state_dict().items()
            yield (
                step,
                {k: v.to(recipe.dtype if v.is_floating_point() else v.dtype, copy=True) for k, v in state},
                optimizer.state_dict(),
            )
