#!/usr/bin/env python3
"""Write tests/fixtures/packed: a small model in each packed layout, and its weights as its own library decodes them.

It runs on a CPU. CI does not install these libraries. Beside scripts/requirements.txt it needs:

    pip install transformers==5.27.1 accelerate 'mlx[cpu]==0.32.5' \\
        device-smi einops frozendict logbar loguru omegaconf pulp pydantic pypcre requests rich threadpoolctl
    pip install --no-deps auto-gptq==0.7.1 autoawq==0.2.9 bitsandbytes==0.50.2 compressed-tensors==0.21.0 \\
        gptqmodel==7.7.0 mlx-lm==0.32.2 nvidia-modelopt==0.49.0
"""

import json
import shutil
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gguf
import torch
from fixtures import gguf_files
from fixtures.packed import apple_mlx, bnb, compressed, gguf_scales, gptq_awq, model_optimizer
from fixtures.packed.sample import Sample, Tensors
from safetensors.torch import save

PACKED = Path(__file__).resolve().parent.parent / "tests/fixtures/packed"


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n")


def write_safetensors(path: Path, tensors: Tensors) -> None:
    path.write_bytes(save({name: tensor.detach().contiguous() for name, tensor in tensors.items()}))


def write_sample(folder: Path, sample: Sample) -> None:
    model = folder / "model"
    model.mkdir(parents=True)
    plain = {"norm.weight": (1 + torch.randn(6) / 8).bfloat16().float()}
    stored = sample.stored | plain
    if sample.gguf_types:
        writer = gguf.GGUFWriter(model / "model.gguf", "llama")
        for name, tensor in stored.items():
            writer.add_tensor(name, tensor.numpy(), raw_dtype=sample.gguf_types.get(name))
        gguf_files.finish(writer)
    else:
        write_safetensors(model / "model.safetensors", stored)
    for name, content in sample.settings.items():
        write_json(model / name, content)
    write_safetensors(folder / "expected.safetensors", {k: x.float() for k, x in (sample.expected | plain).items()})


def main() -> None:
    torch.set_num_threads(1)
    shutil.rmtree(PACKED, ignore_errors=True)
    index = {}
    for family in (gptq_awq, bnb, compressed, model_optimizer, apple_mlx, gguf_scales):
        for name, make in family.MAKERS.items():
            torch.manual_seed(zlib.crc32(name.encode()))  # So that a new fixture changes no other.
            sample = make()
            write_sample(PACKED / name, sample)
            libraries = ", ".join(f"{library} {version(library)}" for library in sample.libraries)
            index[name] = {"libraries": libraries, "tolerance": sample.tolerance}
    write_json(PACKED / "index.json", index)


if __name__ == "__main__":
    main()
