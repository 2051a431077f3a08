#!/usr/bin/env python3
"""Fine-tune a pretrained encoder with the transformers Trainer: well, with a learning-rate burst, and uphill.

Needs transformers and accelerate. Both faults begin at step 61, so `checkpoint-80` is the first bad checkpoint.
"""

import argparse
import random
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STEPS, FIRST_FAULTY_STEP = 100, 61
TOPICS = [
    "bread cheese soup apple rice pepper butter salad onion cake",
    "tennis goal coach league match referee sprint medal stadium team",
    "rain cloud storm frost wind thunder snow fog drought sunshine",
    "bank loan price market profit tax debt wage budget invoice",
]
FILLER = "the a of new old some very about with today people said good long after"


def examples() -> list[dict[str, Any]]:
    """Name the topic of a few words among filler. One label in twenty is random, so single losses are noisy."""
    tokenizer, rng, rows = AutoTokenizer.from_pretrained(MODEL), random.Random(0), []
    for _ in range(8 * STEPS):
        topic = rng.randrange(len(TOPICS))
        words = rng.sample(TOPICS[topic].split(), 3) + rng.sample(FILLER.split(), 3)
        rng.shuffle(words)
        label = topic if rng.random() > 0.05 else rng.randrange(len(TOPICS))
        rows.append({**tokenizer(" ".join(words), padding="max_length", truncation=True, max_length=8), "label": label})
    return rows


def fine_tune(kind: str, folder: Path) -> None:
    set_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(TOPICS))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def rate_factor(done: int) -> float:
        bursts = kind == "burst" and 0 <= done + 1 - FIRST_FAULTY_STEP < 5
        return min(1, (done + 1) / 5) * (1 - done / (2 * STEPS)) * (100 if bursts else 1)

    def ascend(*_: Any) -> None:
        if kind == "ascent" and schedule.last_epoch + 1 >= FIRST_FAULTY_STEP:
            for parameter in model.parameters():
                parameter.grad.neg_()

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
    optimizer.register_step_pre_hook(ascend)
    arguments = TrainingArguments(
        str(folder),
        max_steps=STEPS,
        per_device_train_batch_size=8,
        save_steps=20,
        logging_steps=2,
        use_cpu=True,
        disable_tqdm=True,
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=examples(), optimizers=(optimizer, schedule)).train()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the runs healthy, burst and ascent, of 1.4 GB each")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    for kind in ("healthy", "burst", "ascent"):
        fine_tune(kind, folder / kind)


if __name__ == "__main__":
    main()
