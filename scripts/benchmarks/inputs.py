"""Seeded benchmark inputs with the shapes of real models and bell-shaped weights."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import torch
from fixtures import gguf_files
from safetensors.torch import load_file, save_file

from benchmarks import q4_k
from benchmarks.processes import BUILD

Shapes = dict[str, tuple[int, ...]]
Weights = dict[str, torch.Tensor]


def llama(layers: int, vocabulary: int = 32000) -> Shapes:
    width, hidden = 1280, 3840
    block: Shapes = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    block |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    block |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes: Shapes = {"model.embed_tokens.weight": (vocabulary, width), "model.norm.weight": (width,)}
    return shapes | {f"model.layers.{i}.{name}.weight": shape for i in range(layers) for name, shape in block.items()}


def smol_lm() -> Shapes:
    """Return the layers' matrices of SmolLM2-135M."""
    block: Shapes = {"q": (576, 576), "k": (192, 576), "v": (192, 576), "o": (576, 576)}
    block |= {"gate": (1536, 576), "up": (1536, 576), "down": (576, 1536)}
    return {f"model.layers.{i}.{name}_proj.weight": shape for i in range(30) for name, shape in block.items()}


def experts() -> Shapes:
    return {f"model.layers.{layer}.mlp.experts.{i}.weight": (32, 64) for layer in range(60) for i in range(1000)}


def stable_diffusion() -> Shapes:
    listing = subprocess.check_output([BUILD / "gpudiff_shapes", "UNET-v1-SD", "VAE-v1-SD", "CLIP-v1-SD"], text=True)
    return {name: tuple(map(int, sizes)) for name, *sizes in map(str.split, listing.splitlines())}


def initial(shapes: Shapes, dtype: torch.dtype) -> Weights:
    torch.manual_seed(0)
    return {name: (torch.randn(shape) * (0.01 + 0.04 * torch.rand(()))).to(dtype) for name, shape in shapes.items()}


def trained(weights: Weights) -> Weights:
    return {name: (x.float() + 3e-4 * torch.randn(x.shape)).to(x.dtype) for name, x in weights.items()}


def write_series(shapes: Callable[[], Shapes], dtype: torch.dtype, paths: list[Path]) -> None:
    weights = initial(shapes(), dtype)
    for i, path in enumerate(paths):
        weights = trained(weights) if i else weights
        save_file(weights, path)


def write_copies(paths: list[Path]) -> None:
    shutil.copyfile(files_of("llm", paths[0].parent)[0], paths[1])


def write_further(distance: float, paths: list[Path]) -> None:
    """Move each tensor of the base model by this share of its norm."""
    base = load_file(files_of("llm", paths[0].parent)[0])
    torch.manual_seed(1)
    moved = {name: x.float() + distance * x.float().std() * torch.randn(x.shape) for name, x in base.items()}
    save_file({name: x.bfloat16() for name, x in moved.items()}, paths[1])


def write_lora(paths: list[Path]) -> None:
    """Rank 16 on every layer's matrices of the `llm` model."""
    base = load_file(files_of("llm", paths[0].parent)[0])
    factors = {}
    for name, x in base.items():
        if name.endswith("_proj.weight"):
            module = "lora_unet_" + name.removesuffix(".weight").replace(".", "_")
            factors[f"{module}.lora_down.weight"] = 0.02 * torch.randn(16, x.shape[1])
            factors[f"{module}.lora_up.weight"] = 0.02 * torch.randn(x.shape[0], 16)
    save_file(factors, paths[1])


def write_third(paths: list[Path]) -> None:
    write_further(0.01, [paths[0], paths[2]])


def write_unrelated(paths: list[Path]) -> None:
    """With the base model's norms, as two runs of one recipe have, so that a rearrangement is not ruled out."""
    base = load_file(files_of("llm", paths[0].parent)[0])
    torch.manual_seed(1)
    save_file({name: (x.float().std() * torch.randn(x.shape)).bfloat16() for name, x in base.items()}, paths[1])


def write_gguf(paths: list[Path]) -> None:
    """Each file is named after its matrices' type."""
    weights = initial(llama(10), torch.float32)
    for path in paths:
        writer = gguf.GGUFWriter(path, "llama")
        for name, tensor in weights.items():
            kind = gguf.GGMLQuantizationType[path.stem.removeprefix("llm-").upper() if tensor.ndim > 1 else "F32"]
            blocks = q4_k.quantize(tensor.numpy()) if kind.name == "Q4_K" else gguf.quantize(tensor.numpy(), kind)
            writer.add_tensor(name, blocks, raw_dtype=kind)
        gguf_files.finish(writer)


def write_fine_tune(paths: list[Path]) -> None:
    torch.manual_seed(0)
    weights = {name: 0.02 * torch.randn(shape) for name, shape in llama(20).items()}
    base, tuned, delta = paths
    save_file({name: x.bfloat16() for name, x in weights.items()}, base)
    save_file({name: (x + 1e-4 * torch.randn(x.shape)).bfloat16() for name, x in weights.items()}, tuned)
    subprocess.check_output([BUILD / "gpudiff", "delta", base, tuned, "--exact", "-o", delta, "--quiet"])


def write_registry(paths: list[Path]) -> None:
    """Ten families of small models. Each is a step away from an earlier one of its family."""
    block: Shapes = {f"attn.{part}": (128, 128) for part in "qkvo"}
    block |= {"up": (256, 128), "down": (128, 256)}
    shapes: Shapes = {f"layers.{i}.{name}.weight": shape for i in range(4) for name, shape in block.items()}
    torch.manual_seed(0)
    for i, path in enumerate(paths):
        if i < 10:
            weights = {name: (0.02 * torch.randn(shape)).bfloat16() for name, shape in shapes.items()}
        else:
            weights = trained(load_file(paths[i % 10 + 10 * int(torch.randint(i // 10, ()))]))
        save_file(weights, path)


def pair_of(name: str) -> list[str]:
    return [f"{name}-base.safetensors", f"{name}-tuned.safetensors"]


WORKLOADS: dict[str, tuple[list[str], Callable[[list[Path]], None]]] = {
    "llm": (pair_of("llm"), partial(write_series, lambda: llama(20), torch.bfloat16)),
    "tenth": (pair_of("tenth"), partial(write_series, lambda: llama(2, 3200), torch.bfloat16)),
    "three": ([*pair_of("llm"), "llm-third.safetensors"], write_third),
    "twenty": (
        [f"twenty/model-{i}.safetensors" for i in range(20)],
        partial(write_series, lambda: llama(2, 3200), torch.bfloat16),
    ),
    "lora": (["llm-base.safetensors", "llm-lora.safetensors"], write_lora),
    "small": (pair_of("small"), partial(write_series, smol_lm, torch.bfloat16)),
    "copies": (["llm-base.safetensors", "llm-copy.safetensors"], write_copies),
    "near": (["llm-base.safetensors", "llm-near.safetensors"], partial(write_further, 0.03)),
    "far": (["llm-base.safetensors", "llm-far.safetensors"], partial(write_further, 0.1)),
    "unrelated": (["llm-base.safetensors", "llm-unrelated.safetensors"], write_unrelated),
    "f32": (pair_of("f32"), partial(write_series, lambda: llama(10), torch.float32)),
    "gguf": (["llm-f16.gguf", "llm-q8_0.gguf"], write_gguf),
    "q8_0": (["llm-q8_0.gguf"], write_gguf),
    "q4_k": (["llm-q4_k.gguf"], write_gguf),
    "sd": (pair_of("sd"), partial(write_series, stable_diffusion, torch.float16)),
    "many": (pair_of("many"), partial(write_series, experts, torch.bfloat16)),
    "tune": ([*pair_of("tune"), "tune-delta.safetensors"], write_fine_tune),
    "registry": ([f"registry/model-{i}.safetensors" for i in range(1000)], write_registry),
    "run": (
        [f"run/step-{step}.safetensors" for step in range(100, 900, 100)],
        partial(write_series, lambda: llama(5), torch.bfloat16),
    ),
}


def files_of(workload: str, folder: Path) -> list[Path]:
    """Return a workload's files, writing them unless they are there."""
    names, write = WORKLOADS[workload]
    paths = [folder / name for name in names]
    if not all(path.exists() for path in paths):
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        try:
            write(paths)
        except BaseException:
            paths[-1].unlink(missing_ok=True)  # Or the next run would take a partial file for a whole one.
            raise
    return paths
