"""Quartiles that a sample proposes, against NumPy's, where the sample is right and where it is not."""

import re
import subprocess

import numpy as np
import pytest
from conftest import BINARY
from safetensors.numpy import save_file

COUNT = (1 << 20) + 77


def with_rare_rows(x):
    """The sample has 32 of its 4,096 runs, so it sees too few of these or too many."""
    x[: COUNT // 4 + 3000] -= 100
    return x


def with_infinities(x):
    x[[5, 70_000]], x[900_001] = -np.inf, np.nan
    return x


SHAPES = {
    "bell": lambda x: x,
    "ties": lambda x: np.round(200 * x),
    "pruned": lambda x: x * (abs(x) > 0.7),
    "sorted": np.sort,
    "cliff": with_rare_rows,
    "rows": lambda x: x * np.repeat(np.exp(x[:257]), 4096)[:COUNT],
    "narrow": lambda x: 1 + x * 1e-3,
    "off centre": lambda x: x - 9,
    "zeros of both signs": lambda x: x * (abs(x) > 0.02),
    "steps near the median": lambda x: np.where(abs(x) < 0.04, x * (0.1 + 0.9 * (x > 0.02)), x),
    "tiny": lambda x: x * 1e-41,
    "not finite": with_infinities,
}


@pytest.mark.parametrize("name", SHAPES)
def test_quartiles_are_exact(gpudiff, name):
    x = SHAPES[name](np.random.default_rng(0).standard_normal(COUNT)).astype(np.float32)
    save_file({"x": x}, "x.safetensors")
    (found,) = gpudiff("stats", "x.safetensors")["models"][0]["tensors"]
    expected = np.quantile(x[np.isfinite(x)].astype(np.float64), [0.25, 0.5, 0.75])
    assert [found["25th_percentile"], found["median"], found["75th_percentile"]] == list(expected)


def test_ordinary_weights_are_read_once(gpudiff):
    save_file({"x": np.random.default_rng(0).standard_normal(COUNT, np.float32)}, "x.safetensors")
    log = subprocess.run([BINARY, "stats", "x.safetensors", "-v"], capture_output=True, text=True, check=True).stderr
    assert re.search(r"read (\S+ MB)", log)[1] == "4.19 MB"
