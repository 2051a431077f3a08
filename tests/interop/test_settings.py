"""Settings and tokenizers count where they change what the real model computes, and a re-save changes nothing."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from tiny_models import failures, passes, saved, with_json

IDS = torch.arange(3, 40)[None]


def logits(folder):
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(folder)(IDS).logits


@pytest.mark.parametrize(
    "change",
    [
        {"rope_parameters": {"rope_theta": 5e5}},
        {"rope_scaling": {"type": "linear", "factor": 4.0}},
        {"hidden_act": "relu"},
        {"rms_norm_eps": 0.01},
        {"sliding_window": 4},
        {"use_cache": False},
        {"initializer_range": 0.5},
        {"attention_dropout": 0.5},
    ],
)
def test_a_setting_counts_if_it_changes_the_logits(gpudiff, change):
    saved("MistralForCausalLM", "a")
    with_json("a", "b", **change)
    is_harmless = torch.equal(logits("a"), logits("b"))
    report = gpudiff("diff", "a", "b", "--check", status=0 if is_harmless else 1)
    assert report["identical"] == is_harmless and report["same_weights"]
    assert {entry["changes_output"] for entry in report["config"]} == {not is_harmless}
    assert failures(gpudiff, "a", "b", "--same-config")
    assert passes(gpudiff, "a", "b", "--weights-only")["identical"]


def test_an_unknown_key_counts_and_so_does_a_lost_one_unless_it_was_the_default(gpudiff):
    saved("MistralForCausalLM", "a", rms_norm_eps=1e-3)
    assert failures(gpudiff, "a", with_json("a", "unknown", logit_gain=2)) == ["logit_gain"]
    assert failures(gpudiff, "a", with_json("a", "lost", without=["rms_norm_eps"])) == ["rms_norm_eps"]
    assert failures(gpudiff, "a", with_json("a", "unset", sliding_window=None)) == ["sliding_window"]
    assert passes(gpudiff, "a", with_json("a", "default", without=["hidden_act"]), "--same-config")["identical"]


@pytest.mark.parametrize(
    "old",
    [
        {"model_type": "llama", "rope_theta": 1e5, "rope_scaling": {"type": "yarn", "factor": 2.0}, "hidden_size": 512},
        {"model_type": "gpt_neox", "rotary_pct": 0.5, "rotary_emb_base": 500, "torch_dtype": "float16"},
        {"model_type": "gemma3_text", "rope_theta": 9e5, "rope_local_base_freq": 2e4, "rope_scaling": None},
        {"model_type": "t5", "tie_word_embeddings": False, "feed_forward_proj": "gated-gelu", "num_layers": 3},
        {"model_type": "whisper", "num_hidden_layers": 3, "encoder_layers": 3},
        {"model_type": "qwen2_vl", "vocab_size": 999, "rope_theta": 2e6, "vision_config": {"depth": 3}},
        {"model_type": "clip", "text_config": {"hidden_size": 64, "torchscript": False, "top_k": 50, "prefix": None}},
        {"model_type": "mamba2", "time_step_limit": [0.0, float("inf")]},
    ],
    ids=lambda old: old["model_type"],
)
def test_an_older_config_equals_what_transformers_saves_for_it(gpudiff, old):
    saved("BertModel", "old")
    Path("old/config.json").write_text(json.dumps(old))
    transformers.AutoConfig.from_pretrained("old").save_pretrained(shutil.copytree("old", "new"))
    assert json.loads(Path("new/config.json").read_text()) != old
    assert passes(gpudiff, "old", "new", "--same-config")["identical"]


def test_generation_settings_and_labels_count(gpudiff):
    saved("LlamaForCausalLM", "a", id2label={0: "no", 1: "yes"})
    eos = json.loads(Path("a/generation_config.json").read_text())["eos_token_id"]
    passes(gpudiff, "a", with_json("a", "listed", "generation_config.json", eos_token_id=[eos], top_k=50))
    other = with_json("a", "other", "generation_config.json", eos_token_id=[eos, 9])
    assert failures(gpudiff, "a", other) == ["generation.eos_token_id"]
    assert failures(gpudiff, "a", with_json("a", "swapped", id2label={0: "yes", 1: "no"})) == [
        "id2label.0",
        "id2label.1",
    ]


def with_tokenizer(folder, tokens=("a", "b", "c", "ab", "bc"), merges=(("a", "b"), ("b", "c")), **options):
    vocabulary = {token: number for number, token in enumerate(["<|endoftext|>", *tokens])}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocabulary, merges=list(merges), **options)
    tokenizer.save_pretrained(shutil.copytree("bare", folder))
    return tokenizer


def test_a_tokenizer_counts_by_what_it_holds_and_not_by_its_files(gpudiff):
    saved("GPT2LMHeadModel", "bare")
    usual = with_tokenizer("a").encode("abc")
    assert with_tokenizer("ids", tokens=("a", "b", "ab", "c", "bc")).encode("abc") != usual
    assert with_tokenizer("merges", merges=(("b", "c"), ("a", "b"))).encode("abc") != usual
    with_tokenizer("template", chat_template="{{ messages }}")
    with_tokenizer("eos", eos_token="c")
    assert failures(gpudiff, "a", "ids") == ["tokenizer.tokens.3", "tokenizer.tokens.4"]
    assert failures(gpudiff, "a", "merges") == ["tokenizer.merges"]
    assert failures(gpudiff, "a", "template") == ["tokenizer.chat_template.default"]
    assert failures(gpudiff, "a", "eos") == ["tokenizer.eos_token"]

    with_tokenizer("slow").backend_tokenizer.model.save("slow")
    Path("slow/tokenizer.json").unlink()
    assert transformers.AutoTokenizer.from_pretrained("slow").encode("abc") == usual
    for same in ("slow", "bare"):
        passes(gpudiff, "a", same)
    assert failures(gpudiff, "slow", "merges") == ["tokenizer.merges"]
    passes(gpudiff, "a", "ids", "--weights-only")

    Path(shutil.copytree("a", "cut"), "tokenizer.json").write_text("{")
    assert failures(gpudiff, "a", "cut") == ["tokenizer"]
    assert "cut/tokenizer.json" in gpudiff("diff", "a", "cut")["warnings"][0]
