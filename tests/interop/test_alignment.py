import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from fixtures.gguf_files import finish
from safetensors.torch import save_file

WIDTH, HEADS, KV_HEADS, EXPERTS = 64, 4, 2, 3
ATTENTION = {"self_attn.q_proj": 64, "self_attn.k_proj": 32, "self_attn.v_proj": 32, "self_attn.o_proj": 64}
NORMS = {"input_layernorm": 0, "post_attention_layernorm": 0}
MLP = {f"mlp.{name}_proj": 64 for name in ("gate", "up", "down")}
QWEN_EXPERTS = {f"mlp.experts.{i}.{name}_proj": 64 for i in range(EXPERTS) for name in ("gate", "up", "down")} | {
    "mlp.gate": EXPERTS
}
MIXTRAL = {f"block_sparse_moe.experts.{i}.w{k}": 64 for i in range(EXPERTS) for k in (1, 2, 3)} | {
    "block_sparse_moe.gate": EXPERTS
}
MORE_NORMS = {"pre_feedforward_layernorm": 0, "post_feedforward_layernorm": 0}
HEAD_NORMS = {"self_attn.q_norm": 0, "self_attn.k_norm": 0}
# The rows of each layer's matrices, or 0 for a vector.
LAYERS = {
    "llama": ATTENTION | NORMS | MLP,
    "llama mixtral": ATTENTION | NORMS | MIXTRAL,
    "granite": ATTENTION | NORMS | MLP,
    "smollm3": ATTENTION | NORMS | MLP,
    "olmo2": ATTENTION | MLP | HEAD_NORMS | {"post_attention_layernorm": 0, "post_feedforward_layernorm": 0},
    "qwen2": ATTENTION | NORMS | MLP,
    "qwen3": ATTENTION | NORMS | MLP | HEAD_NORMS,
    "qwen2moe": ATTENTION | NORMS | QWEN_EXPERTS | {"mlp.shared_expert.up_proj": 64, "mlp.shared_expert_gate": 1},
    "qwen3moe": ATTENTION | NORMS | QWEN_EXPERTS | HEAD_NORMS,
    "gemma": ATTENTION | NORMS | MLP,
    "gemma2": ATTENTION | NORMS | MLP | MORE_NORMS,
    "gemma3": ATTENTION | NORMS | MLP | MORE_NORMS | HEAD_NORMS,
    "phi3": NORMS | {"self_attn.qkv_proj": 128, "self_attn.o_proj": 64, "mlp.gate_up_proj": 128, "mlp.down_proj": 64},
    "gpt2": {"ln_1": 0, "ln_2": 0, "attn.c_attn": 96, "attn.c_proj": 64, "mlp.c_fc": 32, "mlp.c_proj": 128},
}


def hugging_face_model(family):
    layers, others = (
        ("h", {"wte": 50, "wpe": 8, "ln_f": 0})
        if family == "gpt2"
        else ("model.layers", {"model.embed_tokens": 50, "model.norm": 0})
    )
    rows = others | {f"{layers}.{i}.{name}": size for i in (0, 10) for name, size in LAYERS[family].items()}
    return {f"{name}.weight": torch.randn((size, WIDTH) if size else (WIDTH,)) for name, size in rows.items()}


def permuted(x, heads):
    return x.reshape(heads, 2, -1, WIDTH).swapaxes(1, 2).reshape(x.shape)


def convert(weights, architecture, quantized=False, kv_heads=KV_HEADS, spoil=None):
    """Write m.gguf as llama.cpp's converter would, with gguf-py's table of names."""
    names = gguf.get_tensor_name_map(
        next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), 11
    )
    converted = {}
    for name, tensor in weights.items():
        x = tensor.numpy()
        if ".experts." in name:
            stem, rest = name.split(".experts.")
            stem = stem.replace("model.", "") if "sparse" in stem else stem
            part = rest.split(".", 1)[1]
            x = np.stack([weights[name.replace(rest, f"{i}.{part}")].numpy() for i in range(EXPERTS)])
            name = f"{stem.replace('block_sparse_moe', 'feed_forward')}.experts.{part}"
        if architecture in ("llama", "granite", "smollm3") and name.endswith(("q_proj.weight", "k_proj.weight")):
            x = permuted(x, HEADS if "q_proj" in name else kv_heads)
        x = x + 1 if architecture.startswith("gemma") and name.endswith("norm.weight") else x
        converted[names.get_name(name, (".weight",))] = x.T if ".c_" in name else x
    writer = gguf.GGUFWriter("m.gguf", architecture)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, x in converted.items():
        kind = gguf.GGMLQuantizationType.Q4_0 if quantized and x.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            name, gguf.quantize(np.ascontiguousarray((spoil or {}).get(name, np.copy)(x)), kind), raw_dtype=kind
        )
    finish(writer)


@pytest.mark.parametrize("family", LAYERS)
def test_a_model_equals_its_gguf_in_either_order(gpudiff, family):
    weights = hugging_face_model(family)
    save_file(weights | {"model.rotary_emb.inv_freq": torch.ones(2)}, "m.safetensors")
    convert(weights, family.split()[0])
    for inputs in (("m.safetensors", "m.gguf"), ("m.gguf", "m.safetensors")):
        report = gpudiff("diff", *inputs, "--check")
        assert (report["total"]["count"], report["identical"]) == (sum(x.numel() for x in weights.values()), False)
    assert not gpudiff("diff", "m.safetensors", "m.gguf", "--align", "none")["tensors"]


@pytest.mark.parametrize("quantized", [False, True])
def test_each_mistake_of_a_conversion_is_named(gpudiff, quantized):
    weights = hugging_face_model("llama")
    save_file(weights, "m.safetensors")
    spoil = {
        "blk.0.attn_norm.weight": lambda x: x + 1,
        "blk.0.attn_output.weight": np.transpose,
        "blk.0.ffn_up.weight": lambda x: 2 * x,
        "blk.0.ffn_down.weight": np.flipud,
    }
    convert(weights, "llama", quantized, HEADS, spoil)
    report = gpudiff("diff", "m.safetensors", "m.gguf")
    causes = {t["name"].split(".")[-2]: (t["cause"], t["heads"]) for t in report["tensors"] if t["cause"]}
    assert causes == {
        "k_proj": ("rope_permuted", HEADS),
        "input_layernorm": ("offset", None),
        "o_proj": ("transposed", None),
        "up_proj": ("scaled", None),
    }
    assert {name.split(".")[-2] for name in report["worse_than_expected"]} == (
        {"k_proj", "o_proj", "up_proj", "down_proj"} if quantized else set()
    )


def test_fused_experts_equal_their_gguf(gpudiff):
    weights = hugging_face_model("qwen3moe")
    convert(weights, "qwen3moe")
    for layer in (0, 10):
        stem = f"model.layers.{layer}.mlp.experts"
        gate, up, down = (
            torch.stack([weights.pop(f"{stem}.{i}.{name}_proj.weight") for i in range(EXPERTS)])
            for name in ("gate", "up", "down")
        )
        weights |= {f"{stem}.gate_up_proj": torch.cat([gate, up], dim=1), f"{stem}.down_proj": down}
    save_file(weights, "m.safetensors")
    for inputs in (("m.safetensors", "m.gguf"), ("m.gguf", "m.safetensors")):
        assert gpudiff("diff", *inputs, "--check")["total"]["count"] == sum(x.numel() for x in weights.values())


def test_scaled_fp8_agrees_with_a_quantized_gguf_whose_rows_are_permuted(gpudiff):
    weights = hugging_face_model("llama")
    convert(weights, "llama", quantized=True)
    for name in [name for name in weights if "_proj" in name]:
        weights |= {name: (64 * weights[name]).to(torch.float8_e4m3fn), f"{name}_scale": torch.tensor(1 / 64)}
    save_file(weights, "m.safetensors")
    for inputs in (("m.safetensors", "m.gguf"), ("m.gguf", "m.safetensors")):
        assert gpudiff("diff", *inputs, "--check", "--allow-rounding")["same_weights"]


def test_settings_are_compared_with_a_gguf_where_they_correspond(gpudiff):
    weights = hugging_face_model("llama")
    convert(weights, "llama")
    Path("hf").mkdir()
    save_file(weights, "hf/model.safetensors")
    config = {"num_attention_heads": HEADS, "num_key_value_heads": 1, "rms_norm_eps": 1e-5, "rope_theta": 500000}
    Path("hf/config.json").write_text(json.dumps(config | {"use_cache": True}))
    assert gpudiff("diff", "m.gguf", "hf", "--check", "--same-config", status=1)["config"] == [
        {"key": "num_key_value_heads", "a": KV_HEADS, "b": 1, "changes_output": True},
        {"key": "rope_theta", "a": 10000, "b": 500000, "changes_output": True},
    ]


def test_an_unknown_architecture_is_said_and_pairs_by_content_alone(gpudiff):
    weights = hugging_face_model("qwen2")
    save_file(weights, "m.safetensors")
    convert(weights, "stablelm")
    report = gpudiff("diff", "m.safetensors", "m.gguf")
    # No name is translated: what pairs does so by its values.
    assert report["tensors"]
    assert all(tensor["by_content"] for tensor in report["tensors"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.STABLELM, 11)
    for tensor in report["tensors"]:
        assert tensor["name_in_b"] == names.get_name(tensor["name"], (".weight", ".bias"))
    assert "'stablelm' is unknown" in report["warnings"][0]


@pytest.mark.parametrize(
    ("name", "grid"), [("weight_scale", ()), ("scale_weight", (200, 1)), ("weight_scale_inv", (2, 3))]
)
def test_fp8_weights_are_compared_times_their_scales(gpudiff, name, grid):
    stored, scale = torch.randn(200, 300).to(torch.float8_e4m3fn), torch.rand(grid)
    factors = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:200, :300] if grid == (2, 3) else scale
    save_file({"l.weight": stored, f"l.{name}": scale}, "fp8")
    save_file({"l.weight": stored.float() * factors}, "plain")
    assert gpudiff("diff", "plain", "fp8", "--check")["alignment"][0]["rule"] == "fp8_scale"


def test_wrappers_a_tied_head_and_a_grown_vocabulary(gpudiff):
    embed, matrix = torch.randn(5, 4), torch.randn(2, 3)
    a = {
        "wte.weight": embed,
        "n.gamma": torch.ones(4),
        "x": torch.ones(1),
        "module.x": torch.zeros(1),
        "grown": embed.clone(),
        "turned": matrix,
    }
    b = {
        "module.transformer._orig_mod.wte.weight": embed,
        "lm_head.weight": embed.clone(),
        "module.n.weight": torch.ones(4),
        "x": torch.ones(1),
        "grown": torch.cat([embed, embed]),
        "turned": matrix.t().contiguous(),
        "same_shape": torch.zeros(1),
    }
    save_file(a, "a")
    save_file(b, "b")
    report = gpudiff("diff", "a", "b")
    assert [(t["name"], t["changed"]) for t in report["tensors"]] == [
        (name, 0) for name in ("lm_head.weight", "n.gamma", "wte.weight", "x")
    ]
    assert [t["name"] for side in "ab" for t in report[f"only_in_{side}"]] == ["module.x", "same_shape"]
    grown, turned = report["mismatched"]
    assert (grown["shared_rows"]["rows"], grown["shared_rows"]["changed"], turned["cause"]) == (5, 0, "transposed")


def test_an_audit_follows_a_run_into_a_wrapper(gpudiff):
    save_file({"w": torch.ones(8)}, "step-1")
    save_file({"_orig_mod.w": torch.full((8,), 1.01)}, "step-2")
    assert gpudiff("audit", "step-1", "step-2")["first_bad"] is None
    assert gpudiff("audit", "step-1", "step-2", "--align", "none", status=1)["first_bad"] == "step-2"
