"""An audit of one model. transformers itself says whether each folder loads whole."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import made_up_by_loader, saved, with_json, with_weights

LLAMA = "LlamaForCausalLM"


def errors(gpudiff, path):
    findings = gpudiff("audit", path, "--settle=0", status=1)["findings"]
    return [f"{one['rule']} {one['tensor']}: {one['message']}" for one in findings]


def without(text):
    return lambda weights: {name: value for name, value in weights.items() if text not in name}


@pytest.mark.parametrize(
    ("class_name", "settings", "lost", "said"),
    [
        (LLAMA, {"num_hidden_layers": 3}, "layers.2.", "promises 3 layers, and it lacks layer 2"),
        (LLAMA, {}, "layers.0.self_attn.k_proj", "model.layers.0.self_attn.k_proj: it is missing"),
        (LLAMA, {}, "model.norm", "model.norm: it is missing"),
        (LLAMA, {"tie_word_embeddings": False}, "lm_head", "lm_head: it is missing"),
        ("GPT2LMHeadModel", {}, "h.0.", "lacks layer 0"),
        ("CLIPModel", {}, "vision_model.encoder.layers.1.", "vision_model.encoder.layers"),
    ],
)
def test_what_the_loader_would_make_up_is_an_error(gpudiff, class_name, settings, lost, said):
    saved(class_name, "whole", **settings)
    assert not gpudiff("audit", "whole")["findings"]
    assert made_up_by_loader(class_name, with_weights("whole", "broken", without(lost)))
    (error,) = errors(gpudiff, "broken")
    assert error.startswith("inconsistent") and said in error
    gpudiff("audit", "broken", "--ignore=inconsistent")


@pytest.mark.parametrize("class_name", ["ModernBertModel", "DeepseekV3ForCausalLM", "T5Model", "SwinModel"])
def test_layers_may_differ_by_design(gpudiff, class_name):
    saved(class_name, "model")
    assert not gpudiff("audit", "model")["findings"]


def test_experts_vocabulary_and_ties_are_as_the_config_says(gpudiff):
    saved("MixtralForCausalLM", "moe", num_local_experts=4)
    assert (
        "lacks expert 3"
        in errors(gpudiff, with_weights("moe", "few", without("layers.1.block_sparse_moe.experts.3")))[0]
    )
    assert "vocab_size promises 7" in errors(gpudiff, with_json("moe", "resized", vocab_size=7))[0]
    assert "its config ties it" in errors(gpudiff, with_json("moe", "tied", tie_word_embeddings=True))[0]
    equal = with_weights(
        "tied", "equal", lambda old: old | {"lm_head.weight": old["model.embed_tokens.weight"].clone()}
    )
    gpudiff("audit", equal)


def test_a_quantized_layer_has_what_its_siblings_have(gpudiff):
    weights = {}
    for layer in range(4):
        weights[f"layers.{layer}.up.weight"] = torch.randn(32, 32).to(torch.float8_e4m3fn)
        weights |= {f"layers.{layer}.up.{leaf}": torch.tensor(0.1) for leaf in ("weight_scale", "input_scale")}
    save_file(weights | {"layers.4.up.weight": torch.randn(32, 32)}, "whole.safetensors")
    gpudiff("audit", "whole.safetensors")
    for lost in ("layers.2.up.weight_scale", "layers.1.up.input_scale"):
        save_file(without(lost)(weights), "broken.safetensors")
        assert errors(gpudiff, "broken.safetensors")[0].startswith(f"inconsistent {lost}: it is missing")


def test_a_matrix_or_expert_of_zeros_is_an_error_unless_it_begins_so(gpudiff):
    saved(LLAMA, "model")
    weights = load_file("model/model.safetensors")
    hollow = {name: value * ("o_proj" not in name) for name, value in weights.items()}
    assert len(errors(gpudiff, with_weights("model", "hollow", lambda _: hollow))) == 2
    save_file(
        hollow | {"x.lora_A.weight": torch.randn(4, 64), "x.lora_B.weight": torch.zeros(64, 4)}, "own.safetensors"
    )
    gpudiff("audit", "own.safetensors")
    save_file({"mlp.experts.down_proj": torch.randn(4, 16, 16) * torch.tensor([1, 1, 0, 1]).view(4, 1, 1)}, "moe")
    assert "the first is expert 2" in errors(gpudiff, "moe")[0]


def test_ranks_hold_equal_norms(gpudiff):
    norm = 1 + torch.randn(32) / 50
    for folder, last in (("equal", norm), ("apart", norm.flip(0))):
        Path(folder).mkdir()
        for rank, own in enumerate((norm, last)):
            torch.save({"norm.weight": own, "w1.weight": torch.randn(16, 32)}, f"{folder}/consolidated.0{rank}.pth")
    gpudiff("audit", "equal")
    assert errors(gpudiff, "apart")[0].startswith("inconsistent consolidated.01.norm.weight")


@pytest.mark.parametrize("mark", ["model/checkpoint-is-incomplete.txt", "model-unfinished"])
def test_a_trainers_mark_makes_a_save_pending_and_then_bad(gpudiff, mark):
    saved(LLAMA, "model")
    Path(mark).touch()
    assert gpudiff("audit", "model")["models"][0]["verdict"] == "pending"
    assert "did not finish" in errors(gpudiff, "model")[0]


def test_a_universal_checkpoint_is_read_as_its_parameters(gpudiff):
    weights = {"a.weight": torch.randn(8, 8), "b.bias": torch.randn(8)}
    for name, value in weights.items():
        Path("save/zero", name).mkdir(parents=True)
        torch.save({"param": value, "cat_dim": 0} if name == "a.weight" else value, f"save/zero/{name}/fp32.pt")
        torch.save(value.square(), f"save/zero/{name}/exp_avg_sq.pt")
    torch.save({"zero_stage": 3}, "save/zero/optimizer_state.pt")
    torch.save({"module": {name: torch.empty(0) for name in weights}}, "save/zero_pp_rank_0_mp_rank_00_model_states.pt")
    save_file(weights, "plain.safetensors")
    gpudiff("diff", "save", "plain.safetensors", "--check")
    gpudiff("audit", "save")
    torch.save(-torch.ones(8), "save/zero/b.bias/exp_avg_sq.pt")
    assert errors(gpudiff, "save")[0].startswith("optimizer optimizer.b.bias.exp_avg_sq")
