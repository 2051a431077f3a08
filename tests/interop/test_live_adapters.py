"""Adapters on models whose live layers are not those in their files, against the real PEFT."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_models import made_up_by_loader, saved, with_json

IDS = torch.arange(3, 35)[None]
EXPERTS = ["experts.gate_up_proj", "experts.down_proj"]
TIED = {"tie_word_embeddings": True}


def load(class_name, folder):
    return getattr(transformers, class_name).from_pretrained(folder)


def output(model):
    with torch.no_grad():
        return model.eval()(IDS, **({"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}))[0]


def trained(model, **options):
    adapted = peft.get_peft_model(model, peft.LoraConfig(**{"r": 2, "lora_alpha": 6} | options))
    for parameter in adapted.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) * parameter.requires_grad
    adapted.save_pretrained("adapter")
    return adapted


def assert_acts_as(model, wanted, before):
    assert (output(model) - wanted).norm() < 1e-3 * (before - wanted).norm()


@pytest.mark.parametrize(
    ("class_name", "settings", "options"),
    [
        ("MixtralForCausalLM", {}, {"target_modules": "all-linear"}),
        ("MixtralForCausalLM", {"intermediate_size": 64}, {"target_parameters": EXPERTS, "use_rslora": True}),
        ("Qwen2MoeForCausalLM", {}, {"target_parameters": EXPERTS, "rank_pattern": {"down_proj": 3}}),
        ("GptOssForCausalLM", {"intermediate_size": 64}, {"target_parameters": [*EXPERTS, "router.weight"]}),
        ("MixtralForCausalLM", {}, {"target_modules": ["q_proj"], "modules_to_save": ["experts"]}),
        ("LlamaForCausalLM", {}, {"target_parameters": ["o_proj.weight"], "alpha_pattern": {"o_proj.weight": 20}}),
        ("NomicBertModel", {}, {"target_modules": ["v_proj"], "use_dora": True}),
        ("GPT2ForSequenceClassification", {"pad_token_id": 0}, {"target_modules": ["attn.c_proj", "score"]}),
        ("LlamaForCausalLM", TIED, {"target_modules": ["lm_head"]}),
        ("LlamaForCausalLM", TIED, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
        ("LlamaForCausalLM", TIED, {"modules_to_save": ["embed_tokens"]}),
        ("LlamaForCausalLM", TIED, {"trainable_token_indices": [30, 4, 0]}),
        ("LlamaForCausalLM", {}, {"trainable_token_indices": {"embed_tokens": [9, 5], "lm_head": [127]}}),
        ("T5ForConditionalGeneration", {}, {"target_modules": ["q"], "modules_to_save": ["lm_head"]}),
        ("LlamaForCausalLM", {}, {"init_lora_weights": "mica"}),
    ],
)
def test_apply_gives_the_adapted_model_and_diff_knows_it(gpudiff, class_name, settings, options):
    before = output(saved(class_name, "base", **settings))
    wanted = output(trained(load(class_name, "base"), **options))
    gpudiff("apply", "base", "adapter", "-o", "merged/")
    assert not made_up_by_loader(class_name, "merged")
    assert_acts_as(load(class_name, "merged"), wanted, before)
    gpudiff("diff", "base", "merged", "--adapter=adapter", "--allow-rounding")
    gpudiff("diff", "base", "base", "--adapter=adapter", "--allow-rounding", status=1)


@pytest.mark.parametrize(("options", "stays_tied"), [({}, True), ({"modules_to_save": ["lm_head"]}, False)])
def test_the_config_ties_only_what_is_still_one(gpudiff, options, stays_tied):
    saved("LlamaForCausalLM", "base", **TIED)
    trained(load("LlamaForCausalLM", "base"), **options)
    gpudiff("apply", "base", "adapter", "-o", "merged/")
    assert json.loads(Path("merged/config.json").read_text())["tie_word_embeddings"] == stays_tied
    assert ("lm_head.weight" not in load_file("merged/model.safetensors")) == stays_tied


def test_new_tokens_and_labels_reach_the_config(gpudiff):
    name = "LlamaForSequenceClassification"
    saved(name, "base", pad_token_id=0)
    model = getattr(transformers, name).from_pretrained("base", num_labels=5, ignore_mismatched_sizes=True)
    model.resize_token_embeddings(140, mean_resizing=False)
    wanted = output(trained(model, task_type="SEQ_CLS", modules_to_save=["embed_tokens"]))
    for folder, words in (("base", ["[UNK]"]), ("adapter", ["[UNK]", "added"])):
        transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(folder)
    gpudiff("apply", "base", "adapter", "-o", "merged/")
    torch.testing.assert_close(output(load(name, "merged")), wanted)
    assert "added" in transformers.BertTokenizer.from_pretrained("merged").vocab
    gpudiff("diff", "base", "merged", "--adapter=adapter", "--allow-rounding")


def test_a_folder_that_its_loader_would_fill_at_random_is_refused(gpudiff):
    saved("LlamaForCausalLM", "base")
    assert "--override misfit" in gpudiff("cast", "base", "--exclude=*.norm.*", "-o", "out/", status=2)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("class_name", "settings", "options"),
    [
        ("MixtralForCausalLM", {}, {"target_modules": "all-linear"}),
        ("GptOssForCausalLM", {"intermediate_size": 64}, {"target_modules": ["q_proj"], "target_parameters": EXPERTS}),
        ("NomicBertModel", {}, {"target_modules": ["k_proj", "o_proj"]}),
        ("GPT2ForSequenceClassification", {"pad_token_id": 0}, {"target_modules": ["c_proj", "score", "wpe"]}),
        ("LlamaForCausalLM", TIED, {"target_modules": ["embed_tokens", "v_proj"]}),
    ],
)
def test_peft_loads_what_is_extracted(gpudiff, class_name, settings, options):
    before = output(saved(class_name, "base", **settings))
    trained(load(class_name, "base"), **options).merge_and_unload().save_pretrained("tuned")
    wanted = output(load(class_name, "tuned"))
    assert gpudiff("delta", "base", "tuned", "--rank=4", "-o", "lora/")["left_out"] == []
    adapted = peft.PeftModel.from_pretrained(load(class_name, "base"), "lora")
    assert_acts_as(adapted, wanted, before)
    assert_acts_as(adapted.merge_and_unload(), wanted, before)
    gpudiff("apply", "base", "lora", "-o", "again/")
    assert_acts_as(load(class_name, "again"), wanted, before)


def test_no_lora_is_extracted_under_names_that_the_loader_may_change(gpudiff):
    trained(saved("LlamaForCausalLM", "base")).merge_and_unload().save_pretrained("tuned")
    with_json("tuned", "unknown", model_type="unheard_of", text_config={"model_type": "mixtral"})
    assert "renames the layers" in gpudiff("delta", "base", "unknown", "--rank=2", "-o", "lora/", status=2)


def test_a_kohya_lora_with_stored_names_gets_live_ones_from_its_base(gpudiff):
    name = "GPTNeoXForCausalLM"
    before = output(saved(name, "base"))
    trained(load(name, "base"), target_modules=["lm_head", "dense"]).merge_and_unload().save_pretrained("tuned")
    gpudiff("delta", "base", "tuned", "--rank=2", "-o", "kohya.safetensors")
    assert any("embed_out" in key for key in load_file("kohya.safetensors"))
    gpudiff("cast", "kohya.safetensors", "--dialect=peft", "--base=base", "-o", "lora/")
    assert_acts_as(peft.PeftModel.from_pretrained(load(name, "base"), "lora"), output(load(name, "tuned")), before)


@pytest.mark.parametrize("setting", [{"init_lora_weights": "astra"}, {"a_later_variant": {"gain": 2}}])
def test_a_setting_that_is_not_understood_is_refused_by_name(gpudiff, setting):
    saved("LlamaForCausalLM", "base")
    trained(load("LlamaForCausalLM", "base"))
    with_json("adapter", "odd", "adapter_config.json", **setting)
    assert next(iter(setting)) in gpudiff("apply", "base", "odd", "-o", "out/", status=2)


def test_an_adapter_of_mlx_lm_is_applied_at_its_scale(gpudiff):
    """The products are those of mlx-lm's `fuse`, for a linear layer, an embedding and a stack of experts."""
    saved("MixtralForCausalLM", "base")
    base, layer = load_file("base/model.safetensors"), "model.layers.1"
    shapes = {
        f"{layer}.self_attn.k_proj": ((64, 2), (2, 32)),
        "model.embed_tokens": ((128, 2), (2, 64)),
        f"{layer}.block_sparse_moe.switch_mlp.up_proj": ((4, 2, 64), (4, 48, 2)),
    }
    linear, embedding, stack = factors = [tuple(map(torch.randn, pair)) for pair in shapes.values()]
    stored = {
        f"{name}.lora_{side}": one
        for name, pair in zip(shapes, factors, strict=True)
        for side, one in zip("ab", pair, strict=True)
    }
    Path("mlx").mkdir()
    for name in ("adapters", "0000100_adapters"):
        save_file(stored, f"mlx/{name}.safetensors")
    Path("mlx/adapter_config.json").write_text(
        json.dumps({"iters": 100, "lora_parameters": {"rank": 2, "scale": 20.0}})
    )
    base[f"{layer}.self_attn.k_proj.weight"] += 20 * linear[1].T @ linear[0].T
    base["model.embed_tokens.weight"] += 20 * embedding[0] @ embedding[1]
    for expert, update in enumerate(20 * stack[1] @ stack[0]):
        base[f"{layer}.block_sparse_moe.experts.{expert}.w3.weight"] += update
    gpudiff("apply", "base", "mlx", "-o", "merged/")
    torch.testing.assert_close(load_file("merged/model.safetensors"), base)


def test_cast_writes_a_model_alone_and_under_its_own_name(gpudiff):
    model = saved("LlamaForCausalLM", "base")
    trained(load("LlamaForCausalLM", "base"))
    shutil.copytree("adapter", "base", dirs_exist_ok=True)
    gpudiff("cast", "base", "-o", "out/")
    assert [path.name for path in Path("out").glob("*adapter*")] == [] and not made_up_by_loader(
        "LlamaForCausalLM", "out"
    )

    state = {"model": model.state_dict(), "optim": {"state": {0: {"exp_avg": torch.ones(2)}}}}
    torch.save({"trainer": state}, "nested.pt")
    gpudiff("cast", "nested.pt", "-o", "model.safetensors")
    torch.testing.assert_close(load_file("model.safetensors"), dict(model.state_dict()))
    torch.save({"trainer": state | {"ema": model.state_dict()}}, "two.pt")
    assert "--root trainer.model" in gpudiff("cast", "two.pt", "-o", "two.safetensors", status=2)
