#!/usr/bin/env python3
"""Train the twelve runs of trials/practice.py, audit each, and print how many were judged right."""

import argparse
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
import transformers
from trials import practice
from trials.auditing import audit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs in this new folder")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    right = Counter[bool]()
    for seed in options.seeds:
        for name, train in (practice.HEALTHY | practice.FAILING).items():
            with tempfile.TemporaryDirectory() as scratch:
                folder = (options.keep or Path(scratch)) / f"{name}-{seed}"
                torch.manual_seed(seed)
                losses = " ".join(f"{loss:.2f}" for loss in train(folder))
                report = audit(folder)
            is_right = practice.is_right(name, report["first_bad"])
            right[name in practice.HEALTHY] += is_right
            errors = [one for one in report["findings"] if one["severity"] == "error"]
            said = f"{Path(errors[0]['checkpoint']).name}: {errors[0]['message']}" if errors else "good"
            print(
                f"{'right' if is_right else 'WRONG'}  {name}, seed {seed}: {said}\n       held out: {losses}",
                flush=True,
            )
    each = len(options.seeds) * len(practice.HEALTHY)
    print(f"Healthy: {right[True]} of {each} right. Failing: {right[False]} of {each} right.")
    return 0 if right.total() == 2 * each else 1


if __name__ == "__main__":
    sys.exit(main())
