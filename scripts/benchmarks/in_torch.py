"""Each job as a careful streaming torch or NumPy script does it: a tensor at a time, with sums in float64.

It gives gpudiff's figures, but no digests and no report. As a program it prints the seconds that the job took, without
starting Python and importing torch: in_torch.py JOB THREADS FILE... [OUTPUT]
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors import safe_open

Figures = dict[str, float]

PIECE = 1 << 17  # Temporaries of this many values stay in the cache.


def tensors_of(path: str) -> Iterator[tuple[str, torch.Tensor]]:
    if path.endswith(".gguf"):
        for stored in gguf.GGUFReader(path, "c").tensors:
            yield stored.name, torch.from_numpy(gguf.dequantize(stored.data, stored.tensor_type)).reshape(-1)
        return
    with safe_open(path, "pt") as file:
        for name in file.offset_keys():
            yield name, file.get_tensor(name).reshape(-1)


def pairs_of(first: str, second: str) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    with safe_open(second, "pt") as file:
        for name, tensor in tensors_of(first):
            yield name, tensor, file.get_tensor(name).reshape(-1)


def pieces_of(x: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return tuple(x.split(PIECE)) if len(x) > PIECE else (x,)


def difference(a: torch.Tensor, b: torch.Tensor) -> Figures:
    rows = []
    for left, right in zip(pieces_of(a), pieces_of(b), strict=True):
        x, y = left.double(), right.double()
        d = (y - x).abs_()
        rows.append([float(s) for s in (d.max(), d.count_nonzero(), d.sum(), d @ d, x @ x, y @ y, x @ y)])
    changed, total, dd, aa, bb, ab = map(sum, list(zip(*rows, strict=True))[1:])
    return {
        "changed": changed,
        "max_abs": max(row[0] for row in rows),
        "mean_abs": total / len(a),
        "rel_l2": math.sqrt(dd / aa) if aa else math.nan,
        "cosine": ab / math.sqrt(aa * bb) if aa * bb else math.nan,
    }


def statistics(tensor: torch.Tensor) -> Figures:
    count = len(tensor)
    mean = sum(float(piece.double().sum()) for piece in pieces_of(tensor)) / count
    m2 = m3 = m4 = 0.0
    for piece in pieces_of(tensor):
        d = piece.double() - mean
        dd = d * d
        m2, m3, m4 = m2 + float(d @ d) / count, m3 + float(dd @ d) / count, m4 + float(dd @ dd) / count
    ordered = np.sort(tensor.float().numpy())  # NumPy's vectorised sort beats its quantile, and torch's.
    figures = {"mean": mean, "variance": m2, "zeros": float(np.count_nonzero(ordered == 0))}
    for name, share in {"min": 0, "25th_percentile": 0.25, "median": 0.5, "75th_percentile": 0.75, "max": 1}.items():
        rank = share * (count - 1)
        low, high = float(ordered[math.floor(rank)]), float(ordered[math.ceil(rank)])
        figures[name] = low + (high - low) * (rank % 1)
    return figures | ({"skewness": m3 / m2**1.5, "kurtosis": m4 / m2**2 - 3} if m2 else {})


def diff(first: str, second: str) -> dict[str, Figures]:
    return {name: difference(a, b) for name, a, b in pairs_of(first, second)}


def structure(*paths: str) -> set[tuple[str, str, tuple[int, ...]]]:
    """Return the names, dtypes and shapes that only one side has."""
    lone: set[tuple[str, str, tuple[int, ...]]] = set()
    for path in paths:
        with safe_open(path, "pt") as file:
            headers = {name: file.get_slice(name) for name in file.offset_keys()}
            lone ^= {(name, header.get_dtype(), tuple(header.get_shape())) for name, header in headers.items()}
    return lone


def stats(*paths: str) -> list[dict[str, Figures]]:
    return [{name: statistics(tensor) for name, tensor in tensors_of(path)} for path in paths]


def fingerprint(path: str) -> float:
    pieces = (piece for _, tensor in tensors_of(path) for piece in pieces_of(tensor))
    return sum(float(piece.half().float().sigmoid_().sub_(0.5).double().sum()) for piece in pieces)


def audit(*paths: str) -> list[dict[str, Figures]]:
    """Measure what the audit's rules look at: each tensor's extent, and its step from the checkpoint before."""

    def extent(x: torch.Tensor) -> Figures:
        low, high = x.aminmax()  # NaN and infinity show in these.
        return {"min": float(low), "max": float(high), "zeros": len(x) - float(x.count_nonzero())}

    steps = [{name: extent(b) | difference(a, b) for name, a, b in pairs_of(*pair)} for pair in pairwise(paths)]
    return [{name: extent(x) for name, x in tensors_of(paths[0])}, *steps]


def delta(base: str, tuned: str, output: str) -> None:
    """Write the differences in BF16, without a header."""
    with Path(output).open("wb") as file:
        for _, a, b in pairs_of(base, tuned):
            for left, right in zip(pieces_of(a), pieces_of(b), strict=True):
                file.write((right.float() - left.float()).bfloat16().view(torch.uint8).numpy())
        file.flush()
        os.fsync(file.fileno())


def extract(base: str, tuned: str, output: str) -> None:
    """Write the factors of rank 32 from a full SVD of each difference, without a header."""
    with safe_open(base, "pt") as a, safe_open(tuned, "pt") as b, Path(output).open("wb") as file:
        for name in a.offset_keys():
            u, s, v = torch.linalg.svd(b.get_tensor(name).float() - a.get_tensor(name).float(), full_matrices=False)
            file.write((u[:, :32] * s[:32]).numpy().tobytes() + v[:32].numpy().tobytes())


def matmul_rate() -> float:
    """Return the GFLOP/s of one core."""
    torch.set_num_threads(1)
    square = torch.rand(1536, 1536)
    square @ square
    start = time.perf_counter()
    square @ square
    return 2 * 1536**3 / (time.perf_counter() - start) / 1e9


JOBS: dict[str, Callable[..., object]] = {
    "diff": diff,
    "diff --structure-only": structure,
    "stats": stats,
    "fingerprint": fingerprint,
    "audit": audit,
    "delta --dtype bf16": delta,
    "delta --rank 32": extract,
}

if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    start = time.perf_counter()
    JOBS[sys.argv[1]](*sys.argv[3:])
    print(time.perf_counter() - start)
