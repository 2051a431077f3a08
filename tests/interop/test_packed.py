"""Packed weights of many tiles against NumPy formulas, which are first held to the real libraries' fixtures."""

import json
import subprocess
import zipfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import packed_formulas as formulas
import packed_samples as samples
import pytest
import torch
from conftest import BINARY
from fixtures import gguf_files
from references import assert_difference, assert_statistics
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures/packed"
EMULATED = BINARY.with_name("gpudiff_emulated")
INDEX = json.loads((FIXTURES / "index.json").read_text())

# By the start of a fixture's name; the first that fits.
FORMULAS = {
    "gptq": formulas.gptq,
    "awq": formulas.awq,
    "bnb_int8": formulas.bnb_int8,
    "bnb": formulas.bnb_4bit,
    ("ct_w4a16", "ct_w8a16"): formulas.ct_integers,
    ("ct_w8a8", "ct_fp8", "fp8"): formulas.scaled,
    ("ct_nvfp4", "modelopt_nvfp4"): formulas.nvfp4,
    ("ct_mxfp4", "mlx_mxfp4"): formulas.mxfp4,
    "ct_mxfp8": formulas.mxfp8,
    "gpt_oss": formulas.gpt_oss,
    "mlx": formulas.mlx,
    "gguf": formulas.gguf_scale,
}

# Rows that straddle tiles, rows longer than a tile, and hundreds of rows to a tile.
SHAPES = [(1051, 1440), (3, 65760), (1499, 96)]
STACK = (samples.EXPERTS,)
BLOCKS = {"weight_block_size": [128, 128]}

# The fixture whose config and formula it takes, what differs in the config, and the maker of a module.
CASES = {
    **{f"gptq_{b}": (f"gptq_{b}", {"group_size": 128}, partial(samples.gptq, bits=b, group=128)) for b in (2, 3, 4, 8)},
    "gptq_desc_act": ("gptq_desc_act", {}, partial(samples.gptq, bits=4, group=32, desc_act=True)),
    "gptq_one_group": ("gptq_one_group", {}, partial(samples.gptq, bits=4, group=-1)),
    "gptq_v2": ("gptq_v2", {}, partial(samples.gptq, bits=4, group=16)),
    "awq": ("awq", {}, partial(samples.awq, group=48)),
    "bnb_nf4": ("bnb_nf4", {}, partial(samples.bnb_4bit, block=4096)),
    "bnb_nf4_double": ("bnb_nf4_double", {}, partial(samples.bnb_4bit, block=64, double=True)),
    "bnb_int8": ("bnb_int8", {}, samples.bnb_int8),
    "ct_w4a16_asym": ("ct_w4a16_asym", {}, partial(samples.ct_integers, bits=4, group=32, symmetric=False)),
    "ct_w8a16": ("ct_w8a16", {}, partial(samples.ct_integers, bits=8, group=48)),
    "ct_nvfp4": ("ct_nvfp4", {}, partial(samples.nvfp4, codes="weight_packed", overall="weight_global_scale")),
    "ct_mxfp4": ("ct_mxfp4", {}, samples.ct_mxfp4),
    "ct_mxfp8": ("ct_mxfp8", {}, samples.ct_mxfp8),
    "fp8_tensor": ("ct_fp8_tensor", {}, samples.fp8_tensor),
    "fp8_channels": ("ct_fp8_channel", {}, samples.fp8_channels),
    "fp8_blocks": ("fp8_blocks", BLOCKS, samples.fp8_blocks),
    "fp8_experts": ("fp8_blocks", BLOCKS, partial(samples.fp8_blocks, stack=STACK)),
    "modelopt_nvfp4": ("modelopt_nvfp4", {}, partial(samples.nvfp4, codes="weight", overall="weight_scale_2")),
    "gpt_oss": ("gpt_oss", {}, samples.gpt_oss),
    **{f"mlx_{bits}": (f"mlx_{bits}", {}, partial(samples.mlx, bits=bits)) for bits in (3, 5, 6)},
    "mlx_experts": ("mlx_4", {}, partial(samples.mlx, bits=4, stack=STACK)),
    "gguf_scale": ("gguf_scale", {}, samples.gguf_scale),
    "gguf_experts": ("gguf_scale_per_expert", {}, partial(samples.gguf_scale, stack=STACK)),
}


def formula_of(fixture):
    return next(formula for start, formula in FORMULAS.items() if fixture.startswith(start))


def config_of(fixture):
    path = FIXTURES / fixture / "model/config.json"
    return json.loads(path.read_text()) if path.exists() else {"quantization_config": {}}


def stored_tensors(folder):
    if (folder / "model.gguf").exists():
        return {entry.name: torch.tensor(entry.data) for entry in gguf.GGUFReader(folder / "model.gguf").tensors}
    return load_file(folder / "model.safetensors")


def assert_close(found, expected, tolerance):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("fixture", INDEX)
def test_the_formulas_give_what_the_libraries_give(fixture):
    stored, settings = stored_tensors(FIXTURES / fixture / "model"), config_of(fixture)["quantization_config"]
    expected = load_file(FIXTURES / fixture / "expected.safetensors")
    weights = {name: x for name, x in expected.items() if x.ndim > 1 and not name.endswith("bias")}
    assert weights
    for name, weight in weights.items():
        module = name.rpartition(".")[0]
        parts = {key.removeprefix(f"{module}."): part for key, part in stored.items() if key.startswith(module)}
        found = formula_of(fixture)(parts, settings.get(module, settings))
        assert_close(found, weight.numpy(), INDEX[fixture]["tolerance"])


def write_model(case):
    """Write the folder `model`, and return its weights as the formula decodes them."""
    fixture, changes, make = CASES[case]
    config = config_of(fixture)
    config["quantization_config"] |= changes
    stored, expected = {}, {}
    for layer, shape in enumerate(SHAPES):
        parts, module = make(*shape), f"model.layers.{layer}.mlp.experts"
        stored |= {f"{module}.{name}": part for name, part in parts.items()}
        name = f"{module}.gate_up_proj" if case == "gpt_oss" else f"{module}.weight"
        expected[name] = formula_of(fixture)(parts, config["quantization_config"])
    Path("model").mkdir()
    if case.startswith("gguf"):
        writer = gguf.GGUFWriter("model/model.gguf", "llama")
        for name, part in stored.items():
            writer.add_tensor(name, part.numpy(), raw_dtype=gguf.GGMLQuantizationType.NVFP4 if part.ndim > 1 else None)
        gguf_files.finish(writer)
    else:
        save_file(stored, "model/model.safetensors")
        Path("model/config.json").write_text(json.dumps(config))
    return expected


def cast_to_f32(gpudiff, *options):
    gpudiff("cast", "model", "--dtype", "f32", "-o", "out.safetensors", *options)
    return Path("out.safetensors").read_bytes()


@pytest.mark.parametrize("case", CASES)
def test_large_weights_decode_as_the_formulas_do_on_any_threads_and_target(gpudiff, monkeypatch, case):
    expected = write_model(case)
    written = cast_to_f32(gpudiff, "--threads", 1)
    decoded = {name: x.clone() for name, x in load_file("out.safetensors").items()}
    assert decoded.keys() == expected.keys()
    for name, weight in expected.items():
        assert_close(decoded[name].numpy(), weight, INDEX[CASES[case][0]]["tolerance"])

    base = {name: (x * (1 + torch.randn(x.shape) / 8)).bfloat16() for name, x in decoded.items()}
    save_file(base, "base.safetensors")
    diff = partial(gpudiff, "diff", "base.safetensors", "model", "--device", "cpu")
    assert diff("--threads", 1) == diff("--threads", 3)
    for backend in gpudiff("doctor")["backends"]:
        if backend["device"] != "cpu":
            continue
        monkeypatch.setenv("GPUDIFF_CPU_TARGET", backend["description"])
        assert cast_to_f32(gpudiff, "--threads", 3, "--device", "cpu") == written, backend["description"]
        pairs = {entry["name"]: entry for entry in diff()["tensors"]}
        for name, weight in decoded.items():
            assert_difference(pairs[name], base[name].float(), weight)


@pytest.mark.skipif(not EMULATED.exists(), reason="the CUDA emulation was not built")
@pytest.mark.parametrize("case", CASES)
def test_large_weights_decode_to_the_same_bytes_on_emulated_cuda(gpudiff, case):
    write_model(case)
    cast_to_f32(gpudiff, "--device", "cpu")
    subprocess.run([EMULATED, "cast", "model", "--dtype=f32", "--device=cuda", "-ocuda.safetensors"], check=True)
    assert Path("cuda.safetensors").read_bytes() == Path("out.safetensors").read_bytes()


@pytest.mark.parametrize("case", ["gptq_desc_act", "bnb_nf4_double", "ct_mxfp8"])
def test_statistics_of_large_decoded_weights(gpudiff, case):
    write_model(case)
    cast_to_f32(gpudiff)
    found = {entry["name"]: entry for entry in gpudiff("stats", "model", "--decode")["models"][0]["tensors"]}
    for name, weight in load_file("out.safetensors").items():
        assert_statistics(found[name], weight)


def test_a_deflated_torch_file_decodes_as_safetensors_does(gpudiff):
    expected = write_model("gptq_desc_act")
    torch.save(load_file("model/model.safetensors"), "stored.bin")
    Path("model/model.safetensors").unlink()
    with (
        zipfile.ZipFile("stored.bin") as stored,
        zipfile.ZipFile("model/pytorch_model.bin", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
    assert cast_to_f32(gpudiff, "--threads", 1) == cast_to_f32(gpudiff, "--threads", 3)
    decoded = load_file("out.safetensors")
    for name, weight in expected.items():
        assert_close(decoded[name].numpy(), weight, 0)
