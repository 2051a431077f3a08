"""Pairing by content and across fusions, and what neither may hide."""

import argparse
import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import failures, passes, saved, with_weights

SIZES = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 8}
META = {"model.layers": "blocks", "self_attn": "attention", r"([qkv])_proj": r"w\1", "o_proj": "wo", "mlp": "ff"}


def llama(class_name="LlamaForCausalLM", **settings):
    saved(class_name, "hf", **SIZES | {"num_hidden_layers": 3, "tie_word_embeddings": False} | settings)
    return load_file("hf/model.safetensors")


def renamed(weights, rules):
    for pattern, replacement in rules.items():
        weights = {re.sub(pattern, replacement, name): value for name, value in weights.items()}
    return weights


def write(weights, path="other"):
    save_file({name: value.contiguous().clone() for name, value in weights.items()}, path)
    return path


def test_a_renamed_copy_passes_and_says_how(gpudiff):
    weights = llama()
    report = passes(gpudiff, "hf", write(renamed(weights, META)))
    (rule,) = report["alignment"]
    assert (rule["rule"], rule["tensors"], report["identical"], report["same_weights"]) == ("content", 27, False, True)
    assert {"a": "model.layers.#.self_attn.q_proj", "b": "blocks.#.attention.wq", "tensors": 3} in rule["renames"]
    assert all(pair["inferred"] == ("norm" in pair["name"]) for pair in report["tensors"] if "by_content" in pair)
    for option in ("--structure-only", "--align=none"):
        assert len(gpudiff("diff", "hf", "other", option)["only_in_a"]) == 27


def test_a_cast_and_transposed_fine_tune_finds_its_own_tensors_and_a_stranger_none(gpudiff):
    weights = llama()
    names = dict(zip(weights, (f"t{i}" for i in torch.randperm(len(weights))), strict=True))
    tuned = {name: (value + 0.002 * torch.randn_like(value)).bfloat16() for name, value in weights.items()}
    pairs = gpudiff("diff", "hf", write({names[name]: value.t() for name, value in tuned.items()}))["tensors"]
    assert {pair["name"]: pair["name_in_b"] for pair in pairs} == names
    for pair in pairs:
        assert pair["l2"] == pytest.approx(float((tuned[pair["name"]].double() - weights[pair["name"]]).norm()))
    table = {"positions": torch.arange(2304.0).sin().view(48, 48)}
    stranger = {names[name]: 0.05 * torch.randn_like(value) for name, value in weights.items()} | {
        "p": table["positions"]
    }
    assert not gpudiff("diff", write(weights | table, "ours"), write(stranger))["tensors"]


def test_zero_biases_and_fresh_norms_follow_their_layers(gpudiff):
    weights = llama(attention_bias=True)
    weights |= {name: torch.full_like(value, "norm" in name) for name, value in weights.items() if value.dim() == 1}
    report = passes(gpudiff, write(weights, "ours"), write(renamed(weights, META)))
    found = {pair["name"]: pair.get("name_in_b", pair["name"]) for pair in report["tensors"]}
    assert found == dict(zip(weights, renamed(weights, META), strict=True))


@pytest.mark.parametrize(
    ("mistake", "blamed"),
    [
        ({"wk": "WV", "wv": "wk", "WV": "wv"}, "k_proj"),
        ({r"blocks\.1": "X", r"blocks\.2": "blocks.1", "X": "blocks.2"}, "layers.2."),
        ({"input_layer": "X", "post_attention_layer": "input_layer", "X": "post_attention_layer"}, "input_layernorm"),
    ],
)
def test_a_converter_that_crosses_roles_or_layers_fails(gpudiff, mistake, blamed):
    other = write(renamed(renamed(llama(), META), mistake))
    assert any(blamed in name for name in failures(gpudiff, "hf", other))
    assert gpudiff("diff", "hf", other)["same_weights"] is False


def test_a_name_that_its_own_loader_would_miss_is_not_rescued(gpudiff):
    llama()
    with_weights("hf", "broken", lambda weights: renamed(weights, {"layers.1.mlp.up_proj": "layers.1.mlp.upper"}))
    assert "model.layers.1.mlp.up_proj.weight" in failures(gpudiff, "hf", "broken")


def test_equal_names_win_and_look_swapped(gpudiff):
    swapped = renamed(llama(), {r"layers\.1": "X", r"layers\.2": "layers.1", "X": "layers.2"})
    report = gpudiff(
        "diff", "hf", write({name: value.bfloat16() for name, value in swapped.items()}), "--allow-rounding", status=1
    )
    causes = {pair["name"]: pair for pair in report["tensors"] if pair["cause"] == "swapped"}
    assert len(causes) == 18 and "layers.2.mlp.up_proj" in causes["model.layers.1.mlp.up_proj.weight"]["cause_detail"]


def test_an_exports_copy_of_a_tied_head_pairs_with_the_embedding(gpudiff):
    weights = llama(tie_word_embeddings=True)
    passes(gpudiff, "hf", write(weights | {"MatMul_7": weights["model.embed_tokens.weight"].T}))


def test_thousands_of_one_shape_are_paired(gpudiff):
    values, order = torch.randn(3000, 16, 16), torch.randperm(3000).tolist()
    write({f"a{i}": value for i, value in enumerate(values)}, "ours")
    write({f"b{order[i]}": (value + 0.05 * torch.randn(16, 16)).T for i, value in enumerate(values)})
    assert [pair["name_in_b"] for pair in gpudiff("diff", "ours", "other")["tensors"]] == [f"b{i}" for i in order]


def fused(weights, parts, whole, groups=1):
    rest = {name: value for name, value in weights.items() if name.split(".")[-2] not in parts}
    firsts = [name for name in weights if name.split(".")[-2] == parts[0]]
    shares = {name: [weights[name.replace(parts[0], part)].chunk(groups) for part in parts] for name in firsts}
    in_turn = {name: [share for group in zip(*own, strict=True) for share in group] for name, own in shares.items()}
    return rest | {name.replace(parts[0], whole): torch.cat(rows) for name, rows in in_turn.items()}


@pytest.mark.parametrize("groups", [2, 1])
def test_megatrons_heads_are_interleaved_by_group(gpudiff, groups):
    weights = fused(
        fused(llama(), ["q_proj", "k_proj", "v_proj"], "linear_qkv", groups), ["gate_proj", "up_proj"], "linear_fc1"
    )
    names = {"model.layers": "decoder.layers", "self_attn": "self_attention", "o_proj": "linear_proj"}
    names |= {"down_proj": "linear_fc2", "model.embed_tokens": "embedding.word_embeddings", "lm_head": "output_layer"}
    names |= {"input_layernorm.": "self_attention.linear_qkv.layer_norm_", "post_attention_": "pre_mlp_"}
    arguments = argparse.Namespace(group_query_attention=True, num_query_groups=2, num_attention_heads=6)
    torch.save(
        {"args": arguments, "model": renamed(weights, names | {"model.norm": "decoder.final_layernorm"})}, "m.pt"
    )
    Path("hf/model.safetensors").rename("bare")
    if groups == 2:
        assert "content" not in str(passes(gpudiff, "bare", "m.pt")["alignment"])
    else:
        assert {name.split(".")[-2] for name in failures(gpudiff, "m.pt", "bare")} == {"q_proj", "k_proj", "v_proj"}


@pytest.mark.parametrize("turn", [lambda stack: stack, lambda stack: stack.mT])
def test_vllms_stacks_against_saved_and_live_experts(gpudiff, turn):
    model = saved("MixtralForCausalLM", "hf", **SIZES | {"intermediate_size": 24, "num_local_experts": 4})
    live = dict(model.state_dict())
    stacks = {name: turn(value) for name, value in live.items() if value.dim() == 3}
    served = fused(live | stacks, ["q_proj", "k_proj", "v_proj"], "qkv_proj")
    served = renamed(served, {"gate_up_proj": "w13_weight", "down_proj": "w2_weight", "mlp": "block_sparse_moe"})
    passes(gpudiff, "hf", write(served))
    passes(gpudiff, write(live, "live"), "other")
    name = "model.layers.1.block_sparse_moe.experts.w13_weight"
    blamed = failures(gpudiff, write(served | {name: served[name][[0, 2, 1, 3]]}), "hf")
    assert blamed == [name.replace("w13_weight", f"{i}.w{j}.weight") for i in (1, 2) for j in (1, 3)]


def test_a_merge_takes_fused_weights_apart_but_never_writes_them_apart(gpudiff):
    weights = llama()
    write(fused({name: 3 * value for name, value in weights.items()}, ["q_proj", "k_proj", "v_proj"], "qkv_proj"))
    gpudiff("merge", "hf/model.safetensors", "other", "-o", "mean.safetensors")
    torch.testing.assert_close(load_file("mean.safetensors"), {name: 2 * value for name, value in weights.items()})
    assert "qkv_proj" in gpudiff("merge", "other", "hf/model.safetensors", "-o", "turned.safetensors", status=2)
