"""Rounds weights to Q4_K, which gguf-py reads but cannot write."""

import numpy as np
from numpy.typing import NDArray


def six_bit_steps(sizes: NDArray[np.float32]) -> tuple[NDArray[np.float16], NDArray[np.uint8]]:
    """Return each block's unit, and its eight sizes in that unit."""
    unit = (sizes.max(1, keepdims=True) / 63).astype(np.float16)
    return unit, np.rint(sizes / np.maximum(unit.astype(np.float32), 1e-30)).clip(0, 63).astype(np.uint8)


def quantize(weights: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Span each run of 32 values from its least to its greatest."""
    runs = weights.reshape(-1, 8, 32)
    depth = np.maximum(-runs.min(2), 0)
    (d, scales), (dmin, mins) = six_bit_steps((runs.max(2) + depth) / 15), six_bit_steps(depth)
    step, floor = d.astype(np.float32) * scales, dmin.astype(np.float32) * mins
    codes = np.rint((runs + floor[..., None]) / np.maximum(step[..., None], 1e-30)).clip(0, 15).astype(np.uint8)
    fields = [
        d.view(np.uint8),
        dmin.view(np.uint8),
        *(part[:, :4] | part[:, 4:] >> 4 << 6 for part in (scales, mins)),
        scales[:, 4:] & 15 | mins[:, 4:] << 4,
        (codes[:, ::2] | codes[:, 1::2] << 4).reshape(-1, 128),
    ]
    return np.concatenate(fields, 1).astype(np.uint8).reshape(len(weights), -1)
