"""The tiny checkpoints and manifests that record.py gives to a release."""

import json
import math
import random
import shutil
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

UNET = "model.diffusion_model."
CODES = {"F64": "d", "F32": "f", "F16": "e", "I64": "q", "U8": "B"}


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    values: Sequence[float]


Model = dict[str, Tensor]


def vector(values: Sequence[float], dtype: str = "F32") -> Tensor:
    return Tensor(dtype, [len(values)], values)


def noise(dtype: str, *shape: int) -> Tensor:
    return Tensor(dtype, list(shape), [random.gauss(0.1, 0.5) for _ in range(math.prod(shape))])


def moved(tensor: Tensor, step: float = 0.01) -> Tensor:
    return tensor._replace(values=[x + random.gauss(0, step) for x in tensor.values])


def save(path: Path, model: Model, title: str = "tiny") -> None:
    header: dict[str, object] = {"__metadata__": {"title": title}}
    data = b""
    for name, (dtype, shape, values) in model.items():
        start = len(data)
        data += struct.pack(f"<{len(values)}{CODES[dtype]}", *values)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_fine_tune(root: Path) -> None:
    base = {"layers.9.w": noise("F32", 4, 6), "layers.10.w": noise("F16", 3, 4), "norm": noise("F64", 5)}
    tuned = {name: moved(tensor) for name, tensor in base.items()}
    both = {"ids": vector([0, 1, 2], "I64")}
    base |= both | {"old": noise("F32", 2)}
    save(root / "base", base)
    save(root / "tuned", tuned | both | {"new": noise("F16", 2)}, "tuned")
    wrapped = base | {"layers.9.w": tuned["layers.9.w"]}
    save(root / "wrapped", {f"module.{name}": tensor for name, tensor in wrapped.items()})
    extremes = vector([math.nan, math.inf, 0, 1e-30, 1e6])
    save(root / "odd", {"layers.9.w": noise("F32", 5, 6), "norm": extremes, "ids": vector([0, 1, 3], "U8")})
    # More than 65,536 elements: two leaves of a digest, and two frames of an exact delta.
    wide = [i % 251 for i in range(65_540)]
    save(root / "wide", {"w": vector(wide, "U8")})
    save(root / "wider", {"w": vector([7, *wide[1:-1], 7, 7], "U8")})


def write_diffusion(root: Path) -> None:
    """Stable Diffusion in miniature, by way of --tables."""
    (root / "tables").mkdir()
    (root / "tables/UNET-v1-SD.txt").write_text("out.0.weight [100]\n")
    (root / "tables/VAE-v1-SD.txt").write_text("encoder.w [2]\nquant_conv.w [1]\n")
    (root / "tables/CLIP-v1-SD.txt").write_text("encoder.mlp.w [1]\nembeddings.position_ids [3]\n")
    clip = "cond_stage_model.transformer.text_model."
    model = {
        UNET + "out.0.weight": noise("F32", 100),
        "first_stage_model.encoder.w": noise("F32", 2),
        "first_stage_model.quant_conv.w": noise("F32", 1),
        clip + "encoder.mlp.w": noise("F32", 1),
        clip + "embeddings.position_ids": vector([0, 1, 1.2]),
        "model_ema.diffusion_modelout0weight": noise("F32", 100),
        "junk": noise("F32", 1),
    }
    save(root / "sd", model)
    save(root / "donor", model | {"first_stage_model.encoder.w": noise("F32", 2)})
    save(root / "broken", {name: tensor for name, tensor in model.items() if "quant_conv" not in name})
    shared = {UNET + "same": noise("F32", 2)}
    video = {UNET + "middle_block.3.w": noise("F16", 1, 2, 1, 3, 3), UNET + "same": noise("F32", 2)}
    save(root / "video", video | {UNET + "temporal": noise("F32", 1)})
    save(root / "image", shared | {UNET + "middle_block.2.w": noise("F32", 1, 2, 3, 3), "spare": noise("F32", 1)})


def training(steps: int) -> list[Model]:
    """Return a sound run, in which `c` stops moving after the fifth checkpoint."""
    run = [{name: noise("F32", 32) for name in ("layers.0.w", "layers.1.w", "c")}]
    for step in range(1, steps):
        run.append({name: t if name == "c" and step > 4 else moved(t) for name, t in run[-1].items()})
    return run


def write_runs(root: Path) -> None:
    def overwrite(model: Model, values: list[float]) -> None:
        model["layers.0.w"] = vector([*values, *model["layers.0.w"].values[len(values) :]])

    run = training(9)
    overwrite(run[4], [math.nan])
    overwrite(run[5], [1e5])
    overwrite(run[6], [0] * 20)
    run[7] = run[1]
    for step, model in enumerate(run, 1):
        save(root / f"run/step-{step}.safetensors", model)

    run = training(7)
    overwrite(run[2], [math.nan])
    run[5] = run[1]
    for step, model in enumerate(run, 1):
        save(root / f"rotating/step-{step}.safetensors", model)


def write_manifests(root: Path) -> None:
    jobs = [
        {"id": "check", "op": "diff", "inputs": ["base", "tuned"], "check": True},
        {"op": "fingerprint", "inputs": ["wide"]},
        {"op": "delta", "inputs": ["base", "tun*"], "output": "state/deltas/{name}.safetensors"},
        {"id": "stats", "op": "stats", "inputs": ["state/deltas/tuned.safetensors"]},
    ]
    (root / "jobs.json").write_text(json.dumps({"out": "out", "defaults": {"dtype": "f16"}, "jobs": jobs}) + "\n")
    jobs = [
        {"id": "first", "op": "cast", "inputs": ["absent"], "output": "cast.pt"},
        {"id": "second", "op": "stats", "inputs": ["cast.pt"]},
    ]
    (root / "missing.json").write_text(json.dumps(jobs) + "\n")


def write_all(root: Path, checkout: Path) -> None:
    random.seed(0)
    for write in (write_fine_tune, write_diffusion, write_runs, write_manifests):
        write(root)
    shutil.copy(checkout / "tests/fixtures/torch/zip_protocol2.ckpt", root / "model.ckpt")
    shutil.copy(checkout / "tests/fixtures/gguf/little.gguf", root / "model.gguf")
