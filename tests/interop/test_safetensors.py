import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch
from conftest import ROOT
from references import assert_difference, assert_same_tensors, assert_statistics, model_digest
from safetensors.torch import load_file, save_file

OPTION_DTYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8_e4m3": torch.float8_e4m3fn,
    "f8_e5m2": torch.float8_e5m2,
}
RARE_FLOATS = [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
INTEGERS = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.uint16,
    torch.int32,
    torch.uint32,
    torch.int64,
    torch.uint64,
]


def every_pattern(dtype):
    return torch.from_numpy(np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")).view(dtype)


def model_of_every_dtype():
    weights = {}
    for size in (1, 77, 5000, 150_001):
        weights |= {f"{dtype}.{size}": (torch.randn(size) + 0.5).to(dtype) for dtype in OPTION_DTYPES.values()}
        weights |= {f"{dtype}.{size}": torch.randint(0, 100, (size,)).to(dtype) for dtype in INTEGERS}
    return weights | {str(dtype): every_pattern(dtype) for dtype in RARE_FLOATS}


def test_statistics_match_numpy_and_scipy(gpudiff):
    weights = model_of_every_dtype() | {
        "norm": 1 + 1e-4 * torch.randn(300_000),
        "adam": 1e-20 * torch.rand(70_000),
        "negative": -torch.randint(0, 2**62, (9000,)),
        "mask": torch.full((100, 100), -torch.inf).triu(1),
        "half": every_pattern(torch.float16),
    }
    save_file(weights, "m.safetensors")
    tensors = gpudiff("stats", "m.safetensors")["models"][0]["tensors"]
    assert len(tensors) == len(weights)
    for found in tensors:
        assert_statistics(found, weights[found["name"]].double())


def test_differences_match_numpy(gpudiff):
    dtypes = list(OPTION_DTYPES.values())
    base = torch.randn(70_001)
    a = {f"{x}.{y}": base.to(x, copy=True) for x in dtypes for y in dtypes}
    b = {f"{x}.{y}": (base + 0.01 * torch.randn_like(base)).to(y) for x in dtypes for y in dtypes}
    save_file(a, "a.safetensors")
    save_file(b, "b.safetensors")
    report = gpudiff("diff", "a.safetensors", "b.safetensors")
    assert len(report["tensors"]) == len(a)
    for found in report["tensors"]:
        assert_difference(found, a[found["name"]].double(), b[found["name"]].double())
    assert_difference(report["total"], *(torch.cat([tensor.double() for tensor in side.values()]) for side in (a, b)))


@pytest.mark.parametrize("target", ["", "portable"])
@pytest.mark.parametrize("name", OPTION_DTYPES)
def test_casts_match_torch(gpudiff, monkeypatch, name, target):
    monkeypatch.setenv("GPUDIFF_CPU_TARGET", target)
    narrow = [dtype for dtype in [*OPTION_DTYPES.values(), *RARE_FLOATS] if dtype.itemsize <= 2]
    weights = {str(dtype): every_pattern(dtype) for dtype in narrow} | {
        "any": torch.randint(-(2**31), 2**31, (100_000,), dtype=torch.int32).view(torch.float32),
        "fitting": torch.randn(100_000) * 2.0 ** torch.randint(-30, 5, (100_000,)),
        "double": torch.randn(100_000, dtype=torch.float64),
    }
    save_file(weights, "m.safetensors")
    gpudiff("cast", "m.safetensors", "--dtype", name, "--force", "-o", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), {key: x.to(OPTION_DTYPES[name]) for key, x in weights.items()})


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_delta_matches_torch(gpudiff, name):
    base, tuned = model_of_every_dtype(), model_of_every_dtype()
    save_file(base, "base.safetensors")
    save_file(tuned, "tuned.safetensors")
    gpudiff("delta", "base.safetensors", "tuned.safetensors", "--save_dtype", name)
    expected = {
        key: (x.float() - base[key].float()).to(getattr(torch, name))
        for key, x in tuned.items()
        if x.is_floating_point()
    }
    assert_same_tensors(load_file("model_deltas/delta_tuned.safetensors"), expected)


def test_a_copy_is_the_file_that_the_library_writes(gpudiff):
    save_file(
        model_of_every_dtype() | {"é\n": torch.zeros(0, 3), "c": torch.ones(2, dtype=torch.complex64)},
        "m.safetensors",
        {"format": "pt"},
    )
    gpudiff("cast", "m.safetensors", "-o", "copy.safetensors")
    assert Path("copy.safetensors").read_bytes() == Path("m.safetensors").read_bytes()


def test_fingerprint_matches_torch_and_the_documented_digest(gpudiff):
    weights = {"w.2": ("F32", 0.02 * torch.randn(300, 500)), "w.10": ("BF16", torch.randn(70_000).bfloat16())}
    save_file({name: tensor for name, (_, tensor) in weights.items()}, "m.safetensors")
    found = gpudiff("fingerprint", "m.safetensors")["models"][0]
    assert found["digest"] == model_digest(weights)
    for entry in found["tensors"]:
        tensor = weights[entry["name"]][1]
        expected = (torch.sigmoid(tensor.half().float()) - 0.5).double().sum().item()
        # torch's vector exp is off by a last place for a few values in a hundred.
        assert entry["sigmoid_sum"] == pytest.approx(expected, abs=0.05 * tensor.numel() * 2**-24)


def test_the_documented_test_vector():
    assert (
        model_digest({"w": ("F32", torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))})
        in (ROOT / "docs/ops.md").read_text()
    )


def test_the_schema_accepts_the_example_and_rejects_mistakes():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/manifest.schema.json").read_text()))
    validator.check_schema(validator.schema)
    validator.validate(json.loads((ROOT / "examples/jobs.json").read_text()))
    validator.validate([{"op": "Delta", "inputs": ["a", "b"], "dtype": "BFloat16"}])
    for mistake in ({"dtpye": "f16"}, {"dtype": "f17"}, {"inputs": ["a"]}, {"id": "summary"}):
        assert not validator.is_valid([{"op": "delta", "inputs": ["a", "b"]} | mistake])
