#!/usr/bin/env python3
"""Fail if source code leaves the one road that docs/architecture.md describes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BELOW = {
    "core": set(),
    "io": {"core"},
    "remote": {"core", "io"},
    "kernels": {"core"},
    "formats": {"core", "io"},
    "weights": {"core", "io", "kernels", "formats"},
    "engine": {"core", "io", "weights", "kernels", "formats"},
    "report": {"core", "io", "formats"},
    "models": {"core", "io", "weights", "kernels", "formats"},
    "catalog": {"core", "formats"},
    "adapters": {"core", "weights", "kernels", "formats", "engine", "models"},
    "content": {"core", "weights", "kernels", "formats", "engine", "models"},
    "audit": {"core", "io", "weights", "kernels", "formats", "engine", "models", "report"},
    "lineage": {"core", "io", "kernels", "formats", "engine", "models", "adapters", "content", "audit", "report"},
    "ops": {
        "core",
        "io",
        "weights",
        "kernels",
        "formats",
        "engine",
        "report",
        "models",
        "adapters",
        "catalog",
        "content",
        "audit",
        "lineage",
    },
    "jobs": {"core", "io", "remote", "kernels", "formats", "engine", "report", "models", "ops"},
    "python": {"core", "report", "jobs"},
    "cli": {"core", "io", "engine", "report", "ops", "jobs"},
}
# What only the code under these paths may name, and what all other code does instead.
RESERVED = [
    (
        r"open_checkpoint|decode_weights|formats/open\.hpp",
        ("src/formats/open.", "src/weights/", "src/models/model."),
        "use open_model",
    ),
    (
        r"plain_name|rename_tensors|pair_(?:with_\w+|fused_experts|component)",
        ("src/models/", "src/content/", "src/lineage/"),
        "use pair_models",
    ),
]
NO_READING = r"\b(?:store|input_file|open_model|value_reader|audit_job)\b"


def problems_in(path: str, text: str) -> Iterator[str]:
    layer = path.split("/")[1] if path.startswith("src/") else "kernels"
    code = re.sub(r"//.*", "", text)
    for included in re.findall(r'^#include "(\w+)/', code, re.MULTILINE):
        if included not in {layer, "gpudiff", "embedded", *BELOW[layer]}:
            yield f"{path}: {layer} must not include {included}"
    for pattern, owners, remedy in RESERVED:
        if not path.startswith(owners) and (found := re.search(rf"\b(?:{pattern})\b", code)):
            yield f"{path}: it must not name {found[0]}; {remedy}"
    if path.startswith("src/audit/rules/") and (found := re.search(NO_READING, code)):
        yield f"{path}: it must not name {found[0]}; the audit's rules decide from what was read before"


def main() -> int:
    paths = sorted([*ROOT.glob("src/**/*.*"), *ROOT.glob("kernels/**/*.*")])
    problems = [problem for path in paths for problem in problems_in(str(path.relative_to(ROOT)), path.read_text())]
    print("\n".join(problems) or "layers: no upward includes, and one way to open and to pair")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
