"""`diff` pairs what `from_pretrained` would, and nothing that it would not."""

import os
import subprocess
import sys
from pathlib import Path

import diffusers
import pytest
import torch
from conftest import BINARY, ROOT
from safetensors.torch import load_file, save_file
from tiny_models import build, failures, made_up_by_loader, passes, saved, with_json, with_weights

# Between them they stack, join, chunk, split, transpose, interleave, permute, rename and tie by pattern.
SAMPLE = """bert mixtral qwen2_moe llava gemma3 t5 whisper vit resnet nomic_bert gpt_neox rt_detr_v2 molmo2
wav2vec2 ergo inkling_mm_model step3p5_vision step3p7 qwen3_vl_moe"""


def test_a_sample_of_the_sweep_meets_its_targets():
    command = [sys.executable, ROOT / "scripts/sweep_model_types.py", *SAMPLE.split()]
    done = subprocess.run(command, env=os.environ | {"GPUDIFF": str(BINARY)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"built: {len(SAMPLE.split())};" in done.stdout and "extract matches" in done.stdout


def renamed(old, new):
    return lambda weights: {name.replace(old, new, 1): tensor for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("model.", ""),
        ("model.", "module.model."),
        ("model.", "transformer."),
        ("mlp.", "_orig_mod.mlp."),
        ("lm_", "model.lm_"),
    ],
)
def test_a_prefix_passes_only_if_the_loader_forgives_it(gpudiff, old, new):
    torch.save(saved("LlamaForCausalLM", "sound").state_dict(), "live.pt")
    with_weights("sound", "moved", renamed(old, new))
    lost = made_up_by_loader("LlamaForCausalLM", "moved")
    for other in ("sound", "live.pt"):
        report = gpudiff("diff", other, "moved", "--check", status=1 if lost else 0)
        assert len(report["missed_by_loader"]) == len(lost)
        assert report["same_weights"] == (not lost)
    Path("moved/model.safetensors").rename("bare.safetensors")
    passes(gpudiff, "sound", "bare.safetensors")


def test_a_head_is_lost_unless_its_own_config_ties_it(gpudiff):
    saved("LlamaForCausalLM", "tied", tie_word_embeddings=True)
    with_weights("tied", "both", lambda old: old | {"lm_head.weight": old["model.embed_tokens.weight"].clone()})
    with_weights("tied", "head", renamed("model.embed_tokens", "lm_head"))
    with_json("both", "untied", tie_word_embeddings=False)
    with_json("tied", "lost", tie_word_embeddings=False)
    assert made_up_by_loader("LlamaForCausalLM", "lost") == {"lm_head.weight"}
    for same in ("both", "head", "untied"):
        assert not made_up_by_loader("LlamaForCausalLM", same)
        passes(gpudiff, "tied", same)
    assert failures(gpudiff, "untied", "lost") == ["lm_head.weight"]
    assert failures(gpudiff, "tied", "lost") == ["tie_word_embeddings"]


def test_a_class_is_found_by_its_type_where_the_config_names_none(gpudiff):
    torch.save(saved("BertForMaskedLM", "named").state_dict(), "live.pt")
    passes(gpudiff, "live.pt", with_json("named", "unnamed", without=["architectures"]))


def test_a_part_follows_the_rules_of_the_type_that_its_config_gives(gpudiff):
    text = build("MixtralModel").config.to_dict()
    torch.save(saved("LlavaForConditionalGeneration", "llava", text_config=text).state_dict(), "live.pt")
    assert any(".w1." in name for name in load_file("llava/model.safetensors"))
    assert "fused_experts" in [rule["rule"] for rule in passes(gpudiff, "live.pt", "llava")["alignment"]]


def test_experts_that_the_loader_takes_either_way_round(gpudiff):
    name = "Qwen3VLMoeForConditionalGeneration"
    live = saved(name, "new").state_dict()
    with_weights("new", "old", lambda old: old | {k: v.mT.contiguous() for k, v in old.items() if ".experts." in k})
    loaded = type(build(name)).from_pretrained("old").state_dict()
    assert all(torch.equal(live[key], loaded[key]) for key in live)
    passes(gpudiff, "old", "new")


def test_buffers_that_the_loader_drops_are_listed_and_fail_nothing(gpudiff):
    saved("GPT2LMHeadModel", "new", add_cross_attention=True)
    masks = {
        "transformer.h.0.attn.bias": torch.ones(1, 1, 8, 8),
        "transformer.h.0.attn.masked_bias": torch.tensor(-1e4),
    }
    with_weights("new", "old", lambda old: old | masks)
    with_weights("new", "older", lambda old: old | {name: mask / 2 for name, mask in masks.items()})
    assert [one["name"] for one in passes(gpudiff, "old", "new")["ignored_by_loader"]] == list(masks)
    assert passes(gpudiff, "old", "older")["total"]["rel_l2"] == 0
    for name in ("transformer.h.0.attn.c_attn.bias", "transformer.h.0.crossattention.c_attn.bias"):
        with_weights("new", name, lambda old, name=name: {key: old[key] for key in old.keys() - {name}})
        assert failures(gpudiff, "old", name) == [name]


def test_an_old_vae_pairs_as_diffusers_renames_its_attention(gpudiff):
    diffusers.AutoencoderKL(block_out_channels=(32,)).save_pretrained("new")
    diffusers.AutoencoderKL.from_pretrained("new").save_pretrained("old")
    weights = load_file("new/diffusion_pytorch_model.safetensors")
    for new, old in {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}.items():
        weights = renamed(new, old)(weights)
    save_file(weights, "old/diffusion_pytorch_model.safetensors")
    loaded, live = (diffusers.AutoencoderKL.from_pretrained(folder).state_dict() for folder in ("old", "new"))
    assert weights.keys() != live.keys() and all(torch.equal(loaded[name], live[name]) for name in live)
    passes(gpudiff, "old", "new", "--same-config")


def test_totals_are_of_learned_weights_and_counters_still_differ(gpudiff):
    a, b = (torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8)) for _ in range(2))
    a[1].num_batches_tracked += 90_000
    b[1].num_batches_tracked += 90_001
    torch.save(a.state_dict(), "a.pt")
    torch.save(b.state_dict(), "b.pt")
    x, y = (torch.nn.utils.parameters_to_vector(model.parameters()).double().detach() for model in (a, b))
    total = gpudiff("diff", "a.pt", "b.pt")["total"]
    assert total["changed"] == (x != y).sum() + 1
    assert total["rel_l2"] == pytest.approx((y - x).norm() / x.norm())
    assert total["cosine"] == pytest.approx(torch.cosine_similarity(x, y, 0))
