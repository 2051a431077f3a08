#!/usr/bin/env python3
"""Fine-tune a pretrained encoder with the transformers Trainer: well, with a learning-rate burst, and uphill.

Needs transformers and accelerate. Each run is made with both plans, which differ in how far a fault gets before a save.
"""

import argparse
import random
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = [
    "bread cheese soup apple rice pepper butter salad onion cake",
    "tennis goal coach league match referee sprint medal stadium team",
    "rain cloud storm frost wind thunder snow fog drought sunshine",
    "bank loan price market profit tax debt wage budget invoice",
]
FILLER = "the a of new old some very about with today people said good long after"


class Plan(NamedTuple):
    save_steps: int
    steps: int
    first_faulty_step: int


PLANS = [Plan(10, 80, 51), Plan(20, 100, 61)]


def examples(steps: int) -> list[dict[str, Any]]:
    """Name the topic of a few words among filler. One label in twenty is random, so single losses are noisy."""
    tokenizer, rng, rows = AutoTokenizer.from_pretrained(MODEL), random.Random(0), []
    for _ in range(8 * steps):
        topic = rng.randrange(len(TOPICS))
        words = rng.sample(TOPICS[topic].split(), 3) + rng.sample(FILLER.split(), 3)
        rng.shuffle(words)
        label = topic if rng.random() > 0.05 else rng.randrange(len(TOPICS))
        rows.append({**tokenizer(" ".join(words), padding="max_length", truncation=True, max_length=8), "label": label})
    return rows


def fine_tune(kind: str, plan: Plan, folder: Path) -> None:
    set_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(TOPICS))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def rate_factor(done: int) -> float:
        bursts = kind == "burst" and 0 <= done + 1 - plan.first_faulty_step < 5
        return min(1, (done + 1) / 5) * (1 - done / (2 * plan.steps)) * (100 if bursts else 1)

    def ascend(*_: Any) -> None:
        if kind == "ascent" and schedule.last_epoch + 1 >= plan.first_faulty_step:
            for parameter in model.parameters():
                parameter.grad.neg_()

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
    optimizer.register_step_pre_hook(ascend)
    arguments = TrainingArguments(
        str(folder),
        max_steps=plan.steps,
        per_device_train_batch_size=8,
        save_steps=plan.save_steps,
        logging_steps=2,
        use_cpu=True,
        disable_tqdm=True,
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=examples(plan.steps), optimizers=(optimizer, schedule)).train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets healthy, burst and ascent runs, 11 GB in all")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    for plan in PLANS:
        for kind in ("healthy", "burst", "ascent"):
            fine_tune(kind, plan, folder / f"every{plan.save_steps}" / kind)


if __name__ == "__main__":
    main()
