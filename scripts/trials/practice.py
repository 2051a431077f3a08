"""Twelve runs with optimizers, averages and logs in their saves: six of ordinary practice, and six with a fault.

Each recipe trains into a folder and returns the held-out loss at each save. A fault begins after step FAULT_STEP.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss, softplus

from trials.divergence import perceptron

STEPS, SAVE_EVERY, FAULT_STEP = 240, 24, 144
TOKENS = 96
Losses = list[float]


class Grammar:
    """A token is one of three functions of the token before it. The last sixth of the vocabulary is never used."""

    def __init__(self) -> None:
        self.rules = torch.randint(80, (3, 80))
        self.held_out = self.sample(128)

    def sample(self, count: int = 12) -> Any:
        columns = [torch.randint(80, (count,))]
        for _ in range(11):
            columns.append(self.rules[torch.multinomial(torch.tensor([0.7, 0.2, 0.1]), count, True), columns[-1]])
        return torch.stack(columns, 1)


class Blobs:
    """Pictures of six kinds, whose brightness drifts as training goes on."""

    def __init__(self) -> None:
        self.kinds = torch.randn(6, 2, 6, 6)

    def sample(self, step: int, count: int = 32) -> tuple[Any, Any]:
        labels = torch.randint(6, (count,))
        return self.kinds[labels] + 2 * torch.randn(count, 2, 6, 6) + step / STEPS, labels


def descend(optimizer: Any, loss: Any) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def own_loop(
    folder: Path, advance: Callable[[int], Any], parts: dict[str, Any], held_out: Callable[[int], Any]
) -> Losses:
    """Saves the parts, and what `advance` returned at that step."""
    folder.mkdir(parents=True)
    losses = []
    for step in range(1, STEPS + 1):
        noted = advance(step) or {}
        if step % SAVE_EVERY == 0:
            with torch.no_grad():
                losses.append(float(held_out(step)))
            content = {name: part.state_dict() for name, part in parts.items()} | {"step": step}
            content |= {key: losses[-1] if key == "val_loss" else float(number) for key, number in noted.items()}
            torch.save(content, folder / f"save-{step}.pt")
    return losses


def under_trainer(folder: Path, model: Any, batch: Callable[[int], Any], held_out: Any, **settings: Any) -> Losses:
    losses = []

    class Trainer(transformers.Trainer):  # type: ignore[misc]
        def training_step(self, model: Any, inputs: Any, *rest: Any) -> Any:
            text = batch(self.state.global_step + 1)
            return super().training_step(model, {"input_ids": text, "labels": text})

    class Probe(transformers.TrainerCallback):  # type: ignore[misc]
        def on_save(self, *_: Any, **__: Any) -> None:
            with torch.no_grad():
                losses.append(float(model(held_out, labels=held_out).loss))

    rows = [{"input_ids": row, "labels": row} for row in held_out]
    common = {"max_steps": STEPS, "save_steps": SAVE_EVERY, "logging_steps": 4, "learning_rate": 4e-3, "use_cpu": True}
    quiet = {"disable_tqdm": True, "report_to": [], "seed": torch.initial_seed()}
    arguments = transformers.TrainingArguments(str(folder), **common | quiet | settings)
    trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:48], callbacks=[Probe()])
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return losses


def decoder(kind: str, **settings: Any) -> Any:
    sizes = {"vocab_size": TOKENS, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **sizes | heads | settings)
    )


def mixture(folder: Path, fault: str = "") -> Losses:
    """No loss balances its experts. With the fault, a mask keeps all tokens from three quarters of them."""
    grammar, model = Grammar(), decoder("mixtral", num_local_experts=8, num_experts_per_tok=2)

    def batch(step: int) -> Any:
        for layer in model.model.layers if fault and step == FAULT_STEP + 1 else []:
            layer.mlp.gate.register_forward_hook(lambda _, __, out: (*out[:2], out[2] % 2))
        return grammar.sample()

    return under_trainer(folder, model, batch, grammar.held_out, lr_scheduler_type="constant")


def curriculum(folder: Path) -> Losses:
    """It begins on a few texts, so the training loss leaps when the rest come, and the evaluation loss falls."""
    grammar = Grammar()
    easy = grammar.sample(12)
    settings = {"eval_strategy": "steps", "eval_steps": SAVE_EVERY, "learning_rate": 2e-3, "warmup_steps": 40}

    def batch(step: int) -> Any:
        return easy[torch.randint(12, (12,))] if step <= 72 else grammar.sample()

    return under_trainer(folder, decoder("qwen2"), batch, grammar.held_out, **settings)


def blow_up_between_saves(folder: Path, fault: str = "") -> Losses:
    """With the fault, twelve steps of noise in unused tokens begin soon after a save."""
    grammar = Grammar()

    def batch(step: int) -> Any:
        is_spoiled = fault and FAULT_STEP + 4 < step <= FAULT_STEP + 16
        return torch.randint(80, TOKENS, (12, 12)) if is_spoiled else grammar.sample()

    return under_trainer(folder, decoder("llama"), batch, grammar.held_out, learning_rate=8e-3)


def averaged_convnet(folder: Path, fault: str = "") -> Losses:
    """Batch norms, an EMA and warm restarts. The held-out loss is the EMA's, unless the fault is the model's."""
    blobs = Blobs()
    blocks = [(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((2, 12), (12, 12))]
    model = nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten(), nn.Linear(432, 6))
    average, optimizer = copy.deepcopy(model), optim.AdamW(model.parameters(), 1e-3)
    scheduler = optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 80)

    def advance(step: int) -> Any:
        failing = fault if step > FAULT_STEP else ""
        for state in optimizer.state.values() if failing == "moments" and step == FAULT_STEP + 20 else []:
            state["exp_avg_sq"].zero_()
        images, labels = blobs.sample(step)
        loss = cross_entropy(model.train(failing != "eval mode")(images), labels)
        descend(optimizer, loss)
        scheduler.step()
        for own, followed in zip(average.state_dict().values(), model.state_dict().values(), strict=True):
            if failing != "average" and own.is_floating_point():
                own.lerp_(followed, 0.03)
        return {"loss": loss.detach()}

    def held_out(step: int) -> Any:
        images, labels = blobs.sample(step, 1024)
        return cross_entropy((average if fault in ("", "average") else model).eval()(images), labels)

    return own_loop(
        folder, advance, {"model": model, "ema": average, "optimizer": optimizer, "scheduler": scheduler}, held_out
    )


def autoencoder_with_codebook(folder: Path) -> Losses:
    """Codes follow their inputs, and one that is not used is put on a new input."""
    model = nn.ModuleDict({"encoder": perceptron(24, 64, 16), "decoder": perceptron(16, 64, 24)})
    model.register_buffer("codebook", torch.randn(64, 16))
    optimizer, centres = optim.Adam(model.parameters(), 2e-3), torch.randn(40, 24)

    def loss_of(count: int, reseeds: bool = False) -> Any:
        x = centres[torch.randint(40, (count,))] + 0.1 * torch.randn(count, 24)
        z = model.encoder(x)
        nearest = torch.cdist(z, model.codebook).argmin(1)
        codes = model.codebook[nearest]
        if z.requires_grad:
            model.codebook[nearest] = codes.lerp(z.detach(), 0.1)
        if reseeds:
            unused = torch.bincount(nearest, minlength=64) == 0
            model.codebook[unused] = z.detach()[: int(unused.sum())]
        return mse_loss(model.decoder(z + (codes - z).detach()), x) + 0.25 * mse_loss(z, codes)

    def advance(step: int) -> None:
        descend(optimizer, loss_of(256, reseeds=step % 70 == 5))

    return own_loop(folder, advance, {"model": model, "optimizer": optimizer}, lambda _: loss_of(1024))


def adversarial(folder: Path) -> Losses:
    """The saved loss is the generator's, which rises and falls. The held-out one compares means and spreads."""
    generator, critic, centre = perceptron(8, 48, 48, 4), perceptron(4, 48, 48, 1), 2 * torch.randn(4)
    optimizers = [optim.Adam(net.parameters(), rate, (0.5, 0.99)) for net, rate in ((generator, 2e-4), (critic, 1e-3))]

    def advance(step: int) -> Any:
        fake = generator(torch.randn(64, 8))
        real = centre + 0.5 * torch.randn(64, 4)
        descend(optimizers[1], (softplus(critic(fake.detach())) + softplus(-critic(real))).mean())
        descend(optimizers[0], loss := softplus(-critic(fake)).mean())
        return {"loss": loss.detach()}

    def held_out(step: int) -> Any:
        fake = generator(torch.randn(2048, 8))
        return mse_loss(fake.mean(0), centre) + (fake.std(0) - 0.5).square().mean()

    parts = {
        "generator": generator,
        "discriminator": critic,
        "optimizer_g": optimizers[0],
        "optimizer_d": optimizers[1],
    }
    return own_loop(folder, advance, parts, held_out)


def late_embedding(folder: Path, fault: str = "") -> Losses:
    """The embedding joins an Adam with L2 decay at step 100, under a loss scaler. The fault shuffles the labels."""
    grammar = Grammar()
    model = nn.ModuleDict({"embedding": nn.Embedding(TOKENS, 32), "body": perceptron(32, 64, TOKENS)})
    nn.init.normal_(model.embedding.weight, std=0.3)
    optimizer = optim.Adam(model.body.parameters(), 5e-3, weight_decay=1e-4)
    scaler = torch.amp.GradScaler("cpu", growth_interval=50)

    def loss_of(text: Any, labels: Any) -> Any:
        return cross_entropy(model.body(model.embedding(text[:, :-1])).flatten(0, 1), labels[:, 1:].flatten())

    def advance(step: int) -> Any:
        if step == 100:
            optimizer.add_param_group({"params": model.embedding.parameters()})
        text = grammar.sample()
        model.zero_grad()
        scaler.scale(loss_of(text, text.roll(1, 0) if fault and step > FAULT_STEP else text)).backward()
        scaler.step(optimizer)
        scaler.update()
        return {"val_loss": 0}

    parts = {"model": model, "optimizer": optimizer, "scaler": scaler}
    return own_loop(folder, advance, parts, lambda _: loss_of(grammar.held_out, grammar.held_out))


HEALTHY: dict[str, Callable[[Path], Losses]] = {
    "mixture": mixture,
    "curriculum": curriculum,
    "averaged-convnet": averaged_convnet,
    "codebook": autoencoder_with_codebook,
    "adversarial": adversarial,
    "late-embedding": late_embedding,
}
FAILING: dict[str, Callable[[Path], Losses]] = {
    "router-collapses": lambda folder: mixture(folder, "router"),
    "blow-up-between-saves": lambda folder: blow_up_between_saves(folder, "data"),
    "average-stops": lambda folder: averaged_convnet(folder, "average"),
    "left-in-eval-mode": lambda folder: averaged_convnet(folder, "eval mode"),
    "moments-lost": lambda folder: averaged_convnet(folder, "moments"),
    "labels-shuffled": lambda folder: late_embedding(folder, "labels"),
}


def is_right(name: str, first_bad: str | None) -> bool:
    """A fault must be blamed on the first or second save after it."""
    if name in HEALTHY or first_bad is None:
        return name in HEALTHY and first_bad is None
    return int(Path(first_bad).stem.rpartition("-")[2]) - FAULT_STEP in (SAVE_EVERY, 2 * SAVE_EVERY)
