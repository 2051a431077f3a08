"""A program that follows docs/python.md. Run among a release's inputs, it prints what it was given as JSON."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpudiff


def signature_of(function: Callable[..., object]) -> dict[str, object]:
    """Positional parameters keep their place, and keywords their default."""
    parameters = inspect.signature(function).parameters.values()
    return {
        "positional": [p.name for p in parameters if p.kind != p.KEYWORD_ONLY],
        "keywords": {p.name: repr(p.default) for p in parameters if p.kind == p.KEYWORD_ONLY},
    }


def outcome_of(name: str, *inputs: Any, **options: Any) -> dict[str, object]:
    try:
        report = getattr(gpudiff, name)(*inputs, **options)
    except gpudiff.Error as cause:
        return {"error": str(cause), "report": cause.report}
    return {"ok": report.ok, "is_dict": isinstance(report, dict), "report": report}


OPS = "inspect stats diff fingerprint audit delta apply cast merge prune extract replace remove transplant run_manifest"
OUT = "out.safetensors"
calls = [
    outcome_of("inspect", "base", Path("tuned"), include=["layers.*", "norm"]),
    outcome_of("stats", "gptq", decode=True, report=Path("stats.csv")),
    outcome_of("diff", "base", "tuned", atol=1e-3, check=True),
    outcome_of("diff", Path("llama"), Path("llama"), check=True, same_config=True),
    outcome_of("diff", "base", "absent"),
    outcome_of("fingerprint", "base", hashes=True),
    outcome_of("audit", "run", ignore="frozen"),
    outcome_of("delta", "base", "tuned", exact=True, dry_run=True),
    outcome_of("apply", "llama", "lora", scale=0.5, output=Path(OUT)),
    outcome_of("cast", "llama", dtype="bf16", output="half/"),
    outcome_of("merge", "llama", "code", weights=[1, 3], output=OUT),
    outcome_of("prune", "sd", tables="tables", output=OUT),
    outcome_of("extract", "sd", tables="tables", component="vae", output=OUT),
    outcome_of("replace", "sd", "donor", tables="tables", component="vae", output=OUT),
    outcome_of("remove", "sd", tables="tables", component="clip", output=OUT),
    outcome_of("transplant", "video", "image", output=OUT),
    outcome_of("run_manifest", {"jobs": [{"op": "stats", "inputs": ["trainer/*-10"]}]}, resume=True),
    outcome_of("run_manifest", Path("missing.json")),
]
print(json.dumps({"signatures": {name: signature_of(getattr(gpudiff, name)) for name in OPS.split()}, "calls": calls}))
