#!/usr/bin/env python3
"""Print GB/s of each op on CUDA, beside the CPU backend, a pinned copy and the same work in torch. Needs only torch."""

import json
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

TENSOR_BYTES = 1 << 24


def rate(total_bytes: int, action: Callable[[], object]) -> float:
    """Return the better of two runs; the first also warms caches."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        action()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return total_bytes / min(seconds) / 1e9


class Model:
    """A safetensors file of equal BF16 tensors."""

    def __init__(self, path: Path, total_bytes: int, device: str) -> None:
        self.path, self.device = path, device
        size = min(TENSOR_BYTES, total_bytes)
        self.count = total_bytes // size
        entries = {
            f"w{i}": {"dtype": "BF16", "shape": [size // 2], "data_offsets": [i * size, (i + 1) * size]}
            for i in range(self.count)
        }
        header = json.dumps(entries).encode()
        self.start = 8 + len(header)
        self.buffer = torch.empty(size, dtype=torch.uint8, pin_memory=device == "cuda")
        with path.open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            for _ in range(self.count):
                file.write((0.02 * torch.randn(size // 2, device=device)).bfloat16().view(torch.uint8).cpu().numpy())

    def tensors(self) -> Iterator[torch.Tensor]:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.start)
            while file.readinto(self.buffer.numpy()):
                yield self.buffer.to(self.device).view(torch.bfloat16)


def torch_diff(a: torch.Tensor, b: torch.Tensor) -> object:
    x, y = a.double(), b.double()
    d = (y - x).abs()
    return torch.stack([d.count_nonzero(), d.max(), d.sum(), d @ d, x @ x, y @ y, x @ y]).cpu()


def torch_stats(*pair: torch.Tensor) -> object:
    centred = [x.sort().values.double() - x.double().mean() for x in pair]
    return [torch.stack([x[len(x) // 2], *((x**k).sum() for k in (2, 3, 4))]).cpu() for x in centred]


TORCH_OPS: dict[str, Callable[[torch.Tensor, torch.Tensor], object]] = {
    "diff": torch_diff,
    "stats": torch_stats,
    "fingerprint": lambda a, b: [(x.half().float().sigmoid() - 0.5).sum().cpu() for x in (a, b)],
    "delta --dtype bf16 --dry-run": lambda a, b: (b.float() - a.float()).bfloat16().cpu(),
}


def run_in_torch(op: str, a: Model, b: Model) -> None:
    for pair in zip(a.tensors(), b.tensors(), strict=True):
        TORCH_OPS[op](*pair)


def main() -> None:
    binary, device, size = sys.argv[1], sys.argv[2], int(sys.argv[3]) << 20
    with tempfile.TemporaryDirectory() as folder:
        a, b = (Model(Path(folder, name), size, device) for name in "ab")
        bus = rate(size, lambda: [a.buffer.to(device, non_blocking=True, copy=True).numel() for _ in range(a.count)])
        print(f"A pinned copy to {device}: {bus:.2f} GB/s. gpudiff's rates include starting the process and CUDA.")
        print("| Op | CUDA, GB/s | Of the copy | CPU, GB/s | torch, GB/s |\n| --- | --- | --- | --- | --- |")
        for op in TORCH_OPS:
            command = [binary, *op.split(), str(a.path), str(b.path), "--quiet", "--device"]
            cuda, cpu = (
                rate(2 * size, partial(subprocess.run, [*command, name], check=True, stdout=subprocess.DEVNULL))
                for name in ("cuda", "cpu")
            )
            in_torch = rate(2 * size, partial(run_in_torch, op, a, b))
            print(f"| {op} | {cuda:.2f} | {cuda / bus:.0%} | {cpu:.2f} | {in_torch:.2f} |")


if __name__ == "__main__":
    main()
