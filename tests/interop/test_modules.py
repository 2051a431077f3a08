"""A sentence-transformers model is all of its modules, for every op."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny_models import failures, passes, saved, with_json


def load(folder):
    return SentenceTransformer(folder, device="cpu")


@pytest.fixture(params=["dense", "router"])
def two_models(gpudiff, request):
    """The folders a and b, which differ in their last matrix alone."""
    saved("BertModel", "bert")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "tea", "cup"]
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained("bert")
    last = modules.Dense(64, 8)
    head = last if request.param == "dense" else modules.Router.for_query_document([modules.Dense(64, 8)], [last])
    model = SentenceTransformer(modules=[modules.Transformer("bert"), modules.Pooling(64), head], device="cpu")
    for folder in "ab":
        torch.nn.init.normal_(last.linear.weight)
        model.save(folder, create_model_card=False)


def digest(gpudiff, *arguments):
    return gpudiff("fingerprint", *arguments)["models"][0]["digest"]


def test_reading_ops_see_every_module(gpudiff, two_models):
    assert gpudiff("diff", "a", "b", "--check", status=1)["total"]["changed"] == 64 * 8
    assert len(gpudiff("stats", "a")["models"][0]["tensors"]) == len(load("a").state_dict())
    assert digest(gpudiff, "a") != digest(gpudiff, "b")
    assert digest(gpudiff, "a", "--parts=stored") == digest(gpudiff, "a/model.safetensors")
    next(Path(shutil.copytree("a", "partial")).glob("2_*/**/model.safetensors")).unlink()
    assert not gpudiff("diff", "partial", "partial", "--check", status=1)["identical"]


def test_writing_ops_write_every_module(gpudiff, two_models):
    gpudiff("merge", "a", "b", "-o", "mean/", "--shard-size=1000")
    gpudiff("cast", "a", "--dtype=f16", "-o", "half/")
    a, b, mean, half = (load(folder).state_dict() for folder in ("a", "b", "mean", "half"))
    for name in a:
        torch.testing.assert_close(mean[name], (a[name] + b[name]) / 2)
        assert torch.equal(half[name].float(), a[name].half().float())


@pytest.mark.parametrize("parts", ["loaded", "stored"])
@pytest.mark.parametrize("kind", [["--exact", "-o", "delta.safetensors"], ["-o", "delta/"]])
def test_a_delta_applies_however_its_inputs_were_read(gpudiff, two_models, parts, kind):
    gpudiff("delta", "a", "b", f"--parts={parts}", *kind)
    gpudiff("apply", "a", kind[-1], "-o", "again/")
    torch.testing.assert_close(load("again").state_dict(), load("b").state_dict())


def test_a_pooling_counts_in_either_spelling_and_so_do_prompts(gpudiff, two_models):
    for mode, same in (("mean_tokens", True), ("cls_token", False)):
        old = {"word_embedding_dimension": 64, "pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
        Path(shutil.copytree("a", mode), "1_Pooling/config.json").write_text(json.dumps(old))
        assert (load(mode).encode("tea cup") == load("a").encode("tea cup")).all() == same
    passes(gpudiff, "a", "mean_tokens")
    assert failures(gpudiff, "a", "cls_token") == ["1_Pooling/config.json:pooling_mode"]
    name = "config_sentence_transformers.json"
    assert failures(gpudiff, "a", with_json("a", "asks", name, prompts={"query": "cup "})) == [f"{name}:prompts.query"]
