"""--allow-rounding passes what gguf-py's quantizers make of a model, and not what they make of its fine-tune."""

import json
from pathlib import Path

import gguf
import pytest
import torch
from fixtures.gguf_files import finish
from safetensors.torch import save_file

SHAPES = {
    "bell": torch.randn,
    "even": lambda *dims: torch.rand(dims) * 2 - 1,
    "two levels": lambda *dims: torch.randn(dims).sign(),
    "outliers": lambda *dims: torch.randn(dims) * torch.randn(dims),
}


def write_gguf(path, matrix, kind, architecture="qwen2", name="blk.0.ffn_up.weight", **texts):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_head_count(2)
    for key, text in texts.items():
        writer.add_string(key, text)
    kind = gguf.GGMLQuantizationType[kind]
    writer.add_tensor(name, gguf.quantize(matrix.contiguous().numpy(), kind), raw_dtype=kind)
    finish(writer)


@pytest.mark.parametrize(
    ("kind", "size"), [("Q4_0", 0.03), ("Q4_1", 0.05), ("Q5_0", 0.015), ("Q5_1", 0.025), ("Q8_0", 0.007)]
)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_tune_below_the_types_error_is_seen(gpudiff, kind, size, shape):
    base = SHAPES[shape](64, 256) * 0.02
    save_file({"model.layers.0.mlp.up_proj.weight": base}, "base.safetensors")
    write_gguf("own.gguf", base, kind)
    write_gguf("by_bf16.gguf", base.bfloat16().float(), kind)
    for inputs in (("base.safetensors", "own.gguf"), ("by_bf16.gguf", "base.safetensors")):
        assert gpudiff("diff", *inputs, "--allow-rounding")["could_hide"] is None
    if shape == "bell":
        write_gguf("tuned.gguf", base + torch.randn_like(base) * 0.02 * size, kind)
        assert (
            "half a step"
            in gpudiff("diff", "base.safetensors", "tuned.gguf", "--allow-rounding", status=1)["failures"][0]["reason"]
        )


def test_with_an_importance_matrix_the_report_says_what_could_hide(gpudiff):
    base = torch.randn(64, 256)
    save_file({"model.layers.0.mlp.up_proj.weight": base}, "base.safetensors")
    write_gguf("m.gguf", base + 0.03 * torch.randn_like(base), "Q4_0", **{"quantize.imatrix.file": "imatrix.dat"})
    assert 0.03 < gpudiff("diff", "base.safetensors", "m.gguf", "--allow-rounding")["could_hide"] < 0.1


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_missing_update_is_seen_in_a_transposed_or_permuted_matrix(gpudiff, architecture):
    is_gpt2 = architecture == "gpt2"
    module, name = ("h.0.attn.c_proj", "attn_output") if is_gpt2 else ("model.layers.0.self_attn.q_proj", "attn_q")
    weight, up, down = torch.randn(256, 256), torch.randn(256, 4) * 0.05, torch.randn(4, 256) * 0.05
    save_file({f"{module}.weight": weight.T.contiguous() if is_gpt2 else weight}, "base.safetensors")
    Path("lora").mkdir()
    factors = {f"base_model.model.{module}.lora_{side}.weight": one for side, one in (("A", down), ("B", up))}
    save_file(factors, "lora/adapter_model.safetensors")
    Path("lora/adapter_config.json").write_text(json.dumps({"r": 4, "lora_alpha": 4, "fan_in_fan_out": is_gpt2}))
    for matrix, status in ((weight + up @ down, 0), (weight, 1)):
        stored = matrix if is_gpt2 else matrix.reshape(2, 2, -1, 256).swapaxes(1, 2).reshape(256, 256)
        write_gguf("m.gguf", stored, "Q8_0", architecture, f"blk.0.{name}.weight")
        gpudiff("diff", "base.safetensors", "m.gguf", "--adapter=lora", "--allow-rounding", status=status)
