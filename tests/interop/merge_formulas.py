"""The merge methods and DARE's generator in NumPy, from docs/merging.md."""

import numpy as np
import xxhash


def mixed(x, steps):
    for shift, factor in steps:
        x = (x ^ (x >> x.dtype.type(shift))) * x.dtype.type(factor)
    return x


def scrambled(x):
    return mixed(x, [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)])


def dare_mask(seed, number, name, count, density):
    key = np.uint64(xxhash.xxh3_128(f"{seed} {number} {name}".encode()).intdigest() >> 64)
    tile, index = np.divmod(np.arange(count, dtype=np.uint64), np.uint64(65536))
    state = key + (tile + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    keys = mixed(state, [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)])
    low, high = keys.astype(np.uint32), (keys >> np.uint64(32)).astype(np.uint32)
    return scrambled(scrambled(index.astype(np.uint32) ^ low) ^ high) >> 1 < int(density * 2**31)


def largest(difference, density):
    keep = np.zeros(difference.size, bool)
    order = np.argsort(-np.abs(difference.astype(np.float32)), kind="stable")
    keep[order[: max(1, int(density * difference.size))]] = True
    return keep


def slerp(a, b, t):
    cosine = a @ b / (np.linalg.norm(a) or 1) / (np.linalg.norm(b) or 1)
    if abs(cosine) > 0.9995:
        return (1 - t) * a + t * b
    angle = np.arccos(cosine)
    return (np.sin((1 - t) * angle) * a + np.sin(t * angle) * b) / np.sin(angle)


def merge(name, inputs, method, weights=None, t=0.5, scale=1, density=1, seed=0):
    """Merge flat float64 arrays. The first is the base, if the method has one."""
    if method == "slerp":
        return slerp(*inputs, t)
    if method == "linear":
        return np.average(inputs, axis=0, weights=weights)
    base, *models = inputs
    weights = np.array(weights or [1.0] * len(models))[:, None]
    differences = np.array(models) - base
    for number, difference in enumerate(differences, 1):
        if method == "ties":
            difference *= largest(difference, density)
        elif density < 1:
            whole = np.abs(difference).sum()
            difference *= dare_mask(seed, number, name, base.size, density)
            kept = np.abs(difference).sum()
            difference *= whole / kept if min(whole, kept) >= 1e-7 else 1
    terms = weights * differences
    agrees = np.sign(terms) == np.where(terms.sum(0) >= 0, 1, -1) if method.endswith("ties") else True
    divisor = (weights * agrees).sum(0) if method == "ties" else np.ones(1)
    return base + scale * (terms * agrees).sum(0) / np.where(divisor == 0, 1, divisor)
