"""Seeded benchmark inputs with the shapes of real models and bell-shaped weights."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import gguf
import torch
from fixtures import gguf_files
from safetensors.torch import save_file

BUILD = Path(__file__).resolve().parents[2] / "build"

Shapes = dict[str, tuple[int, ...]]
Weights = dict[str, torch.Tensor]


def llama(layers: int) -> Shapes:
    width, hidden = 1280, 3840
    block: Shapes = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    block |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    block |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes: Shapes = {"model.embed_tokens.weight": (32000, width), "model.norm.weight": (width,)}
    return shapes | {f"model.layers.{i}.{name}.weight": shape for i in range(layers) for name, shape in block.items()}


def experts() -> Shapes:
    return {f"model.layers.{layer}.mlp.experts.{i}.weight": (32, 64) for layer in range(60) for i in range(1000)}


def initial(shapes: Shapes, dtype: torch.dtype) -> Weights:
    torch.manual_seed(0)
    return {name: (torch.randn(shape) * (0.01 + 0.04 * torch.rand(()))).to(dtype) for name, shape in shapes.items()}


def trained(weights: Weights) -> Weights:
    return {name: (x.float() + 0.001 * torch.randn(x.shape)).to(x.dtype) for name, x in weights.items()}


def write_pair(folder: Path, name: str, shapes: Shapes, dtype: torch.dtype) -> None:
    base = initial(shapes, dtype)
    save_file(base, folder / f"{name}-base.safetensors")
    save_file(trained(base), folder / f"{name}-tuned.safetensors")


def write_gguf(folder: Path) -> None:
    weights = initial(llama(10), torch.float32)
    for kind in (gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.Q8_0):
        writer = gguf.GGUFWriter(folder / f"llm-{kind.name.lower()}.gguf", "llama")
        for name, tensor in weights.items():
            stored = kind if tensor.ndim > 1 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(name, gguf.quantize(tensor.numpy(), stored), raw_dtype=stored)
        gguf_files.finish(writer)


def write_fine_tune(folder: Path) -> None:
    torch.manual_seed(0)
    weights = {name: 0.02 * torch.randn(shape) for name, shape in llama(20).items()}
    base, tuned = pair_of("tune")
    save_file({name: x.bfloat16() for name, x in weights.items()}, folder / base)
    save_file({name: (x + 1e-4 * torch.randn(x.shape)).bfloat16() for name, x in weights.items()}, folder / tuned)
    command = [str(BUILD / "gpudiff"), "delta", base, tuned, "--exact", "-o", "tune-delta.safetensors", "--quiet"]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)


def pair_of(name: str) -> list[str]:
    return [f"{name}-base.safetensors", f"{name}-tuned.safetensors"]


WORKLOADS: dict[str, tuple[list[str], Callable[[Path], None]]] = {
    "llm": (pair_of("llm"), lambda folder: write_pair(folder, "llm", llama(20), torch.bfloat16)),
    "f32": (pair_of("f32"), lambda folder: write_pair(folder, "f32", llama(10), torch.float32)),
    "gguf": (["llm-f16.gguf", "llm-q8_0.gguf"], write_gguf),
    "tune": ([*pair_of("tune"), "tune-delta.safetensors"], write_fine_tune),
    "many": (pair_of("many"), lambda folder: write_pair(folder, "many", experts(), torch.bfloat16)),
}


def files_of(workload: str, folder: Path) -> list[Path]:
    """Return a workload's files, writing them unless they are there."""
    names, write = WORKLOADS[workload]
    paths = [folder / name for name in names]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
    return paths
