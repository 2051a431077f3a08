"""Runs two builds on the example manifest and on every writing op. Usage: same_results.py BINARY OTHER_COMMAND...

Written files and digests must be equal. Other sums depend on the width of a vector, so their last digits may differ.
"""

import array
import json
import math
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAIR = ["base.safetensors", "tuned/chat.safetensors"]
THREE = ["tuned/chat.safetensors", "run/step-500.safetensors"]
FIXTURES = ROOT / "tests/fixtures"


def more_jobs():
    def writing(name, op, inputs, **options):
        return {"id": name, "op": op, "inputs": inputs, "output": f"more/{name}.safetensors", **options}

    for dtype in ("f32", "f16", "bf16", "f8_e4m3"):
        yield writing(f"cast-{dtype}", "cast", [str(FIXTURES / "gguf/blocks.gguf")], dtype=dtype, force=True)
    for model in sorted(FIXTURES.glob("packed/*/model")):
        yield writing(f"decoded-{model.parent.name}", "cast", [str(model)], dtype="f32")
    yield writing("exact", "delta", PAIR, exact=True)
    yield writing("restored", "apply", [PAIR[0], "more/exact.safetensors"])
    yield writing("lora", "delta", PAIR, rank=4)
    yield writing("wide-lora", "delta", ["0.safetensors", "1.safetensors"], rank=100, dtype="f32")
    yield writing("narrowed-lora", "cast", ["more/wide-lora.safetensors"], rank=20)
    yield writing("baked", "apply", [PAIR[0], "more/lora.safetensors"])
    for method in ("linear", "slerp"):
        yield writing(method, "merge", THREE, method=method)
    for method in ("ties", "dare_ties"):
        yield writing(method, "merge", THREE, method=method, base=PAIR[0], density=0.5)
    for name in ("model.safetensors", "gguf/blocks.gguf", "gguf/big.gguf", "objects/legacy.pt", "dcp", "zero/stage3"):
        for op in ("stats", "fingerprint"):
            yield {"id": f"{op}-{Path(name).name}", "op": op, "inputs": [str(FIXTURES / name)]}


def random_model(seed):
    """Large enough that the rounding in a factorisation shows in its result."""
    generator = random.Random(seed)
    data = array.array("f", (generator.gauss(0, 1) for _ in range(4 * 120_000))).tobytes()
    entry = {"dtype": "F32", "shape": [300, 400]}
    header = json.dumps({f"l{i}.weight": entry | {"data_offsets": [480_000 * i, 480_000 * (i + 1)]} for i in range(4)})
    return len(header).to_bytes(8, "little") + header.encode() + data


def results_of(command, folder):
    """Each build runs in the same folder, since reports hold paths."""
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("out"))
    for seed in (0, 1):
        (folder / f"{seed}.safetensors").write_bytes(random_model(seed))
    (folder / "more.json").write_text(json.dumps({"out": "more", "jobs": list(more_jobs())}))
    # The example's audit finds its planted fault.
    for manifest, status in (("jobs.json", 1), ("more.json", 0)):
        done = subprocess.run([*command, "--manifest", manifest], cwd=folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
    written = [path for part in ("out", "more") for path in (folder / part).rglob("[!.]*")]
    found = {str(path): path.read_bytes() for path in written if path.suffix == ".safetensors"}
    reports = [path for path in written if path.suffix == ".json" and not path.parent.name.startswith(".")]
    found |= {str(path): json.loads(path.read_text()) for path in reports if path.name != "summary.json"}
    shutil.rmtree(folder)
    return found


def differences(a, b, place=""):
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        for key in a:
            yield from differences(a[key], b[key], f"{place} {key}")
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for index, pair in enumerate(zip(a, b, strict=True)):
            yield from differences(*pair, f"{place} {index}")
    elif a != b and not (type(a) is type(b) is float and math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-13)):
        yield f"{place}: {a!r:.100} against {b!r:.100}"


with tempfile.TemporaryDirectory() as work:
    ours, theirs = (results_of(command, Path(work) / "examples") for command in (sys.argv[1:2], sys.argv[2:]))
files = sum(isinstance(result, bytes) for result in ours.values())
assert files > 30, files
if found := list(differences(ours, theirs)):
    sys.exit("\n".join(found))
print(f"The same from both builds: {files} written files and {len(ours) - files} reports")
