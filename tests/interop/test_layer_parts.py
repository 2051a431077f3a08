"""All that a quantized layer holds is decoded, as its method's forward pass has it, or stops a write."""

import json
import shutil
from pathlib import Path

import pytest
import scipy.linalg
import torch
from conftest import ROOT
from safetensors.torch import load_file, save_file

FP8 = {"quant_method": "fp8"}
CODES, SCALE = torch.linspace(-400, 400, 8 * 32).view(8, 32).to(torch.float8_e4m3fn), torch.tensor(0.01)
FACTORS, HADAMARD = torch.linspace(0.5, 2, 32), torch.tensor(scipy.linalg.hadamard(16)).float().roll(1, 0)


def write(settings, scale_name="weight_scale", **parts):
    Path("m").mkdir()
    layer = {"weight": CODES, scale_name: SCALE} | parts
    save_file({f"mlp.fc.{name}": part for name, part in layer.items()}, "m/model.safetensors")
    Path("m/config.json").write_text(json.dumps({"quantization_config": settings}))


def rotation(location, targets="re:.*fc$", **use):
    group = {"type": "hadamard", "head_dim": 16, "apply": [{"location": location, "targets": [targets], **use}]}
    return {"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"r": group}}}


@pytest.mark.parametrize(
    ("settings", "parts", "change_inputs"),
    [
        (FP8, {"input_scale": SCALE.clone()}, lambda x: x),
        ({}, {"scale_name": "qscale_weight", "qscale_act": SCALE.clone()}, lambda x: x),
        ({"quant_algo": "FP8"}, {"pre_quant_scale": FACTORS}, lambda x: x * FACTORS),
        (rotation("weight_input"), {}, lambda x: x),
        (rotation("input"), {"r_input.weight": HADAMARD}, lambda x: (x.view(-1, 16) @ HADAMARD / 4).view(-1, 32)),
        (
            rotation("input", inverse=True),
            {"r_input.weight": HADAMARD},
            lambda x: (x.view(-1, 16) @ HADAMARD.T / 4).view(-1, 32),
        ),
    ],
)
def test_what_changes_a_layers_input_is_folded_into_its_weight(gpudiff, settings, parts, change_inputs):
    write(settings, **parts)
    gpudiff("cast", "m", "--dtype=f32", "-o", "out/")
    (written,), inputs = load_file("out/model.safetensors").values(), torch.randn(5, 32)
    torch.testing.assert_close(
        inputs @ written.T, change_inputs(inputs) @ (CODES.float() * SCALE).T, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("settings", "parts", "cause"),
    [
        (FP8, {"later_gain": FACTORS}, "later_gain"),
        ({}, {"scale_name": "later_scale"}, "later_scale"),
        (FP8 | {"later_order": [1, 0]}, {}, "later_order"),
        (FP8 | {"config_groups": {"g": {"weights": {"later_blocks": 4}}}}, {}, "later_blocks"),
        (rotation("output"), {}, "transform_config"),
        (rotation("input"), {}, "transform_config"),
    ],
)
def test_what_is_left_over_stops_a_write_and_is_not_compared(gpudiff, settings, parts, cause):
    write(settings, **parts)
    assert cause in gpudiff("cast", "m", "--dtype=f32", "-o", "out/", status=2)
    assert "mlp.fc.weight" in gpudiff("diff", "m", "m", "--check", status=1)["not_compared"]
    assert "--override packed" in gpudiff("delta", "m", "m", "-o", "delta.safetensors", status=2)
    gpudiff("cast", "m", "-o", "copy/")


def changed_fixture(name, change):
    """Return the name of its first quantized module."""
    shutil.copytree(ROOT / "tests/fixtures/packed" / name / "model", "m")
    stored = load_file("m/model.safetensors")
    module = min(key for key in stored if key.endswith(".scales")).removesuffix(".scales")
    change(stored, module)
    save_file(stored, "m/model.safetensors")
    return module


def decoded(gpudiff, folder, module):
    gpudiff("cast", folder, "--dtype=f32", "-o", "out.safetensors")
    return load_file("out.safetensors")[f"{module}.weight"]


def test_awqs_activation_scales_divide_the_next_layers_inputs(gpudiff):
    def keep_one_layer(stored, module):
        for key in [key for key in stored if not key.startswith(f"{module}.")]:
            del stored[key]
        stored[f"{module.rpartition('.')[0]}.act.scales"] = torch.linspace(1, 3, len(stored[f"{module}.qweight"]))

    module = changed_fixture("awq", keep_one_layer)
    plain = decoded(gpudiff, ROOT / "tests/fixtures/packed/awq/model", module)
    torch.testing.assert_close(decoded(gpudiff, "m", module), plain / torch.linspace(1, 3, plain.shape[1]))


def test_gptqmodels_zero_point_of_zero_borrows_from_its_neighbour(gpudiff):
    def store_zeros(stored, module):
        stored[f"{module}.qzeros"][:] = 0x38383830 - 0x11111111
        stored[f"{module}.qweight"][:] = 0
        stored[f"{module}.scales"][:] = 1

    module = changed_fixture("gptq_4", store_zeros)
    config = json.loads(Path("m/config.json").read_text())
    config["quantization_config"]["meta"] = {"quantizer": ["gptqmodel:7.7.0"]}
    Path("m/config.json").write_text(json.dumps(config))
    assert (-decoded(gpudiff, "m", module)[:8, 0]).tolist() == [0, 3, 8, 3, 8, 3, 8, 3]


def test_mlxs_global_scale_stands_for_the_largest_level_times_the_largest_scale(gpudiff):
    sixes = torch.full((2, 4, 2), 0x77777777, dtype=torch.uint32)
    scales = torch.full((2, 4, 1), 448.0).to(torch.float8_e4m3fn).view(torch.uint8)
    largest = torch.tensor([0.5, 3])
    write(
        {"bits": 4, "group_size": 16, "mode": "nvfp4"}, "input_scale", weight=sixes, scales=scales, global_scale=largest
    )
    torch.testing.assert_close(decoded(gpudiff, "m", "mlp.fc"), largest[:, None, None].expand(2, 4, 16))


def test_four_bit_codes_in_whole_bytes_are_judged_by_four_bits(gpudiff):
    weight = torch.randn(64, 128)
    scales = weight.abs().amax(1, keepdim=True) / 7
    save_file({"mlp.fc.weight": weight}, "base.safetensors")
    groups = {"g": {"weights": {"num_bits": 4, "type": "int"}}}
    write(
        {"quant_method": "compressed-tensors", "config_groups": groups},
        weight=(weight / scales).round().to(torch.int8),
        weight_scale=scales,
    )
    assert gpudiff("diff", "base.safetensors", "m", "--allow-rounding")["mismatched"][0]["b"]["dtype"] == "INT4"
