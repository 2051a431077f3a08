"""What torch, NumPy and SciPy say that each result should be."""

import struct
import warnings

import numpy as np
import pytest
import scipy.stats
import torch
import xxhash


def raw(tensor):
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same_tensors(found, expected):
    """Bit for bit, but for the bits of NaN."""
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        keep = ~tensor.double().isnan().reshape(-1)
        assert torch.equal(~found[name].double().isnan().reshape(-1), keep), name
        found_bytes, expected_bytes = (
            np.frombuffer(raw(side), f"u{tensor.itemsize}")[keep.numpy()] for side in (found[name], tensor)
        )
        assert np.array_equal(found_bytes, expected_bytes), name


def assert_statistics(found, values):
    values = np.asarray(values, np.float64).ravel()
    counts = [values.size, np.isnan(values).sum(), np.isinf(values).sum(), (values == 0).sum()]
    assert [found[key] for key in ("count", "nan", "inf", "zeros")] == counts
    x = values[np.isfinite(values)]
    low, high = np.percentile(x, [25, 75])
    exact = {"min": x.min(), "max": x.max(), "range": np.ptp(x), "25th_percentile": low, "75th_percentile": high}
    assert {key: found[key] for key in exact} == exact, found["name"]
    for key, expected in {"median": np.median(x), "iqr": high - low, "std_dev": x.std(), "variance": x.var()}.items():
        assert found[key] == pytest.approx(expected, rel=1e-9, abs=0), (found["name"], key)
    assert found["mean"] == pytest.approx(x.mean(), rel=0, abs=1e-9 * np.abs(x).max())
    with warnings.catch_warnings(action="ignore"):
        shape = {"skewness": scipy.stats.skew(x), "kurtosis": scipy.stats.kurtosis(x)}
    for key, expected in shape.items():
        assert found[key] == (None if np.isnan(expected) else pytest.approx(expected, abs=1e-9)), (found["name"], key)


def assert_difference(found, a, b):
    a, b = (np.asarray(side, np.float64).ravel() for side in (a, b))
    d = np.abs(b - a)
    assert (found["count"], found["changed"], found["max_abs"]) == (d.size, np.count_nonzero(d), d.max())
    norm = np.linalg.norm
    figures = {"mean_abs": d.mean(), "rmse": np.sqrt(np.mean(d * d)), "l2": norm(d), "rel_l2": norm(d) / norm(a)}
    assert {key: found[key] for key in figures} == pytest.approx(figures, rel=1e-9, abs=0)
    assert found["cosine"] == pytest.approx(a @ b / norm(a) / norm(b), abs=1e-9)


def model_digest(tensors):
    """The digest as docs/ops.md defines it, of a dict of name: (dtype name, tensor)."""

    def counted(text):
        return struct.pack("<Q", len(text.encode())) + text.encode()

    whole = xxhash.xxh3_128()
    for name in sorted(tensors, key=str.encode):
        dtype, tensor = tensors[name]
        data, leaf = raw(tensor), 65536 * tensor.itemsize
        leaves = b"".join(xxhash.xxh3_128_digest(data[at : at + leaf]) for at in range(0, len(data), leaf))
        shape = struct.pack(f"<{tensor.ndim + 1}Q", tensor.ndim, *tensor.shape)
        whole.update(counted(name) + xxhash.xxh3_128_digest(counted(dtype) + shape + leaves))
    return "g1:" + whole.hexdigest()
