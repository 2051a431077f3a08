#!/usr/bin/env python3
"""Write components/loaders.json from the installed transformers and diffusers. docs/loaders.md describes the table."""

import argparse
import json
import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import diffusers
import huggingface_hub.constants
import transformers
from loaders import classes, configs, diffusion, rules

TABLE = Path(__file__).resolve().parent.parent / "components/loaders.json"
Entries = dict[str, Any]


def entries_of_type(model_type: str) -> Entries:
    if model_type == "diffusers":
        return diffusion.entries()
    found = configs.entries(model_type)
    own, described = classes.entries(model_type)
    if own and f"config {model_type}" in found:
        found[f"classes {model_type}"] = own
    return found | described


def merged(parts: Iterable[Entries]) -> Entries:
    """A class that several models hold has all that it has in any of them."""
    table: Entries = {}
    for part in parts:
        for key, entry in part.items():
            is_known_class = key.startswith("class ") and key in table
            table[key] = classes.united(table[key], entry) if is_known_class else table.get(key, entry)
    return table


def text_of(table: Entries) -> str:
    """One entry on each line, so that gpudiff parses only those that it needs. A repeated one names the first."""
    first_with: dict[str, str] = {}
    lines = []
    for key in sorted(table):
        text = json.dumps(table[key], separators=(",", ":"), allow_nan=False)
        first = first_with.setdefault(text, key)
        lines.append(f"{json.dumps(key)}:{text if first == key else json.dumps(first)}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the table would change")
    checks = parser.parse_args().check
    if os.environ.get("PYTHONHASHSEED") != "1":
        # Some config classes fill their settings from a set, whose order follows this seed.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "1"})
    huggingface_hub.constants.HF_HUB_OFFLINE = True  # Some default configs would fetch another from the hub.
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    diffusers.logging.set_verbosity(diffusers.logging.CRITICAL)
    general = {"versions": {"transformers": transformers.__version__, "diffusers": diffusers.__version__}}
    general |= configs.general_entries() | rules.entries()
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        parts = pool.map(entries_of_type, ["diffusers", *sorted(transformers.CONFIG_MAPPING.keys())], chunksize=1)
    text = text_of(merged([general, *parts]))
    if not checks:
        TABLE.write_text(text)
        return 0
    changed = sorted({line.split('":')[0] for line in set(text.splitlines()) ^ set(TABLE.read_text().splitlines())})
    print(f"{TABLE.name} is out of date in: {', '.join(changed[:20])}" if changed else f"{TABLE.name} is up to date")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
