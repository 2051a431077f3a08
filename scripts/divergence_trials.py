#!/usr/bin/env python3
"""Train six recipes well and badly, and count the runs in which `audit` names the right first bad checkpoint."""

import argparse
import sys
import tempfile
from pathlib import Path

from trials.auditing import audit
from trials.divergence import RECIPES, make_run


def is_judged_right(name: str, fails: bool, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        expected = make_run(name, fails, seed, Path(folder) / name)
        report = audit(Path(folder) / name)
    found = report["first_bad"] and Path(report["first_bad"]).name
    if found != expected:
        print(f"{name}, seed {seed}: expected {expected}, got {found}", report["findings"][:2], file=sys.stderr)
    return bool(found == expected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    print("| Recipe | Healthy: right | Failing: right | Runs of each |\n| --- | --- | --- | --- |")
    wrong = 0
    for name in RECIPES:
        healthy, failing = (sum(is_judged_right(name, fails, seed) for seed in seeds) for fails in (False, True))
        print(f"| {name} | {healthy} | {failing} | {len(seeds)} |", flush=True)
        wrong += 2 * len(seeds) - healthy - failing
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
