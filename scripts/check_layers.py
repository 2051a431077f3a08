#!/usr/bin/env python3
"""Fail if a source file includes a layer that is not below its own. docs/architecture.md explains the layers."""

import re
import sys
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
    "align": {"core", "weights", "kernels", "formats"},
    "catalog": {"core", "formats"},
    "rules": {"core", "io"},
    "adapters": {"core", "weights", "kernels", "formats", "engine", "align"},
    "ops": {"core", "io", "weights", "kernels", "formats", "engine", "report", "align", "adapters", "catalog", "rules"},
    "jobs": {"core", "io", "remote", "kernels", "formats", "engine", "report", "ops"},
    "cli": {"core", "io", "engine", "report", "ops", "jobs"},
}


def main() -> int:
    problems = []
    for path in sorted([*ROOT.glob("src/**/*.*"), *ROOT.glob("kernels/**/*.*")]):
        relative = path.relative_to(ROOT)
        layer = relative.parts[1] if relative.parts[0] == "src" else "kernels"
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE):
            if included not in {layer, "gpudiff", "embedded", *BELOW[layer]}:
                problems.append(f"{relative}: {layer} must not include {included}")
    print("\n".join(problems) or "layers: no upward includes")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
