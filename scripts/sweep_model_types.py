#!/usr/bin/env python3
"""Hold `diff` to transformers, and `apply` and `delta --rank` to PEFT, on a tiny model of every type that builds."""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
import transformers
from loaders import adapter_trials, tiny
from safetensors.torch import load_file, save_file

BINARY = os.environ.get("GPUDIFF", str(Path(__file__).resolve().parent.parent / "build/gpudiff"))
WEIGHTS = "model.safetensors"
# The least share of the types that must have each outcome.
TARGETS = {
    "own state passes": 0.95,
    "own config passes": 0.95,
    "a change fails": 1,
    "a lost weight fails": 1,
    "its audit passes": 0.99,
}
LEAST_ADAPTED = 0.9


def failures(a: Path, b: Path, *options: str) -> list[str]:
    command = [BINARY, "diff", str(a), str(b), "--max-rel-l2=0", "--json", "--device=cpu", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"{' '.join(command)} ended with {done.returncode}: {done.stderr}")
    return [f"{failure['name']}: {failure['reason']}" for failure in json.loads(done.stdout)["failures"]]


def findings(model: Path) -> list[str]:
    done = subprocess.run([BINARY, "audit", model, "--json", "--device=cpu"], capture_output=True, check=False)
    errors = [finding for finding in json.loads(done.stdout)["findings"] if finding["severity"] == "error"]
    return [f"{finding['tensor']}: {finding['message']}" for finding in errors]


def copy_with(source: Path, target: Path, weights: dict[str, Any]) -> Path:
    target.mkdir()
    shutil.copy(source / "config.json", target)
    save_file(weights, target / WEIGHTS, {"format": "pt"})
    return target


def write_variants(model_type: str, folder: Path) -> None:
    """Writes nothing more once a step of transformers' fails."""
    kind = tiny.class_of(model_type)
    if kind is None or (settings := tiny.settings_for(kind)) is None:
        return
    model = tiny.random_model(kind, settings)
    model.save_pretrained(folder / "saved")
    (folder / "saved/generation_config.json").unlink(missing_ok=True)
    live, stored = dict(model.state_dict()), load_file(folder / "saved" / WEIGHTS)
    torch.save(live, folder / "live.pt")

    # Those that the folder holds under other names are the likeliest to be overlooked.
    choice = random.Random(model_type).choice
    learned = sorted(name for name, tensor in model.named_parameters(remove_duplicate=False) if tensor.numel())
    name = choice([name for name in learned if name not in stored] or learned)
    changed = live[name].clone().contiguous()
    changed.view(-1)[-1] += 1
    torch.save(live | {name: changed}, folder / "changed.pt")
    storages = Counter(tensor.data_ptr() for tensor in live.values())
    alone = [name for name in stored if stored[name].numel() and (name not in live or name in learned)]
    alone = [name for name in sorted(alone) if name not in live or storages[live[name].data_ptr()] == 1]
    name = choice([name for name in alone if name.endswith("lm_head.weight")] or alone)
    copy_with(folder / "saved", folder / "lost", {key: tensor for key, tensor in stored.items() if key != name})

    (folder / "terse").mkdir()
    (folder / "terse" / WEIGHTS).symlink_to(f"../saved/{WEIGHTS}")
    terse = settings | {"model_type": model.config.model_type, "architectures": [kind.__name__]}
    (folder / "terse/config.json").write_text(json.dumps(terse))


def problems_in(folder: Path) -> dict[str, str]:
    """For each of TARGETS, what is wrong, or an empty text."""
    saved, live = folder / "saved", folder / "live.pt"
    problems = [
        (failures(live, saved) + failures(saved, live))[:2],
        failures(folder / "terse", saved, "--same-config")[:3],
        [] if failures(folder / "changed.pt", saved) else ["it passes"],
        [] if failures(live, folder / "lost") and failures(folder / "lost", saved) else ["it passes"],
        findings(saved)[:3],
    ]
    return {target: "; ".join(found) for target, found in zip(TARGETS, problems, strict=True)}


def tally_of(model_type: str, kept: Path | None) -> Counter[str]:
    """Prints what went wrong."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = (kept or Path(scratch)) / model_type
        folder.mkdir(parents=True)
        try:
            write_variants(model_type, folder)
        except Exception as cause:
            print(f"{model_type}: not built: {str(cause)[:100]!r}", flush=True)
        if not (folder / "terse/config.json").exists():
            return Counter()
        problems = problems_in(folder)
        finds_loss = bool(findings(folder / "lost"))
        adapted = adapter_trials.trials(BINARY, tiny.class_of(model_type), folder / "saved", folder) or {}
    lines = [f"not so that {target}: {problem}" for target, problem in problems.items() if problem]
    lines += [f"{op}: {outcome}" for op, outcome in adapted.items() if ":" in outcome]
    print("".join(f"{model_type}: {line}\n" for line in lines), end="", flush=True)
    held = ["built", *(target for target, problem in problems.items() if not problem)]
    held += ["its audit finds the lost weight"] * finds_loss
    return Counter(
        [*held, *["adapted"] * bool(adapted), *(f"{op} {outcome.split(':')[0]}" for op, outcome in adapted.items())]
    )


def meets_targets(tally: Counter[str]) -> bool:
    return (
        tally["built"] > 0
        and all(tally[target] >= share * tally["built"] for target, share in TARGETS.items())
        and all(
            tally[f"{op} matches"] >= LEAST_ADAPTED * tally["adapted"] and not tally[f"{op} wrong"]
            for op in ("apply", "extract")
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", help="all of them by default")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the models in this new folder")
    options = parser.parse_args()
    huggingface_hub.constants.HF_HUB_OFFLINE = True
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    types = (options.types or sorted(transformers.CONFIG_MAPPING.keys()))[:: options.every]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        tally = sum(pool.imap_unordered(partial(tally_of, kept=options.keep), types), Counter[str]())
    print(f"Of {len(types)} types: " + "; ".join(f"{name}: {count}" for name, count in tally.items()))
    return 0 if meets_targets(tally) else 1


if __name__ == "__main__":
    sys.exit(main())
