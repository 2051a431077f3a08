"""Models of a given size, written with torch alone, since a GPU node may have nothing else."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import torch

TENSORS = 16
TUNES = 4
Q4_K_VALUES, Q4_K_BYTES = 256, 144


def weights(count: int, step: int, device: str) -> Iterator[torch.Tensor]:
    """Yield one model's tensors; each `step` lies a little further from the first."""
    generator = torch.Generator(device)
    for index in range(TENSORS):
        generator.manual_seed(index)
        start = 0.02 * torch.randn(count, generator=generator, device=device)
        for _ in range(step):
            start += 3e-4 * torch.randn(count, generator=generator, device=device)
        yield start


def write_safetensors(path: Path, count: int, dtype: torch.dtype, step: int, device: str) -> None:
    size = count * dtype.itemsize
    name = {torch.bfloat16: "BF16", torch.float32: "F32"}[dtype]
    entries = {
        f"w{i}.weight": {"dtype": name, "shape": [count // 256, 256], "data_offsets": [i * size, (i + 1) * size]}
        for i in range(TENSORS)
    }
    header = json.dumps(entries).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for tensor in weights(count, step, device):
            file.write(tensor.to(dtype).view(torch.uint8).cpu().numpy())


def write_q4_k(path: Path, count: int, device: str) -> None:
    """Write a GGUF of random codes under ordinary scales."""
    blocks = count // Q4_K_VALUES
    header = b"GGUF" + struct.pack("<IQQ", 3, TENSORS, 0)
    for i in range(TENSORS):
        name = f"w{i}.weight".encode()
        header += struct.pack("<Q", len(name)) + name
        header += struct.pack("<IQQIQ", 2, Q4_K_VALUES, blocks, 12, i * blocks * Q4_K_BYTES)
    with path.open("wb") as file:
        file.write(header + bytes(-len(header) % 32))
        for _ in range(TENSORS):
            raw = torch.randint(256, (blocks, Q4_K_BYTES), dtype=torch.uint8, device=device)
            raw[:, :4] = (1e-4 * (1 + torch.rand(blocks, 2, device=device))).half().view(torch.uint8)
            file.write(raw.cpu().numpy())


def write_all(folder: Path, bf16_bytes: int, device: str) -> None:
    """Write run/step-0 to step-4 in BF16, f32-0 and -1 of as many bytes, q4_k, and a manifest on the run."""
    count = bf16_bytes // 2 // TENSORS
    (folder / "run").mkdir(parents=True)
    for step in range(TUNES + 1):
        write_safetensors(folder / f"run/step-{step}.safetensors", count, torch.bfloat16, step, device)
    for step in range(2):
        write_safetensors(folder / f"f32-{step}.safetensors", count // 2, torch.float32, step, device)
    write_q4_k(folder / "q4_k.gguf", count, device)
    tunes = [f"run/step-{step}.safetensors" for step in range(1, TUNES + 1)]
    jobs = [{"op": "diff", "inputs": ["run/step-0.safetensors", tune]} for tune in tunes]
    jobs += [{"op": op, "inputs": [tune]} for op in ("stats", "fingerprint") for tune in tunes]
    (folder / "jobs.json").write_text(json.dumps(jobs))
