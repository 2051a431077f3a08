#!/usr/bin/env python3
"""Train small models, plant each fault in each checkpoint from the fourth on, and count what `audit` finds."""

import argparse
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from trials.auditing import audit
from trials.faults import TENSOR_FAULTS
from trials.training import RECIPES, Recipe, Weights, train


def save(path: Path, weights: Weights, optimizer: dict[str, Any]) -> None:
    if path.suffix == ".pt":
        torch.save({"model": weights, "optimizer": optimizer}, path)
    else:
        save_file(weights, path)


def plant(paths: list[Path], index: int, weights: Weights, rng: random.Random) -> Iterator[tuple[str, str | None]]:
    """Damage one checkpoint in each way in turn, and yield the fault with the tensor to blame."""
    path, sound = paths[index], paths[index].read_bytes()
    for fault, apply in TENSOR_FAULTS.items():
        damaged = {name: tensor.clone() for name, tensor in weights.items()}
        culprit = apply(damaged, rng)
        save(path, damaged, {})
        yield fault, culprit
    # The newest checkpoint would be pending, not bad, if it were recent.
    path.write_bytes(sound[: rng.randrange(len(sound))])
    subprocess.run(["touch", "--date=1 hour ago", path], check=True)
    yield "a truncated file", None
    for fault, source in (("a copy of the previous", index - 1), ("a copy of an older one", rng.randrange(index - 1))):
        path.write_bytes(paths[source].read_bytes())
        yield fault, None
    path.write_bytes(sound)


def try_run(recipe: Recipe, seed: int, folder: Path, tally: dict[str, list[bool]]) -> None:
    paths, saved = [], []
    for step, weights, optimizer in train(recipe, seed):
        paths.append(folder / f"step-{step}.{recipe.extension}")
        saved.append(weights)
        save(paths[-1], weights, optimizer)
    errors = [finding for finding in audit(folder)["findings"] if finding["severity"] == "error"]
    tally["healthy run: no error"].append(not errors)
    if errors:
        print(recipe, seed, errors[:3], file=sys.stderr)
        return
    rng = random.Random(seed)
    for index in range(3, len(paths)):
        for fault, culprit in plant(paths, index, saved[index], rng):
            report = audit(folder)
            bad = [model["path"] for model in report["models"] if model["verdict"] == "bad"]
            named = culprit is None or any(
                f["tensor"] == culprit and f["severity"] == "error" for f in report["findings"]
            )
            tally[fault].append(bad == [str(paths[index])] == [report["first_bad"]] and named)
            if not tally[fault][-1]:
                print(recipe, seed, paths[index].name, fault, culprit, report["findings"][:2], file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    torch.set_num_threads(1)
    tally: dict[str, list[bool]] = defaultdict(list)
    for seed in parser.parse_args().seeds:
        for recipe in RECIPES:
            with tempfile.TemporaryDirectory() as folder:
                try_run(recipe, seed, Path(folder), tally)
    print("| Case | Right | Trials |\n| --- | --- | --- |")
    for case, results in tally.items():
        print(f"| {case} | {sum(results)} | {len(results)} |")
    return 0 if all(all(results) for results in tally.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
