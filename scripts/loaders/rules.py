"""The renames and conversions that transformers makes between a file and the live model."""

import re
from typing import Any

from transformers.conversion_mapping import _build_checkpoint_conversion_mapping


def described(rule: Any) -> dict[str, Any]:
    sources = rule.compiled_sources
    entry = {
        "pattern": re.sub(r"\(\?P<g\d+>", "(", sources.pattern),
        "groups": [sources.groupindex[f"g{number}"] for number in range(len(rule.source_patterns))],
        "targets": rule.target_patterns,
    }
    if type(rule).__name__ == "GroupWeightRename":
        entry["together"] = True
    if type(rule).__name__ == "LayerPairCollapse":
        # What it does is in code, so it stands as a conversion that gpudiff cannot follow.
        entry |= {"pattern": f"({rule.pattern.pattern})", "groups": [1], "steps": [{"op": type(rule).__name__}]}
    if hasattr(rule, "offset"):
        entry["offset"] = rule.offset
    if hasattr(rule, "operations"):
        entry["steps"] = [
            {"op": type(step).__name__} | {key: item for key, item in vars(step).items() if item is not None}
            for step in rule.operations
        ]
    return entry


def entries() -> dict[str, Any]:
    """By class name or model type, as transformers looks them up."""
    mapping = _build_checkpoint_conversion_mapping()
    return {f"rules {key}": [described(rule) for rule in rules] for key, rules in mapping.items()}
